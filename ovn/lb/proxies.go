package lb

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// The rows remember which proxies are in service, and the last word about each. So traffic stays as it
// is while host agents are silent, and every daemon renders the same vips.

// ProxyCount is how many proxies a load balancer has.
const ProxyCount = 2

const keyProxies = "ovnlb:proxies"

// Proxy is one that has been up at some time.
type Proxy struct {
	ID      string      `json:"id"`
	Host    string      `json:"host"`
	Rebuild int64       `json:"rebuild,omitzero"`
	Ports   []FrontPort `json:"ports"`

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

// FrontPort is a proxy's port in a front.
type FrontPort struct {
	ID       string     `json:"id"`
	SubnetID string     `json:"subnet"`
	Address  netip.Addr `json:"address"`
}

// Deployment is what a daemon knows about a load balancer's proxies from Neutron's ports and the agents.
type Deployment struct {
	// Hosts counts the live agents that may take a proxy, up to ProxyCount.
	Hosts   int
	Proxies []Placed
}

// Placed is a proxy that has ports.
type Placed struct {
	messages.ProxySite
	// Ports is empty until it has one in every front.
	Ports []FrontPort
	// State is nil while its agent is silent, or has nothing to say yet.
	State *messages.ProxyState
	// Drained means that the operator wants its host empty.
	Drained bool
	// Lost means that it has been in trouble for so long that another is to take its place.
	Lost bool
}

func (d Deployment) find(id string) Placed {
	for _, placed := range d.Proxies {
		if placed.ID() == id {
			return placed
		}
	}
	return Placed{}
}

// Condition sums up a proxy for an operator.
type Condition string

const (
	Starting    Condition = "starting"
	Serving     Condition = "serving"
	Stopped     Condition = "down"
	Unreachable Condition = "unreachable"
	Outdated    Condition = "outdated"
	Isolated    Condition = "isolated"
	Retiring    Condition = "retiring"
)

func (p Proxy) Condition() Condition {
	switch {
	case p.Retiring:
		return Retiring
	case p.Down:
		return Stopped
	case p.Unreachable:
		return Unreachable
	case p.Outdated:
		return Outdated
	case p.Isolated:
		return Isolated
	}
	return Serving
}

// suspect proxies get connections only while no other is healthy.
func (p Proxy) suspect() bool { return p.Down || p.Unreachable || p.Outdated || p.Isolated }

// enlist brings the proxies in service up to date. Silence changes nothing.
func enlist(intent Intent, facts Facts) Intent {
	earlier := intent.Enlisted
	if intent.Enlisted, intent.ProxyDigest = nil, ""; !intent.NeedsProxies() {
		intent.StandIns = nil
		return intent
	}
	intent.ProxyDigest = intent.proxyDigest()
	deployment := facts.Deployment(intent.ID)
	proxies := slices.Clone(earlier)
	for _, placed := range deployment.Proxies {
		known := slices.ContainsFunc(proxies, func(p Proxy) bool { return p.ID == placed.ID() })
		if !known && placed.State != nil && placed.State.Up && len(placed.Ports) > 0 {
			proxies = append(proxies, Proxy{
				ID: placed.ID(), Host: placed.Host, Rebuild: placed.Rebuild, Ports: placed.Ports, Isolated: true,
			})
		}
	}
	proxies = slices.DeleteFunc(proxies, func(p Proxy) bool {
		return !slices.ContainsFunc(p.Ports, func(port FrontPort) bool {
			_, exists := facts.Port(port.ID)
			return exists
		})
	})
	for i := range proxies {
		proxies[i].hear(deployment.find(proxies[i].ID))
	}
	for i := range proxies {
		proxies[i].weigh(proxies, deployment, intent.ProxyDigest)
	}
	for i, p := range proxies {
		proxies[i].Isolated = !p.Retiring && p.isolated(proxies, intent, deployment, facts)
	}
	retire(proxies, intent, deployment, facts)
	intent.Enlisted, intent.StandIns = proxies, rememberStandIns(intent, deployment)
	return intent
}

// hear takes the word of the proxy's own agent.
func (p *Proxy) hear(placed Placed) {
	state := placed.State
	if state == nil || p.Retiring {
		return
	}
	if p.Down, p.Outdated = !state.Up, false; p.Down {
		return
	}
	if len(placed.Ports) > 0 {
		p.Ports = placed.Ports
	}
	p.Revision, p.Listeners, p.Rejected, p.Awaiting = state.Revision, sorted(state.Listeners), nil, nil
	for _, rejection := range state.Rejected {
		if rejection.AwaitsSecret {
			p.Awaiting = sorted(append(p.Awaiting, rejection.Object.ID))
			continue
		}
		if p.Rejected == nil {
			p.Rejected = map[string]string{}
		}
		p.Rejected[rejection.Object.ID] = rejection.Reason
	}
}

// weigh takes the word of the other proxies' agents. OVN cannot see that a proxy hangs, or that its host is dead.
func (p *Proxy) weigh(all []Proxy, deployment Deployment, digest string) {
	own := deployment.find(p.ID).State
	var reached, missed, overtaken bool
	// A proxy that reaches no peer, while none speaks against it, is the last one standing.
	alone := own != nil && own.Up
	for _, peer := range all {
		if peer.ID == p.ID || peer.Retiring {
			continue
		}
		if own != nil {
			answers, decided := own.Peers[peer.ID]
			alone = alone && decided && !answers
		}
		if state := deployment.find(peer.ID).State; state != nil {
			answers, decided := state.Peers[p.ID]
			reached, missed = reached || answers, missed || decided && !answers
			overtaken = overtaken || state.Up && state.Revision.Digest == digest
		}
	}
	if reached || missed || alone {
		p.Unreachable = missed && !reached
	}
	p.Outdated = p.Outdated || own == nil && overtaken && p.Revision.Digest != digest
}

// retire takes a proxy out of service only when enough others are known to serve all that it does.
func retire(proxies []Proxy, intent Intent, deployment Deployment, facts Facts) {
	leaving := func(p Proxy) bool { return p.Rebuild < intent.Rebuild || deployment.find(p.ID).Drained }
	for i := len(proxies) - 1; i >= 0; i-- { // Of a surplus, the newest goes.
		old, successors := proxies[i], 0
		for _, p := range proxies {
			placed := deployment.find(p.ID)
			if p.ID != old.ID && placed.State != nil && !placed.Lost && !leaving(p) && p.replaces(old, intent) &&
				p.carriesTraffic(facts) {
				successors++
			}
		}
		enough := ProxyCount
		if leaving(old) {
			enough = max(1, deployment.Hosts)
		}
		if leaving(old) && (old.Down || old.Unreachable) {
			enough = 1
		}
		proxies[i].Retiring = old.Retiring || successors >= enough
	}
}

// replaces is false of a proxy that lacks a secret, or an object's previous form, which the old one still has.
func (p Proxy) replaces(old Proxy, intent Intent) bool {
	lacks := func(id string) bool {
		listener := intent.Listener(id)
		return listener != nil && !listener.Disabled && !slices.Contains(p.Listeners, id)
	}
	return !p.Retiring && !p.suspect() && p.Revision.Digest == intent.ProxyDigest &&
		!slices.ContainsFunc(old.Listeners, lacks) &&
		len(without(p.Revision.Omitted, old.Revision.Omitted))+len(without(p.Awaiting, old.Awaiting)) == 0
}

// carriesTraffic reports whether OVN has caught up with the proxy's ports, so that it will be in vips.
func (p Proxy) carriesTraffic(facts Facts) bool {
	return !slices.ContainsFunc(p.Ports, func(front FrontPort) bool {
		port, exists := facts.Port(front.ID)
		return !exists || port.Link == LinkDown || port.Disabled || facts.Host(front.ID).State == HostSilent
	})
}

// storedProxies is the value of ovnlb:proxies.
type storedProxies struct {
	Digest  string                     `json:"digest"`
	Fronts  []Front                    `json:"fronts,omitempty"`
	Subnets map[string]messages.Subnet `json:"subnets,omitempty"`
	Proxies []Proxy                    `json:"proxies,omitempty"`

	StandIns []messages.Policy `json:"stand_ins,omitempty"`
}

func formatProxies(intent Intent, protocol messages.Protocol) string {
	if intent.ProxyDigest == "" || protocol != messages.TCP {
		return ""
	}
	own := storedProxies{intent.ProxyDigest, intent.Fronts, map[string]messages.Subnet{}, intent.Enlisted, intent.StandIns}
	for _, front := range intent.Fronts {
		if subnet, known := intent.Subnets[front.SubnetID]; known {
			own.Subnets[front.SubnetID] = subnet
		}
	}
	return formatJSON("", own)
}

// readProxies ignores a damaged value, which the next rendering replaces.
func (d *decoder) readProxies(text string) {
	var own storedProxies
	if text == "" || json.Unmarshal([]byte(text), &own) != nil {
		return
	}
	d.Intent.ProxyDigest, d.Intent.Fronts, d.Intent.Enlisted = own.Digest, own.Fronts, own.Proxies
	d.Intent.StandIns = own.StandIns
	if len(own.Subnets) > 0 {
		maps.Copy(own.Subnets, d.Intent.Subnets)
		d.Intent.Subnets = own.Subnets
	}
}
