package intent

import (
	"net/netip"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
)

// Front is a subnet in which the proxies take the clients of one address family.
type Front struct {
	VIP      netip.Addr `json:"vip"`
	SubnetID string     `json:"subnet"`
}

// Proxy is one that has been up at some time.
type Proxy struct {
	ID      string               `json:"id"`
	Host    string               `json:"host"`
	Rebuild int64                `json:"rebuild,omitzero"`
	Ports   []observed.FrontPort `json:"ports"`

	// These four are as its agent last reported while it was up. Rejected has the reasons by object id.
	Revision  messages.Revision `json:"revision"`
	Listeners []string          `json:"listeners,omitempty"`
	Rejected  map[string]string `json:"rejected,omitempty"`
	// Awaiting lists the objects that lack a secret.
	Awaiting []string `json:"awaiting,omitempty"`

	// Down is the word of its own agent, and Unreachable that of its peers' agents.
	Down        bool `json:"down,omitzero"`
	Unreachable bool `json:"unreachable,omitzero"`
	// Outdated means that its agent is silent, and has missed a change that another proxy has taken.
	Outdated bool `json:"outdated,omitzero"`
	// Isolated means that it reaches no member of some pool, while another proxy does.
	Isolated bool `json:"isolated,omitzero"`
	// Retiring is never taken back, so daemons that hear different agents cannot undo each other.
	Retiring bool `json:"retiring,omitzero"`
}
