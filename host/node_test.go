package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/channel"
	"ovnlb/host/haproxy"
	"ovnlb/host/proxy"
	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

var program = flag.String("haproxy", "haproxy", "the HAProxy that the agents run")

// node is a host with a real agent, and a daemon that does as the test says.
type node struct {
	*site
	name     string
	settings agentSettings
	database *ovsdbtest.Server
	vswitch  *ovsdb.Client
	agent    *exec.Cmd
	log      string

	mu sync.Mutex
	// assignment is nil while the daemon sends none.
	assignment *assignment
	receipts   []messages.Receipt
	position   messages.Position
	// asked means that a state has come since secrets were last sent.
	asked bool
	heard
	// history has every state, and fallen each total that was less than the one before.
	history []messages.ProxyState
	totals  map[trafficKey]messages.Traffic
	fallen  []messages.Traffic
}

// assignment is all the work that the daemon wants the agent to have.
type assignment struct {
	Proxies []messages.Proxy
	Ports   []messages.AgentPort
}

type (
	resultKey  struct{ portID, memberID string }
	trafficKey struct{ proxyID, listenerID string }
)

// heard is what the daemon has from the present connection.
type heard struct {
	first    messages.Hello
	holdings map[messages.WorkID]bool
	states   map[string]messages.ProxyState
	members  map[resultKey]messages.ProbeResult
	traffic  map[trafficKey]messages.Traffic
}

// newNode has not started its agent yet. All nodes share the state directory, as containers may.
func (s *site) newNode(name string) *node {
	t, directory := s.t, ovsdbtest.Dir(s.t)
	n := &node{site: s, name: fmt.Sprint(name, s.number), log: filepath.Join(directory, "log")}
	n.totals = map[trafficKey]messages.Traffic{}
	_, issueErr := channel.Issue(directory, []string{n.name})
	identity, loadErr := channel.Load(filepath.Join(directory, channel.DaemonFile))
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, cmp.Or(issueErr, loadErr, listenErr))
	n.settings = agentSettings{Listen: fmt.Sprintf("127.0.%d.%d:9445", s.number, name[0]), Config: Config{
		Daemons: []string{listener.Addr().String()}, TLSFile: filepath.Join(directory, channel.AgentFile(n.name)),
		Version: "test", Proxies: proxy.Config{
			Program: *program, Directory: "/run/proxies",
			Limits: haproxy.Limits{Connections: 1000, Threads: 1, MemoryMiB: 512},
		},
	}}
	n.database, n.vswitch = s.newSwitch()
	n.settings.Config.OVSDB = n.database.Endpoint
	go func() {
		for raw, err := listener.Accept(); err == nil; raw, err = listener.Accept() {
			if conn, err := channel.Accept(t.Context(), raw, identity); err == nil {
				// A sender that outlived its connection would take the next one's orders.
				var sender sync.WaitGroup
				connected, hangUp := context.WithCancel(t.Context())
				sender.Go(func() { n.send(connected, conn) })
				n.receive(conn)
				hangUp()
				sender.Wait()
			}
		}
	}()
	t.Cleanup(func() {
		listener.Close()
		n.kill()
		log, _ := os.ReadFile(n.log)
		assert.NotContains(t, string(log), "PRIVATE KEY")
		assert.NotRegexp(t, "DATA RACE|panic", string(log))
		assert.Empty(t, look(n, func() []messages.Traffic { return n.fallen }))
		if t.Failed() || testing.Verbose() {
			t.Logf("the log of %s:\n%s", n.name, log)
		}
	})
	return n
}

// start gives the agent only the capabilities that its systemd unit does.
func (n *node) start() *node {
	unit, unitErr := os.ReadFile("../packaging/ovnlb-host-agent.service")
	settings, settingsErr := json.Marshal(n.settings)
	self, selfErr := os.Executable()
	log, logErr := os.OpenFile(n.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(n.t, cmp.Or(unitErr, settingsErr, selfErr, logErr))
	defer log.Close()
	capabilities := "-all"
	for _, name := range regexp.MustCompile(`CAP_(\w+)`).FindAllStringSubmatch(string(unit), -1) {
		capabilities += ",+" + strings.ToLower(name[1])
	}
	n.agent = exec.Command("setpriv", "--no-new-privs", "--bounding-set", capabilities, self)
	n.agent.Env = append(os.Environ(), agentVariable+"="+string(settings))
	n.agent.Stderr, n.agent.SysProcAttr = log, &syscall.SysProcAttr{Setsid: true}
	require.NoError(n.t, n.agent.Start())
	return n
}

// kill ends the agent's whole process group, and waits until the daemon has noticed.
func (n *node) kill() {
	if n.agent != nil {
		require.NoError(n.t, syscall.Kill(-n.agent.Process.Pid, syscall.SIGKILL))
		require.Error(n.t, n.agent.Wait())
		n.agent = nil
		n.eventually(func(t *assert.CollectT) { assert.True(t, look(n, func() bool { return n.states == nil })) })
	}
}

func look[T any](n *node, read func() T) T {
	n.mu.Lock()
	defer n.mu.Unlock()
	return read()
}

func (n *node) send(connected context.Context, conn *channel.Conn) {
	defer conn.Close()
	var sent *assignment
	for last := (time.Time{}); connected.Err() == nil; time.Sleep(10 * time.Millisecond) {
		orders := look(n, func() []messages.AgentOrder {
			defer func() { sent = n.assignment }()
			return n.ordersSince(sent)
		})
		if len(orders) == 0 && time.Since(last) > messages.HeartbeatInterval {
			orders = []messages.AgentOrder{{}}
		}
		for _, order := range orders {
			if last = time.Now(); conn.Send(order) != nil {
				return
			}
		}
	}
}

// ordersSince repeats all the work if the assignment is new, and removes whatever else the agent holds.
func (n *node) ordersSince(sent *assignment) (orders []messages.AgentOrder) {
	if n.assignment == nil {
		return nil
	}
	wanted := map[messages.WorkID]bool{}
	for _, proxy := range n.assignment.Proxies {
		secrets := proxy.Secrets
		proxy.Secrets = nil
		orders = append(orders, messages.AgentOrder{Work: &messages.Work{Proxy: &proxy}, Version: "test"})
		if wanted[messages.Work{Proxy: &proxy}.ID()] = true; len(secrets) > 0 {
			orders = append(orders, messages.AgentOrder{Secrets: &messages.ProxySecrets{ProxyID: proxy.ID, Secrets: secrets}})
		}
	}
	for _, port := range n.assignment.Ports {
		work := messages.Work{Probes: &messages.Probes{LoadBalancerID: "lb", Port: port}}
		orders = append(orders, messages.AgentOrder{Work: &work, Version: "test"})
		wanted[work.ID()], wanted[messages.WorkID{Kind: messages.WorkIdlePort, ID: port.ID}] = true, true
	}
	if n.assignment == sent {
		orders = slices.DeleteFunc(orders, func(order messages.AgentOrder) bool {
			return order.Secrets == nil || !slices.ContainsFunc(n.states[order.Secrets.ProxyID].Wanted,
				func(id messages.SecretID) bool { return order.Secrets.Secrets[id] != "" && n.asked })
		})
	}
	for work := range n.holdings {
		if !wanted[work] {
			orders = append(orders, messages.AgentOrder{Remove: &work})
			delete(n.holdings, work)
		}
	}
	if n.receipts != nil {
		orders = append(orders, messages.AgentOrder{Receipts: n.receipts})
	}
	n.receipts, n.asked = nil, false
	for i := range orders {
		n.position = messages.Position{Term: 1, Sequence: n.position.Sequence + 1}
		orders[i].Position = n.position
	}
	return orders
}

func (n *node) receive(conn *channel.Conn) {
	for {
		var report messages.AgentReport
		err := conn.Receive(&report)
		n.mu.Lock()
		if n.hear(report); err != nil {
			n.heard = heard{}
		}
		n.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (n *node) hear(report messages.AgentReport) {
	if report.Hello != nil {
		n.heard = heard{
			*report.Hello, map[messages.WorkID]bool{}, map[string]messages.ProxyState{},
			map[resultKey]messages.ProbeResult{}, map[trafficKey]messages.Traffic{},
		}
	}
	for _, holding := range report.Holdings {
		if n.holdings[holding.Work] = true; holding.Removed {
			delete(n.holdings, holding.Work)
		}
	}
	for _, state := range report.Proxies {
		n.asked = true
		n.states[state.ID], n.history = state, append(n.history, state)
	}
	for _, result := range report.Results {
		n.members[resultKey{result.ProberID, result.MemberID}] = result
	}
	for _, traffic := range report.Traffic {
		key := trafficKey{traffic.ProxyID, traffic.ListenerID}
		if before := n.totals[key]; before.Epoch != "" && traffic.Epoch != "" && (traffic.Epoch != before.Epoch ||
			traffic.Total.Connections < before.Total.Connections || traffic.Total.BytesOut < before.Total.BytesOut) {
			n.fallen = append(n.fallen, traffic)
		}
		n.traffic[key], n.totals[key] = traffic, traffic
	}
}

// assign sends a copy of each proxy, under a new revision that it returns.
func (n *node) assign(proxies ...messages.Proxy) messages.Revision {
	revision, assignment := messages.Revision{Digest: rand.Text()}, &assignment{}
	encoded, err := json.Marshal(proxies)
	require.NoError(n.t, cmp.Or(err, json.Unmarshal(encoded, &assignment.Proxies)))
	for i := range assignment.Proxies {
		assignment.Proxies[i].Revision = revision
	}
	n.order(assignment)
	return revision
}

func (n *node) order(assignment *assignment) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.assignment = assignment
}

// fallSilent makes the daemon one that does not hold the lock.
func (n *node) fallSilent() { n.order(nil) }

// serve assigns a proxy, and waits until it is up with that revision and with any secrets that go with it.
func (n *node) serve(proxy messages.Proxy) messages.ProxyState {
	n.t.Helper()
	revision := n.assign(proxy)
	return n.await(proxy, func(s messages.ProxyState) bool {
		coming := slices.ContainsFunc(s.Wanted, func(id messages.SecretID) bool { return proxy.Secrets[id] != "" })
		planning := len(s.Wanted) == 0 && slices.ContainsFunc(s.Rejected, func(r messages.Rejection) bool { return r.AwaitsSecret })
		return s.Up && s.Revision.Digest == revision.Digest && !coming && !planning
	})
}

func (n *node) await(proxy messages.Proxy, condition func(messages.ProxyState) bool) (state messages.ProxyState) {
	n.t.Helper()
	n.eventually(func(t *assert.CollectT) {
		state = look(n, func() messages.ProxyState { return n.states[proxy.ID] })
		assert.True(t, state.ID != "" && condition(state), "%+v", state)
	})
	return state
}

func isUp(state messages.ProxyState) bool { return state.Up }

// downs counts the reports that a proxy is not up.
func (n *node) downs() int {
	return look(n, func() int { return len(slices.DeleteFunc(slices.Clone(n.history), isUp)) })
}

func (n *node) awaitMember(proxy messages.Proxy, id string, state messages.ProbeState, detail string) {
	n.t.Helper()
	n.eventually(func(t *assert.CollectT) {
		result := look(n, func() messages.ProbeResult { return n.members[resultKey{proxy.ID, id}] })
		assert.Equal(t, messages.ProbeResult{ProberID: proxy.ID, MemberID: id, State: state, Detail: detail}, result)
	})
}

func (n *node) awaitConnections(proxy messages.Proxy, total, active uint64) (traffic messages.Traffic) {
	n.t.Helper()
	n.eventually(func(t *assert.CollectT) {
		traffic = look(n, func() messages.Traffic { return n.traffic[trafficKey{proxy.ID, "web"}] })
		assert.Equal(t, []uint64{total, active}, []uint64{traffic.Total.Connections, traffic.Active})
	})
	return traffic
}

func (n *node) directory(proxy messages.Proxy) string {
	return filepath.Join(n.settings.Config.Proxies.Directory, n.name+"@"+proxy.ID)
}

func (n *node) namespace(proxy messages.Proxy) string {
	return "ovnlb-" + n.name + "@proxy." + proxy.ID
}

func (n *node) uid(proxy messages.Proxy) uint32 {
	status, err := os.Stat(n.directory(proxy))
	require.NoError(n.t, err)
	return status.Sys().(*syscall.Stat_t).Gid
}

// processes lists a user's, with the master first.
func processes(uid uint32) (pids []int) {
	all, _ := procfs.AllProcs()
	slices.SortFunc(all, func(a, b procfs.Proc) int { return a.PID - b.PID })
	for _, process := range all {
		if status, err := process.NewStatus(); err == nil && status.UIDs[0] == uint64(uid) {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

func (n *node) inspect(path string) string {
	body, err := n.tryInspect(path)
	require.NoError(n.t, err)
	return body
}

// tryInspect fails while the agent is starting.
func (n *node) tryInspect(path string) (string, error) {
	response, err := http.Get("http://" + n.settings.Listen + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
