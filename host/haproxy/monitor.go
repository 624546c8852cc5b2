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

	server server
}

func pinged(pool messages.Pool) bool {
	return pool.Monitored() && pool.Monitor.Type == messages.MonitorPing
}

// checkBackend names the one that checks a member. A hello is sent by a backend of its own, because its rules
// would also apply inside the TLS of the other members' checks.
func checkBackend(pool messages.Pool, member messages.Member) string {
	if greeted(pool, member) {
		return pool.ID + "_hellos"
	}
	return pool.ID + "_checks"
}

// handshakes reports whether each check of a member begins with the same TLS handshake as its traffic.
func handshakes(pool messages.Pool, member messages.Member) bool {
	return pool.Settings.Encrypted && !member.ProbedElsewhere()
}

func greeted(pool messages.Pool, member messages.Member) bool {
	return pool.Monitor.Type == messages.MonitorTLSHello && !handshakes(pool, member)
}

func (r *renderer) follow(pool messages.Pool, s server, backend string) {
	earlier := r.Monitored[s.ID].Backends
	r.Monitored[s.ID] = Monitored{pool.AgentMonitor(), s.MonitorEndpoint(), append(earlier, backend), s.Weight == 0, s}
}

// monitor gives the checks backends of their own, so that no listener's timeouts apply to them.
func (r *renderer) monitor(pool messages.Pool, servers []server) {
	r.begin(messages.KindMonitor, pool.Monitor.ID)
	if pinged(pool) {
		return
	}
	// A fault in the monitor must show even while the pool has no member.
	byBackend := map[string][]server{checkBackend(pool, messages.Member{}): nil}
	for _, s := range servers {
		name := checkBackend(pool, s.Member)
		byBackend[name] = append(byBackend[name], s)
	}
	for _, name := range slices.Sorted(maps.Keys(byBackend)) {
		r.checks(pool, name, byBackend[name])
	}
}

func (r *renderer) checks(pool messages.Pool, backend string, servers []server) {
	monitor := pool.AgentMonitor()
	r.section("backend %s", backend)
	r.line("timeout connect %s", seconds(max(monitor.Timeout, 1)))
	r.line("timeout check %s", seconds(max(monitor.Timeout, 1)))
	switch monitor.Type {
	case messages.MonitorTCP:
	case messages.MonitorTLSHello:
		if len(servers) > 0 && greeted(pool, servers[0].Member) {
			r.helloCheck()
		}
	case messages.MonitorHTTP, messages.MonitorHTTPS:
		r.httpCheck(monitor.Check)
	default:
		r.refuse("a proxy cannot carry out a monitor of the type %.80q", monitor.Type)
	}
	timing := fmt.Sprintf("inter %s rise %d fall %d",
		seconds(max(monitor.Interval, 1)), max(monitor.Rise, 1), max(monitor.Fall, 1))
	for _, s := range servers {
		target := s.MonitorEndpoint()
		r.line("server %s %s id %d weight 1 check %s%s", s.ID, endpoint(target.Addr(), target.Port()), s.number, timing,
			r.checkTransport(pool, s.Member))
		r.follow(pool, server{messages.Member{ID: s.ID, Address: target.Addr(), Port: target.Port(), Weight: s.Weight}, s.number, 1}, backend)
	}
}

// checkTransport reaches a member's own port as its traffic does. A separate monitor port gets no PROXY header, and
// TLS only from an HTTPS monitor, which verifies nothing there.
func (r *renderer) checkTransport(pool messages.Pool, member messages.Member) (options string) {
	monitor, settings := pool.AgentMonitor(), pool.Settings
	if member.ProbedElsewhere() {
		settings.CA = ""
	} else {
		options = r.proxyHeader(pool, usage{})
	}
	switch {
	case !handshakes(pool, member) && monitor.Type != messages.MonitorHTTPS:
		return options
	case settings.Encrypted:
		options += r.serverTLS(settings) + r.alpn("check-alpn", settings.TLS.ALPN)
	default:
		options += " ssl verify none"
	}
	// HAProxy would verify the name too, and the domain need not be one that clients ask for.
	if monitor.Domain != "" && (!settings.Encrypted || settings.CA == "") {
		options += " check-sni " + r.word(percentEncoded(monitor.Domain))
	}
	return options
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
