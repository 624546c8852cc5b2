package haproxy

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
)

// Monitored is a member whose health is followed.
type Monitored struct {
	Monitor messages.Monitor
	// Target is where it is probed.
	Target netip.AddrPort
	// Backends are those in which the member's server holds its state. HAProxy keeps that up to date
	// itself, except under a PING monitor, where the agent must.
	Backends []string
	// Drained means that its weight is 0.
	Drained bool
	// Verified means that requests verify its certificate against the name that the client has asked for.
	Verified bool

	server server
}

func pinged(pool messages.Pool) bool {
	return pool.Monitored() && pool.Monitor.Type == messages.MonitorPing
}

func checksBackend(pool messages.Pool) string { return pool.ID + "_checks" }

// checkedApart reports whether a member is checked by a server of its own, which the one for its traffic tracks.
// A check shares its server's TLS settings and its backend's rules, and those do not suit every separate monitor port.
func checkedApart(pool messages.Pool, member messages.Member) bool {
	if !pool.Monitored() || !pool.Settings.Encrypted || !member.ProbedElsewhere() {
		return false
	}
	return pool.Monitor.Type == messages.MonitorTLSHello || pool.Monitor.Type == messages.MonitorHTTPS && pool.Settings.CA != ""
}

func (r *renderer) follow(pool messages.Pool, s server, backend string, verified bool) {
	earlier := r.Monitored[s.ID]
	r.Monitored[s.ID] = Monitored{
		Monitor: pool.AgentMonitor(), Target: s.MonitorEndpoint(), Backends: append(earlier.Backends, backend),
		Drained: s.Weight == 0, Verified: earlier.Verified || verified, server: s,
	}
}

// checkRules says what the servers of a backend are asked. If they make a TLS handshake, that stands in for a hello.
func (r *renderer) checkRules(pool messages.Pool, hello bool) {
	monitor := pool.AgentMonitor()
	r.begin(messages.KindMonitor, monitor.ID)
	r.line("timeout check %s", seconds(max(monitor.Timeout, 1)))
	switch monitor.Type {
	case messages.MonitorTCP:
	case messages.MonitorTLSHello:
		if hello {
			r.helloCheck()
		}
	case messages.MonitorHTTP, messages.MonitorHTTPS:
		r.httpCheck(monitor.Check)
	default:
		r.refuse("a proxy cannot carry out a monitor of the type %.80q", monitor.Type)
	}
	r.begin(messages.KindPool, pool.ID)
}

// checkOptions has a member's own port reached as its traffic reaches it. A separate monitor port gets no PROXY
// header, and TLS only from an HTTPS monitor, which verifies nothing there.
func (r *renderer) checkOptions(pool messages.Pool, member messages.Member) string {
	monitor, settings, elsewhere := pool.AgentMonitor(), pool.Settings, member.ProbedElsewhere()
	options := fmt.Sprintf(" check inter %s rise %d fall %d",
		seconds(max(monitor.Interval, 1)), max(monitor.Rise, 1), max(monitor.Fall, 1))
	if target := member.MonitorEndpoint(); elsewhere {
		options += fmt.Sprintf(" addr %s port %d", endpoint(target.Addr(), target.Port()), target.Port())
	}
	switch https := monitor.Type == messages.MonitorHTTPS; {
	case !https && (elsewhere || !settings.Encrypted):
		return options
	case settings.Encrypted:
		options += " check-ssl" + r.alpn("check-alpn", settings.TLS.ALPN)
	default:
		options += " check-ssl verify none"
	}
	// With a CA, HAProxy would verify the name too, and the domain need not be one that clients ask for.
	if monitor.Domain != "" && (!settings.Encrypted || settings.CA == "" || elsewhere) {
		options += " check-sni " + r.word(percentEncoded(monitor.Domain))
	}
	return options
}

// separateChecks writes the backend for the members that are checked apart, if there are any.
func (r *renderer) separateChecks(pool messages.Pool, servers []server) {
	servers = slices.DeleteFunc(slices.Clone(servers), func(s server) bool { return !checkedApart(pool, s.Member) })
	if len(servers) == 0 {
		return
	}
	r.section("backend %s", checksBackend(pool))
	r.checkRules(pool, true)
	unverified, transport := pool.Settings, ""
	if unverified.CA = ""; pool.Monitor.Type == messages.MonitorHTTPS {
		transport = r.serverTLS(unverified)
	}
	for _, s := range servers {
		r.line("server %s %s id %d weight %d%s%s",
			s.ID, endpoint(s.Address, s.Port), s.number, s.weight, transport, r.checkOptions(pool, s.Member))
		r.follow(pool, s, checksBackend(pool), false)
	}
}

func (r *renderer) httpCheck(check messages.Check) {
	method, version := cmp.Or(check.Method, "GET"), cmp.Or(check.Version, "1.0")
	if !consistsOf(method, "") || version != "1.0" && version != "1.1" {
		r.refuse("%.80q is not an HTTP method and version", method+" "+version)
	}
	path := r.word(percentEncoded(cmp.Or(check.Path, "/")))
	request := fmt.Sprintf("meth %s uri %s ver HTTP/%s hdr User-Agent ovnlb", method, path, version)
	if check.Domain != "" {
		request += " hdr Host " + r.word(literal(percentEncoded(check.Domain)))
	} else if version == "1.1" {
		request += " hdr Host %[bc_dst]:%[bc_dst_port]"
	}
	r.line("option httpchk")
	r.line("http-check send %s", request)
	r.line("http-check expect status %s", r.expectedCodes(check))
}

// expectedCodes writes the codes anew, so none of the user's own text remains.
func (r *renderer) expectedCodes(check messages.Check) string {
	expects := func(status int) bool {
		expected, err := check.Expects(status)
		if err != nil {
			r.refuse("%s", err)
		}
		return expected && status <= 999
	}
	var ranges []string
	for status := 100; status <= 999; status++ {
		if first := status; expects(status) {
			for expects(status + 1) {
				status++
			}
			ranges = append(ranges, strconv.Itoa(first)+"-"+strconv.Itoa(status))
		}
	}
	if len(ranges) == 0 {
		r.refuse("%.80q holds no HTTP status code", check.Codes)
	}
	return strings.Join(ranges, ",")
}

// States writes the file from which a new worker learns which members are up and which are down. A
// member that is not in the map starts up, and its first failed check takes it down.
//
// HAProxy's own dump is not used, because it would bring back ports, weights and TLS settings too.
func (c Config) States(up map[string]bool) string {
	const stopped, running = 0, 2
	text := []byte("1\n")
	for _, id := range slices.Sorted(maps.Keys(c.Monitored)) {
		m, s := c.Monitored[id], c.Monitored[id].server
		isUp, known := up[id]
		if !known {
			continue
		}
		state, health, checking := stopped, 0, 6 // The check is configured and enabled.
		if isUp {
			state, health = running, max(m.Monitor.Rise, 1)+max(m.Monitor.Fall, 1)-1
		}
		if m.Monitor.Type == messages.MonitorPing {
			checking = 0
		}
		for _, backend := range m.Backends {
			// The fields are those of "show servers state". The check is marked as not yet run.
			text = fmt.Appendf(text, "0 %s %d %s %s %d 0 %d %d 0 1 0 %d %d 0 0 1 - %d -\n",
				backend, s.number, id, s.Address.WithZone(""), state, s.weight, s.weight, health, checking, s.Port)
		}
	}
	return string(text)
}
