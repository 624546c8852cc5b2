// Package forward balances UDP and SCTP with nftables, in a proxy's namespace. RulesFor decides, and does no I/O.
package forward

import (
	"cmp"
	"container/heap"
	"net/netip"
	"slices"
	"time"

	"ovnlb/messages"
)

const (
	// packetsPerCPU is about what one processor forwards in a second. No cgroup counts that work.
	packetsPerCPU = 200_000
	// maxTurns bounds a listener's schedule, unless it has more members than that.
	maxTurns = 4096
	// leastTurns is how many new flows a schedule by least connections foresees before it repeats.
	leastTurns = 256
)

// Rules is all that the kernel is to do for a proxy. The zero value is nothing.
type Rules struct {
	Listeners []Listener
	// Destinations are the addresses at which clients arrive.
	Destinations []netip.Addr
	// Sources are those of the proxy's ports.
	Sources []netip.Prefix
	// Flows and Packets bound all listeners together. The second is for one second.
	Flows, Packets int
}

type Listener struct {
	ID       string
	Protocol messages.Protocol
	Port     uint16
	// Allowed is empty if every client is.
	Allowed []netip.Prefix
	// Limit bounds its flows, unless it is zero.
	Limit     int
	Algorithm messages.Algorithm
	// Persistence is zero for none.
	Persistence time.Duration
	Granularity netip.Addr
	// Kept has the members that keep their flows and their clients.
	Kept []netip.AddrPort
	// Schedule gives the members their turns at new flows, by whether the clients are IPv4.
	Schedule map[bool][]netip.AddrPort
}

// Limits are the proxy's.
type Limits struct {
	// Flows is how many it takes, unless its listeners' limits ask for more. They can raise it to MostFlows.
	Flows, MostFlows int
	CPUs             float64
}

// Knowledge is what the agent has found out.
type Knowledge struct {
	// Health is by member. One that is undecided serves only while no other of its pool has passed.
	Health func(memberID string) messages.ProbeState
	// Load is from the last reading.
	Load map[Route]int
}

// Route is a way through the proxy.
type Route struct {
	Protocol messages.Protocol
	Port     uint16
	Member   netip.AddrPort
}

// RulesFor takes the listeners that are forwarded.
func RulesFor(proxy messages.Proxy, limits Limits, known Knowledge) (rules Rules) {
	asked := 0
	for _, listener := range proxy.Listeners {
		if listener.Forwarded() {
			rules.Listeners, asked = append(rules.Listeners, listenerFor(listener, proxy, known)), asked+listener.Settings.ConnectionLimit
		}
	}
	if len(rules.Listeners) == 0 {
		return Rules{}
	}
	for _, front := range proxy.Fronts() {
		rules.Destinations = append(rules.Destinations, front.Destinations()...)
	}
	for _, port := range proxy.Ports {
		rules.Sources = append(rules.Sources, port.Address)
	}
	rules.Flows, rules.Packets = max(limits.Flows, min(asked, limits.MostFlows)), int(limits.CPUs*packetsPerCPU)
	return rules
}

func listenerFor(asked messages.Listener, proxy messages.Proxy, known Knowledge) Listener {
	l := Listener{ID: asked.ID, Protocol: asked.Protocol, Port: asked.Port, Allowed: asked.AllowedCIDRs}
	_, l.Limit = asked.Settings.SplitLimit(proxy.InService)
	pool := messages.LoadBalancer{Pools: proxy.Pools}.Pool(asked.PoolID)
	if pool == nil || pool.Disabled {
		return l
	}
	l.Algorithm, l.Persistence, l.Granularity = pool.Algorithm, time.Duration(pool.Persistence)*time.Second, pool.Settings.Granularity
	if l.Granularity.IsValid() { // The other proxies stand by.
		l.Limit = asked.Settings.ConnectionLimit
	}
	l.Schedule = map[bool][]netip.AddrPort{}
	for _, ipv4 := range []bool{true, false} {
		up := membersUp(*pool, ipv4, known)
		for _, member := range up {
			l.Kept = append(l.Kept, member.Endpoint())
		}
		up = slices.DeleteFunc(up, func(m messages.Member) bool { return m.Weight == 0 })
		if slices.ContainsFunc(up, func(m messages.Member) bool { return !m.Backup }) {
			up = slices.DeleteFunc(up, func(m messages.Member) bool { return m.Backup })
		}
		l.Schedule[ipv4] = l.schedule(up, known.Load)
	}
	return l
}

// membersUp is in the order of the ids, so that all proxies hash alike.
func membersUp(pool messages.Pool, ipv4 bool, known Knowledge) []messages.Member {
	members := slices.DeleteFunc(slices.Clone(pool.Members), func(m messages.Member) bool { return m.Disabled || m.Address.Is4() != ipv4 })
	slices.SortFunc(members, func(a, b messages.Member) int { return cmp.Compare(a.ID, b.ID) })
	if !pool.Monitored() {
		return members
	}
	served := slices.ContainsFunc(members, func(m messages.Member) bool { return m.Weight > 0 && known.Health(m.ID) == messages.ProbePassing })
	return slices.DeleteFunc(members, func(m messages.Member) bool {
		state := known.Health(m.ID)
		return state == messages.ProbeFailing || state == messages.ProbeUnanswered || served && state != messages.ProbePassing
	})
}

// schedule always gives the next turn to the member with the fewest flows for its weight. Starting from none, that
// is a round robin which spreads each member's turns evenly.
func (l Listener) schedule(members []messages.Member, load map[Route]int) (turns []netip.AddrPort) {
	if len(members) == 0 {
		return nil
	}
	waiting, total, divisor := make(queue, len(members)), 0, 0
	for i, member := range members {
		waiting[i], total = turn{i, member.Endpoint(), 0, member.Weight}, total+member.Weight
		for weight := member.Weight; weight != 0; {
			divisor, weight = weight, divisor%weight
		}
		if l.Algorithm == messages.LeastConnections {
			waiting[i].flows = load[Route{l.Protocol, l.Port, member.Endpoint()}]
		}
	}
	length := min(total/divisor, max(maxTurns, 4*len(members)))
	if l.Algorithm == messages.LeastConnections {
		length = max(length, leastTurns)
	}
	for heap.Init(&waiting); len(turns) < length; heap.Fix(&waiting, 0) {
		turns = append(turns, waiting[0].member)
		waiting[0].flows++
	}
	return turns
}

type turn struct {
	position      int
	member        netip.AddrPort
	flows, weight int
}

// queue is a heap whose size never changes.
type queue []turn

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (queue) Push(any)        {}
func (queue) Pop() any        { return nil }
func (q queue) Less(i, j int) bool {
	return cmp.Or((2*q[i].flows+1)*q[j].weight-(2*q[j].flows+1)*q[i].weight, q[i].position-q[j].position) < 0
}

func (r Rules) routes() map[Route]bool {
	all := map[Route]bool{}
	for _, l := range r.Listeners {
		for _, member := range l.Kept {
			all[Route{l.Protocol, l.Port, member}] = true
		}
	}
	return all
}

// Strands reports whether flows that the earlier rules have made may lead where these let none go.
func (r Rules) Strands(earlier Rules) bool {
	kept := r.routes()
	for route := range earlier.routes() {
		if !kept[route] {
			return true
		}
	}
	return false
}
