// Package haproxy turns a proxy's specification into a configuration for HAProxy 2.6 and later, and
// decides what to serve when HAProxy refuses a part of it. It does no I/O and reads no clock.
//
// A frontend has its listener's id as its name, and a server its member's. Every path is relative to
// the proxy's directory.
package haproxy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"strings"
	"time"

	"ovnlb/messages"
)

// The files in a proxy's directory, besides its secrets and Config.Files.
const (
	ConfigFile = "haproxy.cfg"
	// StateFile holds what Config.States returns.
	StateFile = "members.state"
	// MetricsSocket is where the agent answers for a PROMETHEUS listener.
	MetricsSocket = "metrics.socket"
	// SocketDirectory is the only place where HAProxy may write.
	SocketDirectory = "sockets"
	MasterSocket    = SocketDirectory + "/master"
	WorkerSocket    = SocketDirectory + "/worker"
)

const (
	// MaxOldWorkers is how many earlier workers may go on with their connections. The master of HAProxy 2.6
	// stops answering at about 185.
	MaxOldWorkers = 160
	// ownConnections are for the health port and the peers, which one full listener must not shut out.
	ownConnections = 200
	// spareDescriptors are for the listening sockets, and for a check of each member.
	spareDescriptors = 5600
)

// HealthFrontend answers the peers' probes. Every configuration has it, and no listener can have its name.
const HealthFrontend = "_health"

// SecretFile names the file that must hold a secret.
func SecretFile(id messages.SecretID) string { return string(id) + ".pem" }

// Limits hold for one proxy.
type Limits struct {
	// Connections is how many it takes, unless its listeners' limits ask for more. They can raise it to MostConnections.
	Connections, MostConnections int
	Threads, MemoryMiB           int
	CPUs                         float64
}

// room is how many idle connections fit into the memory, with their sockets.
func (l Limits) room() int {
	const perMiB = 64
	return l.MemoryMiB * perMiB
}

// WithMemory lowers the connections along with the memory. Clients beyond that limit only wait, but an
// HAProxy that has no memory for another buffer stops answering everyone.
func (l Limits) WithMemory(mebibytes int) Limits {
	if mebibytes < l.MemoryMiB {
		l.Connections = max(l.Connections*mebibytes/l.MemoryMiB, 1)
	}
	l.MemoryMiB = mebibytes
	return l
}

// For returns the limits of a proxy of some size, given the host's for one that has none.
func (l Limits) For(size messages.Size) Limits {
	if l.CPUs = cmp.Or(size.CPUs, l.CPUs); size.CPUs > 0 {
		l.Threads = int(math.Ceil(size.CPUs))
	}
	if size.MemoryMiB > 0 {
		l = l.WithMemory(size.MemoryMiB)
		l.Connections = min(l.Connections, l.room())
	}
	l.MostConnections = min(l.MostConnections, cmp.Or(size.Connections, l.room()))
	if size.Connections > 0 {
		l.Connections = l.MostConnections
	}
	return l
}

// Config is a configuration, and what is needed to run it.
type Config struct {
	Text string
	// Files are further files that the text names. A name changes whenever its content does.
	Files map[string]messages.Secret
	// Digest identifies the text. A worker gives it as its description.
	Digest string
	// Checked identifies the part of the text that HAProxy might refuse, which leaves out members and limits.
	Checked string
	// Monitored has the members whose health is followed, by id.
	Monitored map[string]Monitored

	// Shares has, by listener, how many connections this proxy may have.
	Shares map[string]int

	// shape identifies all that the runtime API cannot change. The rest is in Shares, and in these two.
	shape   string
	servers map[ServerKey]serverLine
	// certificates are by listener, with the default one first.
	certificates map[string][]messages.SecretID
	// pinned has the secrets that pools use.
	pinned map[messages.SecretID]bool
	// owners has, for each line, the object to blame if HAProxy refuses it.
	owners []messages.Object
}

// Fault says why an object cannot be served as it is.
type Fault struct{ messages.Rejection }

func (f *Fault) Error() string { return fmt.Sprintf("%s %s: %s", f.Object.Kind, f.Object.ID, f.Reason) }

// Arguments are those that run the configuration in ConfigFile.
func Arguments() []string { return []string{"-W", "-f", ConfigFile, "-S", "unix@" + MasterSocket} }

type renderer struct {
	Config
	proxy  messages.Proxy
	limits Limits
	lines  []string
	// fixed has the lines that only a reload can change, and masks the parts of them that the runtime API can.
	fixed, masks []string
	// owner is the object that is being written.
	owner messages.Object
	// err is the first thing that could not be written.
	err error
}

// Render writes the configuration. Its error is a *Fault if one object is to blame.
func Render(proxy messages.Proxy, limits Limits) (Config, error) {
	proxy = proxy.WithoutForwarded()
	r := &renderer{proxy: proxy, limits: limits.For(proxy.Size)}
	r.Files, r.Monitored = map[string]messages.Secret{}, map[string]Monitored{}
	r.Shares, r.servers = map[string]int{}, map[ServerKey]serverLine{}
	r.certificates, r.pinned = map[string][]messages.SecretID{}, map[messages.SecretID]bool{}
	if !messages.ValidID(proxy.ID) || len(r.proxy.Fronts()) == 0 || proxy.HealthPort == 0 {
		return Config{}, fmt.Errorf("proxy %.80q needs a valid id, a front port and a health port", proxy.ID)
	}
	r.global()
	r.healthPort()
	r.peers()
	for _, listener := range proxy.Listeners {
		r.listener(listener)
	}
	for _, pool := range proxy.Pools {
		if !pool.Disabled {
			r.pool(pool)
		}
	}
	if r.err != nil {
		return Config{}, r.err
	}
	fixed := strings.Join(r.fixed, "\n")
	r.Digest, r.Checked = digest(strings.Join(r.lines, "\n")), digest(fixed)
	r.shape = digest(strings.NewReplacer(r.masks...).Replace(fixed))
	r.lines[1] += " " + r.Digest
	r.Text = strings.Join(r.lines, "\n") + "\n"
	return r.Config, nil
}

// ConnectionsWith returns how many connections a worker can take with so many open files.
func ConnectionsWith(descriptors int) int { return (descriptors-spareDescriptors)/2 - ownConnections }

// connections makes room for each listener's whole limit, since this proxy may be the only one left.
func (r *renderer) connections() int {
	asked := 0
	for _, listener := range r.proxy.Listeners {
		asked += max(listener.Settings.ConnectionLimit, 0)
	}
	return max(r.limits.Connections, min(asked, r.limits.MostConnections))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:16])
}

func (r *renderer) global() {
	r.section("global")
	r.line("description")
	r.line("maxconn %d", r.connections()+ownConnections)
	// A master that was started for fewer connections may not open more files, and must still reload.
	r.line("no strict-limits")
	r.line("nbthread %d", r.limits.Threads)
	r.line("localpeer %s", r.proxy.ID)
	r.line("stats socket unix@%s mode 600 level admin", WorkerSocket)
	// The agent holds a stopping worker by an idle session, until it has read that worker's last counts.
	r.line("stats timeout %s", duration(0))
	r.line("server-state-file %s", StateFile)
	r.line("max-spread-checks 200ms")
	r.line("ssl-load-extra-files none")
	// All listeners would share the cache, so a session from one could skip another's client
	// authentication. Clients still resume with tickets, which each listener seals with its own key.
	r.line("tune.ssl.cachesize 0")
	// These two save the memory of a cache, and of the system's authorities.
	r.line("tune.pattern.cache-size 0")
	r.line("httpclient.ssl.verify none")

	r.section("defaults")
	r.line("load-server-state-from-file global")
	// Without this, a reload closes idle connections just as their clients send the next request.
	r.line("option idle-close-on-response")
	r.line("option contstats")
	r.line("retries 3")
	r.line("option redispatch 1")
	for _, timeout := range []string{"client", "connect", "server"} {
		r.line("timeout %s 5s", timeout)
	}
}

func (r *renderer) healthPort() {
	r.section("frontend %s", HealthFrontend)
	r.line("mode http")
	r.line("bind %s", endpoint(r.proxy.Fronts()[0].Address.Addr(), r.proxy.HealthPort))
	r.line("maxconn %d", ownConnections/2)
	r.line("timeout http-request 2s")
	r.line("option httpclose")
	r.offerMetrics()
	r.line("http-request return status 200")
	r.metricsBackend()
}

// begin makes an object the owner of the lines that follow.
func (r *renderer) begin(kind messages.Kind, id string) {
	r.owner = messages.Object{Kind: kind, ID: id}
	if !messages.ValidID(id) {
		r.refuse("its id is malformed")
	}
}

func (r *renderer) section(format string, arguments ...any) {
	text := fmt.Sprintf(format, arguments...)
	r.lines, r.owners, r.fixed = append(r.lines, text), append(r.owners, r.owner), append(r.fixed, text)
}

// changeable is line, for one that Update can add, change or remove in a running worker.
func (r *renderer) changeable(format string, arguments ...any) {
	r.line(format, arguments...)
	r.fixed = r.fixed[:len(r.fixed)-1]
}

// line takes only numbers, addresses, valid ids, and text that has been through word.
func (r *renderer) line(format string, arguments ...any) { r.section("    "+format, arguments...) }

func (r *renderer) refuse(format string, arguments ...any) {
	if r.err == nil {
		r.err = &Fault{messages.Rejection{Object: r.owner, Reason: fmt.Sprintf(format, arguments...)}}
	}
}

// file adds a file to the configuration, and returns its name.
func (r *renderer) file(content messages.Secret, extension string) string {
	name := digest(string(content)) + extension
	r.Files[name] = content
	return name
}

// duration writes zero, which means no limit, as the longest time that HAProxy takes: almost 25 days.
func duration(d time.Duration) string {
	if d <= 0 || d.Milliseconds() > math.MaxInt32 {
		d = math.MaxInt32 * time.Millisecond
	}
	return fmt.Sprintf("%dms", d.Milliseconds())
}

func milliseconds(count int) string { return duration(time.Duration(count) * time.Millisecond) }
func seconds(count int) string      { return duration(time.Duration(count) * time.Second) }
