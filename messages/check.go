package messages

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// MonitorType is a health monitor's type, spelled as Octavia spells it.
type MonitorType string

const (
	MonitorTCP      MonitorType = "TCP"
	MonitorUDP      MonitorType = "UDP-CONNECT"
	MonitorSCTP     MonitorType = "SCTP"
	MonitorHTTP     MonitorType = "HTTP"
	MonitorHTTPS    MonitorType = "HTTPS"
	MonitorTLSHello MonitorType = "TLS-HELLO"
	MonitorPing     MonitorType = "PING"
)

// MonitorTypes lists those that a host agent can carry out.
var MonitorTypes = []MonitorType{MonitorTCP, MonitorUDP, MonitorSCTP, MonitorHTTP, MonitorHTTPS, MonitorTLSHello, MonitorPing}

// Check is what a monitor asks of each member. The zero value is OVN's own probe, which uses the
// pool's protocol. The text fields hold what the user typed, and are empty for Octavia's defaults.
type Check struct {
	Type    MonitorType `json:"type,omitzero"`
	Method  string      `json:"http_method,omitzero"`
	Path    string      `json:"url_path,omitzero"`
	Version string      `json:"http_version,omitzero"`
	Domain  string      `json:"domain_name,omitzero"`
	Codes   string      `json:"expected_codes,omitzero"`
}

// SpeaksHTTP reports whether the check's other fields mean anything.
func (c Check) SpeaksHTTP() bool { return c.Type == MonitorHTTP || c.Type == MonitorHTTPS }

// Expects reports whether an HTTP status passes. It fails if the expected codes are not a list of
// codes and ranges, such as "200, 202" or "200-204".
func (c Check) Expects(status int) (expected bool, err error) {
	for item := range strings.SplitSeq(cmp.Or(c.Codes, "200"), ",") {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.Atoi(strings.TrimSpace(first))
		high, highErr := strconv.Atoi(strings.TrimSpace(last))
		if lowErr != nil || highErr != nil || low > high {
			return false, fmt.Errorf("%.80q is not a list or a range of HTTP status codes", c.Codes)
		}
		expected = expected || low <= status && status <= high
	}
	return expected, nil
}

// MonitorEndpoint is where the member is probed.
func (m Member) MonitorEndpoint() netip.AddrPort {
	return netip.AddrPortFrom(cmp.Or(m.MonitorAddress, m.Address), cmp.Or(m.MonitorPort, m.Port))
}

// ProbedElsewhere reports whether that differs from where it receives traffic.
func (m Member) ProbedElsewhere() bool {
	return m.MonitorPort != 0 && m.MonitorPort != m.Port || m.MonitorAddress.IsValid() && m.MonitorAddress != m.Address
}

// ProbedByAgents reports whether the pool's monitor asks for more than OVN can do. One member that
// is probed on another address or port is enough, so that a pool's members are all judged alike.
// The members of a proxied pool are checked by its proxies, for which the agents speak.
func (p Pool) ProbedByAgents() bool {
	return p.Monitored() && (p.Proxied() || p.Monitor.Type != "" && p.Monitor.Type != p.Protocol.ownMonitor() ||
		slices.ContainsFunc(p.Members, Member.ProbedElsewhere))
}

// AgentMonitor returns the pool's monitor with its type spelled out.
func (p Pool) AgentMonitor() Monitor {
	monitor := *p.Monitor
	monitor.Type = cmp.Or(monitor.Type, p.Protocol.ownMonitor())
	return monitor
}

// ownMonitor is the type of monitor that OVN carries out for a protocol. It has none for SCTP.
func (p Protocol) ownMonitor() MonitorType {
	switch p {
	case TCP:
		return MonitorTCP
	case UDP:
		return MonitorUDP
	}
	return ""
}

// Probeable reports whether an address can belong to a member. That excludes loopback, link-local,
// multicast and unspecified addresses, however they are spelled.
func Probeable(address netip.Addr) bool { return address.IsGlobalUnicast() && !address.Is4In6() }
