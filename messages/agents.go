package messages

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// AgentPort is a Neutron port that an agent plugs into a namespace of its own, and the work to do there.
type AgentPort struct {
	ID  string `json:"id"`
	MAC string `json:"mac"`
	// Address is the port's address, with the length of its subnet's prefix.
	Address netip.Prefix `json:"address"`
	Probes  []PoolProbes `json:"probes"`
}

// PoolProbes is one monitor, with those of its members that are probed through one port.
type PoolProbes struct {
	Monitor Monitor  `json:"monitor"`
	Targets []Target `json:"targets"`
}

type Target struct {
	MemberID string         `json:"member"`
	Endpoint netip.AddrPort `json:"endpoint"`
}

// AgentReport is what an agent tells a daemon. One with nothing in it shows that the agent is alive.
type AgentReport struct {
	// Hello is set in the first report of a connection, with which the agent begins to send all that it knows.
	Hello *Hello `json:"hello,omitzero"`
	// More means that there was too much for one report, and that the next one goes on at once.
	More bool `json:"more,omitzero"`
	// Taken is the position of the last order that the agent took, from any daemon. Unless More is set,
	// the holdings show the effect of every order up to it.
	Taken Position `json:"taken,omitzero"`
	// These four hold what has changed since the last report.
	Holdings []Holding     `json:"holdings,omitempty"`
	Results  []ProbeResult `json:"results,omitempty"`
	Proxies  []ProxyState  `json:"proxies,omitempty"`
	Traffic  []Traffic     `json:"traffic,omitempty"`
	// Recalled answers an order's Recall.
	Recalled []Secret `json:"recalled,omitempty"`
	// Activity answers the Ask of any daemon.
	Activity []ProxyActivity `json:"activity,omitempty"`
	Logs     LogState        `json:"logs,omitzero"`
	// Problem says what keeps the agent from doing all its work, for as long as something does.
	Problem string `json:"problem,omitzero"`
}

// Hello says what an agent can do.
type Hello struct {
	Version string `json:"version"`
	// HAProxy is its version, if the host can run proxies.
	HAProxy string `json:"haproxy,omitzero"`
	Offer   Offer  `json:"offer,omitzero"`
	// Fields lists those of Work that the agent knows. It gets no work that uses another.
	Fields []string `json:"fields"`
}

// ProbeState is what one agent has concluded about a member.
type ProbeState string

const (
	// ProbeStopped withdraws a result.
	ProbeStopped ProbeState = ""
	// ProbePending means that the member has neither passed nor failed often enough in a row.
	ProbePending ProbeState = "pending"
	ProbePassing ProbeState = "passing"
	// ProbeFailing means that the member answers, but not as expected.
	ProbeFailing ProbeState = "failing"
	// ProbeUnanswered means that nothing comes back, which may be the fault of the agent's own host.
	ProbeUnanswered ProbeState = "unanswered"
)

type ProbeResult struct {
	// ProberID is the id of the prober's port, or of the proxy that checks the member.
	ProberID string `json:"port"`
	MemberID string `json:"member"`
	// LoadBalancerID is empty from a proxy, whose id already names its load balancer.
	LoadBalancerID string     `json:"load_balancer,omitzero"`
	State          ProbeState `json:"state,omitzero"`
	// Detail describes the last probe, as in "HTTP 503". It never holds text that the member sent.
	Detail string `json:"detail,omitzero"`
}

// AgentResult is what a daemon knows from one of the agents that should probe a member.
type AgentResult struct {
	Host   string     `json:"host"`
	Source netip.Addr `json:"source"`
	// ProberID is that of the agent's port, or of the proxy, since a host can have two proxies of one load balancer.
	ProberID string `json:"-"`
	// State is empty while the agent is silent, or is not probing the member.
	State  ProbeState `json:"state,omitzero"`
	Detail string     `json:"detail,omitzero"`
}

// Unprobed reports whether none of a member's agents says that it probes the member.
func Unprobed(results []AgentResult) bool {
	return !slices.ContainsFunc(results, func(result AgentResult) bool { return result.State != ProbeStopped })
}

// How agents and daemons keep in touch.
const (
	// HeartbeatInterval is the longest that either side stays quiet.
	HeartbeatInterval = 400 * time.Millisecond
	// SilenceLimit is how long an agent may be quiet before its results stop counting. It is short,
	// because the last word of a dead host's agent would keep that host's members in their pools.
	SilenceLimit = 2 * time.Second
)

// ProberOwner is the device owner of the ports that agents probe from.
const ProberOwner = "ovnlb:prober"

const proberPrefix = PortPrefix + "prober-"

// ProberPortName names the port through which one host's agent probes a subnet.
func ProberPortName(subnetID, host string) string { return proberPrefix + subnetID + "_" + host }

// ProberPortOf is the inverse of ProberPortName.
func ProberPortOf(portName string) (subnetID, host string, ok bool) {
	rest, marked := strings.CutPrefix(portName, proberPrefix)
	subnetID, host, _ = strings.Cut(rest, "_")
	return subnetID, host, marked && ValidID(subnetID) && ValidHost(host)
}

// ProxyOwner is the device owner of proxies' ports.
const ProxyOwner = "ovnlb:proxy"

const proxyPrefix = PortPrefix + "proxy-"

// ProxySite says which proxy is meant: that of one load balancer, on one host, since one failover.
type ProxySite struct {
	LoadBalancerID string
	// Rebuild is the time of the failover in Unix milliseconds, or zero.
	Rebuild int64
	Host    string
}

// PortName is the name of each of the proxy's ports.
func (s ProxySite) PortName() string {
	return fmt.Sprintf("%s%s_%d_%s", proxyPrefix, s.LoadBalancerID, s.Rebuild, s.Host)
}

// ID is the proxy's id.
func (s ProxySite) ID() string {
	digest := sha256.Sum256([]byte(s.PortName()))
	return fmt.Sprintf("%.36s-%x", s.LoadBalancerID, digest[:4])
}

// LoadBalancerOfProxy returns the load balancer that a proxy's id names.
func LoadBalancerOfProxy(proxyID string) string {
	return proxyID[:max(0, strings.LastIndexByte(proxyID, '-'))]
}

// ProxySiteOf is the inverse of PortName.
func ProxySiteOf(portName string) (s ProxySite, ok bool) {
	rest, marked := strings.CutPrefix(portName, proxyPrefix)
	if !marked {
		return s, false
	}
	var rebuild string
	s.LoadBalancerID, rest, _ = strings.Cut(rest, "_")
	rebuild, s.Host, _ = strings.Cut(rest, "_")
	s.Rebuild, _ = strconv.ParseInt(rebuild, 10, 64)
	return s, ValidID(s.LoadBalancerID) && ValidHost(s.Host) && s.PortName() == portName
}

// maxHostLength leaves room for the rest of a port's name, of which Neutron takes 255 characters.
const maxHostLength = 170

// ValidHost reports whether a host's name is safe inside a port's name and a file's.
func ValidHost(host string) bool {
	for label := range strings.SplitSeq(strings.ReplaceAll(host, "_", "-"), ".") {
		if !ValidID(label) {
			return false
		}
	}
	return len(host) <= maxHostLength
}
