// Package explain says why traffic does or does not reach each member.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/paths"
	"ovnlb/ovn/lb/stored"
)

// Explanation answers "why is no traffic reaching this member?".
type Explanation struct {
	MemberID string `json:"member_id"`
	PoolID   string `json:"pool_id"`
	Endpoint string `json:"endpoint"`
	// Obstacles each keep all traffic away, or that of some clients. With none, the member gets its share.
	Obstacles []string `json:"obstacles"`
	// Partial means that there are obstacles, but that some clients get past them all.
	Partial bool `json:"partial,omitzero"`
	// Lingers means that OVN may still send it traffic in spite of the obstacles, because ovn-northd has not acted on them.
	Lingers bool `json:"lingers,omitzero"`
	// Proxied means that its traffic comes from the load balancer's proxies.
	Proxied bool `json:"proxied,omitzero"`
	// Rejections are about objects on the way to it that a proxy does not serve as they were asked for.
	Rejections []string `json:"rejections,omitempty"`
	// Recent is set by the caller, for a member that HAProxy serves.
	Recent *Recent `json:"recent,omitzero"`
	// Remedies are commands that remove obstacles.
	Remedies []string `json:"remedies,omitempty"`
	// Notes limit the traffic, or cast doubt on it.
	Notes []string `json:"notes"`
	// Routine repeats those of the notes that only confirm that all is well. The page leaves them out.
	Routine []string `json:"routine,omitempty"`
	// Incomplete means that some evidence could not be read. A note says why.
	Incomplete bool `json:"incomplete,omitzero"`
	// Checked names what was examined.
	Checked []string `json:"checked"`
}

// Evidence is what explaining needs beyond the cached facts. Whatever is missing is not checked.
type Evidence struct {
	Ports map[string]observed.SecurityGroups
	// Installed holds the vips that ovn-northd has passed on for each row, by protocol.
	Installed map[messages.Protocol]map[string]string
	// Stalled means that ovn-northd is behind the Northbound database, and has had time to catch up.
	Stalled bool
	// Problem says why some evidence could not be read.
	Problem error
}

// Members examines every member, with the facts and rules that Render uses.
func Members(state stored.State, stored stored.Stored, world observed.World, evidence Evidence) (explanations []Explanation) {
	for _, pool := range stored.Intent.Pools {
		e := newExplainer(state, stored, pool, world, evidence)
		for i, member := range pool.Members {
			e.Explanation = Explanation{MemberID: member.ID, PoolID: pool.ID, Endpoint: member.Endpoint().String(), Proxied: pool.Proxied()}
			if e.forbidden(member) {
				explanations = append(explanations, e.Explanation)
				continue
			}
			port := MemberPort(state, stored, member, world)
			e.configuration(member)
			e.backup(member, i)
			if e.byAgents && !member.Disabled {
				e.agentHealth(member)
			} else {
				e.health(member, port)
			}
			// ovn-northd is what takes a member out, after a change and after a failed probe alike.
			e.Lingers = evidence.Stalled && e.installed[e.Endpoint] && len(e.Obstacles) > 0 && port.Link != observed.LinkDown
			e.vlans(port)
			if e.note(port.Balancer, "it is a load balancer's VIP: explain that one too, and see that it does not lead back here"); port.Balancer {
				port = observed.Port{}
			}
			e.blocked(e.loops(member), "it is this load balancer's own floating IP, so each connection comes back until a limit is reached")
			if pool.Proxied() {
				e.proxies(member, port)
			} else {
				e.routes(member, port)
				e.fragments(member)
				e.installation()
				e.securityGroups(member, port)
			}
			e.Incomplete = evidence.Problem != nil
			e.note(e.Incomplete, "not everything could be checked: %v", evidence.Problem)
			explanations = append(explanations, e.Explanation)
		}
	}
	return explanations
}

// loops finds what admission could not refuse, since the floating IP was attached later.
func (e *explainer) loops(member messages.Member) bool {
	asked := e.stored.Intent
	return slices.Contains(locate.FloatingIPs(asked.VIPs, e.world), member.Address) &&
		slices.ContainsFunc(asked.Listeners, func(l messages.Listener) bool { return l.Port == member.Port && sendsTo(l, e.pool.ID) })
}

// MemberPort returns a member's port, or the zero port.
func MemberPort(state stored.State, decoded stored.Stored, member messages.Member, facts observed.Facts) observed.Port {
	networks := []string{decoded.Intent.NetworkOf(member)}
	if decoded.Origin != stored.Stamped {
		networks = stored.CountedNetworks(state.Rows)
	}
	for _, networkID := range networks {
		if port, ok := facts.PortAt(networkID, member.Address); ok {
			return port
		}
	}
	return observed.Port{}
}

func newExplainer(state stored.State, decoded stored.Stored, pool messages.Pool, world observed.World, evidence Evidence) *explainer {
	e := &explainer{stored: decoded, world: world, pool: pool, evidence: evidence, byAgents: pool.ProbedByAgents()}
	for _, row := range state.Rows {
		if row.Protocol == pool.Protocol {
			e.row = row
		}
	}
	for _, row := range state.Auxiliary {
		e.onTrial = e.onTrial || row.OnTrial() && row.Protocol == pool.Protocol
		e.hasReplyRow = e.hasReplyRow || row.Purpose() == stored.PurposeReply && row.Protocol == pool.Protocol
		if row.Purpose() == stored.PurposeRouter && row.Protocol == pool.Protocol {
			e.row.Routers = slices.Concat(e.row.Routers, row.Routers)
		}
	}
	e.paths = paths.Pool{Pool: pool, LoadBalancer: decoded.Intent.LoadBalancer, Routers: e.row.Routers, Facts: world}
	e.listed, e.installed = backendsOf(e.row.VIPs), backendsOf(evidence.Installed[pool.Protocol])
	verdicts := make([]health.Verdict, len(pool.Members))
	for i, member := range pool.Members {
		verdicts[i] = decoded.VerdictOf(member.ID)
		verdicts[i].Down = verdicts[i].Down || decoded.Health[member.ID] == health.Unproven
	}
	e.candidates = make([]bool, len(pool.Members))
	for _, ipv4 := range []bool{true, false} {
		for _, i := range lb.Candidates(pool, ipv4, verdicts) {
			e.candidates[i] = true
		}
	}
	return e
}

func backendsOf(vips map[string]string) map[string]bool {
	all := map[string]bool{}
	for _, backends := range vips {
		for _, backend := range stored.SplitList(backends) {
			all[backend] = true
		}
	}
	return all
}

type explainer struct {
	Explanation
	stored   stored.Stored
	world    observed.World
	row      stored.Row
	pool     messages.Pool
	paths    paths.Pool
	evidence Evidence
	onTrial  bool
	byAgents bool
	// hasReplyRow means that gateways translate the pool's replies even if they come in fragments.
	hasReplyRow bool
	// candidates says of each member of the pool whether it is meant to serve.
	candidates []bool
	// listed holds the backends of the row, and installed those that ovn-northd has passed on.
	listed, installed map[string]bool
}

func (e *explainer) blocked(when bool, format string, arguments ...any) {
	if when {
		e.Obstacles, e.Partial, e.Lingers = append(e.Obstacles, fmt.Sprintf(format, arguments...)), false, false
	}
}

// hindered adds an obstacle that only some clients meet.
func (e *explainer) hindered(when bool, format string, arguments ...any) {
	if when {
		e.Partial = e.Partial || len(e.Obstacles) == 0
		e.Obstacles = append(e.Obstacles, fmt.Sprintf(format, arguments...))
	}
}

func (e *explainer) checked(what ...string) { e.Checked = append(e.Checked, what...) }

func (e *explainer) note(when bool, format string, arguments ...any) {
	if when {
		e.Notes = append(e.Notes, fmt.Sprintf(format, arguments...))
	}
}

// confirm is note, for one that is routine if all is well.
func (e *explainer) confirm(when, well bool, format string, arguments ...any) {
	if e.note(when, format, arguments...); when && well {
		e.Routine = append(e.Routine, e.Notes[len(e.Notes)-1])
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
		case !sendsTo(listener, e.pool.ID):
		case listener.Disabled:
			shut = append(shut, "listener "+listener.ID+" is disabled")
		case intent.Unfilterable(listener):
			shut = append(shut, "listener "+listener.ID+" is closed, because OVN cannot enforce the VIP's security groups on it")
		case filtered && e.stored.Closed:
			shut = append(shut, "listener "+listener.ID+" is closed, "+
				"because a router has a port that allowed_cidrs cannot be enforced on")
		default:
			open = true
			e.note(filtered, "port %d is filtered: it accepts only sources in %s",
				listener.Port, sets.Braced(listener.AllowedCIDRs))
		}
	}
	e.blocked(!open && len(shut) == 0, "no listener uses its pool")
	e.blocked(!open && len(shut) > 0, "%s", strings.Join(shut, "; "))
	e.blocked(e.pool.Disabled, "its pool is disabled")
	e.blocked(member.Disabled, "the member is disabled")
	e.blocked((!e.pool.Proxied() || e.pool.Forwarded()) && len(e.paths.VIPsFor(member.Address)) == 0, "no VIP has its address family")
	e.blocked(lb.Drained(member), "its weight is 0")
	e.checked("admin states")
}

func (e *explainer) unproven() bool { return e.stored.Health[e.MemberID] == health.Unproven }

func (e *explainer) backup(member messages.Member, position int) {
	e.blocked(len(e.Obstacles) == 0 && e.unproven(), "it has not passed a check yet, and the pool has a member that serves")
	e.blocked(len(e.Obstacles) == 0 && !e.candidates[position], "it is a backup, and a primary member is up")
	e.blocked(len(e.Obstacles) == 0 && !e.pool.Proxied() && !e.listed[e.Endpoint] && !e.stored.VerdictOf(member.ID).Down,
		"it is missing from the row's vips; `ovnlb sync` repairs that")
}

// health puts the verdict on the member into words. The port and the host of a member without a
// monitor are judged too, although nothing acts on that.
func (e *explainer) health(member messages.Member, port observed.Port) {
	w := health.Witnesses{Mapped: port.ID != "", Port: port, Host: e.world.Host(port.ID)}
	mapping := e.row.Mappings[stored.Bracketed(member.Address)]
	monitored := health.Probed(e.pool) && !member.Disabled
	var trial time.Duration
	if monitored {
		w = health.WitnessesOf(member, e.pool.Protocol, stored.MappedPort(mapping), e.world)
		w.Beyond = !w.Mapped && locate.Beyond(e.stored.Intent, member, e.world)
		if e.onTrial {
			trial = health.TrialTime(e.pool.Monitor)
		}
	}
	switch v := w.Judge(e.stored.VerdictOf(member.ID), trial); {
	case v.Reason == health.ReasonUnmapped && !monitored:
		e.note(len(e.Obstacles) == 0, "no port has the address %s: traffic is sent, but only a host beyond Neutron could answer",
			member.Address)
	case v.Reason == health.ReasonUnmapped:
		e.blocked(mapping != "", "the port that it was probed through is gone")
		e.blocked(mapping == "" && port.ID == "", "no port has the address %s, so it cannot be probed", member.Address)
		e.blocked(mapping == "" && port.ID != "", "its subnet has no probe port")
	case v.Down:
		e.down(v, w)
	default:
		e.healthy(v, w, member)
	}
}

func (e *explainer) down(v health.Verdict, w health.Witnesses) {
	switch v.Reason {
	case health.ReasonPortDisabled:
		e.blocked(true, "its port %s is disabled", w.Port.ID)
	case health.ReasonPortDown:
		e.blocked(true, "its port %s is down: the server is off, or no chassis has bound the port", w.Port.ID)
	case health.ReasonHostSilent:
		e.blocked(true, "its host %s has stopped answering: the host is dead, or its ovn-controller is", w.Host.Name)
	default:
		e.blocked(true, "its probe has been failing since %s or earlier", w.Probe.Since.UTC().Format(time.RFC3339))
	}
	if !v.Overlooked() || !e.listed[e.Endpoint] || w.Probe.Status == messages.Down {
		return
	}
	switch {
	case !health.Probed(e.pool):
		e.note(true, "it is still sent its share, because no health monitor watches its pool")
	case e.stored.Origin != stored.Stamped:
		e.note(true, "it is still sent its share, because ovnlb has not adopted these rows; `ovnlb sync` does that")
	case e.world.RollingBack():
		e.note(true, "it is still sent its share, because of `ovnlb prepare-rollback`; `--cancel` undoes that")
	case v.Reason == health.ReasonHostSilent:
		e.note(true, "it is still sent traffic, because no member is healthier and the host may still forward")
	}
}

func (e *explainer) healthy(v health.Verdict, w health.Witnesses, member messages.Member) {
	if w.Port.Link == observed.LinkUp {
		e.checked("its port")
	}
	if e.world.HostsMuted() {
		e.note(w.Host.Name != "", "its host %s could be dead unnoticed, because OVN has enable_chassis_nb_cfg_update=false", w.Host.Name)
	} else if w.Host.Name != "" && w.Host.State == observed.HostAnswering {
		e.checked("its host")
	}
	switch {
	case member.Disabled:
	case !e.pool.Monitored():
		e.note(len(e.Obstacles) == 0,
			"nothing checks that it answers on port %d, because its pool has no health monitor", member.Port)
	case !health.Probed(e.pool):
		e.note(true, "nothing checks it, because OVN cannot probe SCTP")
	case w.Beyond:
		e.note(true, "nothing checks it, because OVN probes only ports, and none has the address %s", member.Address)
	case v.Reason == health.ReasonUnprobeable:
		e.note(true, "nothing checks it, because OVN cannot probe its port %s: "+
			"that needs a server's port with port security or DHCP", w.Port.ID)
	case v.Reason == health.ReasonUnprobed:
		e.note(!e.evidence.Stalled && !e.unproven(), "it has not been probed yet, and counts as healthy until then")
	default:
		e.checked("its probe")
	}
}

// installation looks at whether the row has reached the chassis.
func (e *explainer) installation() {
	e.blocked(len(e.Obstacles) == 0 && len(e.row.Switches)+len(e.row.Routers) == 0,
		"no switch or router carries the load balancer")
	_, known := e.evidence.Installed[e.pool.Protocol]
	missing := e.evidence.Stalled && known && e.listed[e.Endpoint] && !e.installed[e.Endpoint]
	e.blocked(missing, "ovn-northd is stopped or stalled, and has not passed it on to the chassis")
	e.note(e.evidence.Stalled && !missing,
		"ovn-northd is stopped or stalled, so no change and no failed probe takes effect")
	if known {
		e.checked("ovn-northd")
	}
}
