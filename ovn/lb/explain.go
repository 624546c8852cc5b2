package lb

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovnlb/messages"
)

// Explanation answers "why is no traffic reaching this member?".
type Explanation struct {
	MemberID string `json:"member_id"`
	PoolID   string `json:"pool_id"`
	Endpoint string `json:"endpoint"`
	// Obstacles each keep all traffic away. With none, OVN sends the member its share.
	Obstacles []string `json:"obstacles"`
	// Notes limit the traffic, or cast doubt on it.
	Notes []string `json:"notes"`
}

// Explain examines every member, with the facts and rules that Render uses.
func Explain(state State, stored Stored, world World) (explanations []Explanation) {
	for _, pool := range stored.Intent.Pools {
		e := explainer{stored: stored, world: world, pool: pool}
		for _, row := range state.Rows {
			if row.Protocol == pool.Protocol {
				e.row = row
			}
		}
		for _, member := range pool.Members {
			e.Explanation = Explanation{MemberID: member.ID, PoolID: pool.ID, Endpoint: member.Endpoint().String()}
			e.configuration(member)
			e.selection(member)
			e.delivery(member)
			explanations = append(explanations, e.Explanation)
		}
	}
	return explanations
}

type explainer struct {
	Explanation
	stored Stored
	world  World
	row    Row
	pool   messages.Pool
}

func (e *explainer) blocked(when bool, format string, arguments ...any) {
	if when {
		e.Obstacles = append(e.Obstacles, fmt.Sprintf(format, arguments...))
	}
}

func (e *explainer) note(when bool, format string, arguments ...any) {
	if when {
		e.Notes = append(e.Notes, fmt.Sprintf(format, arguments...))
	}
}

// configuration looks at what the user asked for.
func (e *explainer) configuration(member messages.Member) {
	intent := e.stored.Intent
	e.blocked(intent.Disabled, "the load balancer is disabled")
	var shut []string
	open := false
	for _, listener := range intent.Listeners {
		switch filtered := len(listener.AllowedCIDRs) > 0; {
		case listener.PoolID != e.pool.ID:
		case listener.Disabled:
			shut = append(shut, "listener "+listener.ID+" is disabled")
		case filtered && e.stored.closed:
			shut = append(shut, "listener "+listener.ID+" is closed, because a router has a port that allowed_cidrs cannot be enforced on")
		default:
			open = true
			e.note(filtered, "port %d is filtered: it accepts only sources in %s", listener.Port, braced(listener.AllowedCIDRs))
		}
	}
	e.blocked(!open && len(shut) == 0, "no listener uses its pool")
	e.blocked(!open && len(shut) > 0, "%s", strings.Join(shut, "; "))
	e.blocked(e.pool.Disabled, "its pool is disabled")
	e.blocked(member.Disabled, "the member is disabled")
	e.blocked(!slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool { return vip.Address.Is4() == member.Address.Is4() }),
		"no VIP has its address family")
	e.blocked(drained(member, e.world.Features), "its weight is 0")
}

// selection looks at whether OVN has the member among its backends.
func (e *explainer) selection(member messages.Member) {
	if len(e.Obstacles) > 0 {
		return
	}
	chosen := slices.Contains(serving(e.pool, member.Address.Is4(), e.stored.Health, e.world.Features), member)
	e.blocked(!chosen, "it is a backup, and a primary member is up")
	listed := false
	for _, backends := range e.row.VIPs {
		listed = listed || slices.Contains(splitList(backends), e.Endpoint)
	}
	e.blocked(chosen && !listed, "it is missing from the row's vips; `ovnlb sync` repairs that")
	e.blocked(len(e.row.Switches)+len(e.row.Routers) == 0, "no switch or router carries the load balancer")
}

// delivery looks at the member's port, its probe, and the way there.
func (e *explainer) delivery(member messages.Member) {
	intent := e.stored.Intent
	networks := []string{intent.Subnets[member.SubnetID].NetworkID}
	if e.stored.Origin != Stamped {
		networks = countedNetworks([]Row{e.row})
	}
	var port Port
	for _, networkID := range networks {
		if found, ok := e.world.PortAt(networkID, member.Address); ok {
			port = found
		}
	}
	e.blocked(port.Disabled, "its port %s is disabled", port.ID)
	mapping := e.row.Mappings[bracketed(member.Address)]
	switch {
	case !e.pool.Monitored():
		e.note(port.ID == "", "no port has the address %s: traffic is sent, but only a host beyond Neutron could answer", member.Address)
	case port.ID == "" && mapping == "":
		e.blocked(true, "no port has the address %s, so it cannot be probed", member.Address)
	case mapping == "":
		e.blocked(!member.Disabled, "its subnet has no probe port")
	case !port.Disabled:
		probe := probeOf(member, e.pool.Protocol, mapping, e.world)
		e.blocked(probe.portMissing, "the port that it was probed through is gone")
		e.blocked(probe.Verdict == messages.Down && !probe.portMissing, "its probe has been failing since %s or earlier", probe.Since.UTC().Format(time.RFC3339))
		e.note(probe.Verdict == "", "it has not been probed yet, and counts as healthy until then")
	}
	if port.ID != "" && len(intent.VIPs) > 0 {
		e.route(site{port.NetworkID, member.Address})
	}
}

func (e *explainer) route(member site) {
	vips := e.stored.Intent.VIPs
	routers := attachmentsOf([]site{member}, vips, e.world).routers
	reachable := slices.ContainsFunc(vips, func(vip messages.VIP) bool {
		port, _ := e.world.Port(vip.PortID)
		return vip.Address.Is4() == member.address.Is4() && (port.NetworkID == member.networkID ||
			slices.ContainsFunc(routers, func(router string) bool { return e.touches(router, port.NetworkID, vip.Address) }))
	})
	e.blocked(!reachable, "no router joins its subnet to the VIP's, so only clients on its own side can reach it")
}

func (e *explainer) touches(router, networkID string, address netip.Addr) bool {
	return slices.ContainsFunc(e.world.RouterPorts(router), func(port RouterPort) bool {
		return port.NetworkID == networkID && slices.ContainsFunc(port.Prefixes, func(p netip.Prefix) bool { return p.Contains(address) })
	})
}
