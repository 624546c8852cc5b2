package lb_test

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/explain"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

func TestMain(m *testing.M) {
	// The command line may override these.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func draw[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "choice") }

func rarely(t *rapid.T) bool { return draw(t, false, false, false, true) }

func anyMember(t *rapid.T, id string) messages.Member {
	m := Member(id, draw(t, "a", "a6", "b", "c"), draw(t, 11, 12, 13, 14, 15))
	m.Port, m.Disabled, m.Weight, m.Backup = draw[uint16](t, 1, 80, 65535), rarely(t), draw(t, 1, 1, 0, 3, 256), rarely(t)
	if m.Address.Is6() && rarely(t) {
		m.Spelling = strings.ToUpper(m.Address.StringExpanded())
	}
	return m
}

func anyLoadBalancer(t *rapid.T) messages.LoadBalancer {
	lb := messages.LoadBalancer{ID: "lb", Name: rapid.String().Draw(t, "name"), Disabled: rarely(t), VIPs: []messages.VIP{MainVIP}}
	if draw(t, false, true) {
		lb.VIPs = append(lb.VIPs, messages.VIP{Address: Address("a6", 100), PortID: "vip6", SubnetID: "a6"})
	}
	for i := range draw(t, 0, 1, 2, 3) {
		pool := messages.Pool{
			ID: fmt.Sprint("p", i), Protocol: draw(t, messages.Protocols...), Disabled: rarely(t), Persistence: draw(t, 0, 0, 360, 70000),
			Algorithm: draw(t, messages.SourceIPPort, messages.SourceIP, messages.RoundRobin),
		}
		if draw(t, false, true) {
			pool.Monitor = &messages.Monitor{ID: fmt.Sprint("hm", i), Disabled: rarely(t), Interval: draw(t, 1, 5), Timeout: 1, Rise: 2, Fall: 3}
		}
		for j := range draw(t, 0, 1, 2, 4) {
			pool.Members = append(pool.Members, anyMember(t, fmt.Sprint("m", i, "-", j)))
		}
		lb.Pools = append(lb.Pools, pool)
	}
	for i := range draw(t, 0, 1, 2, 3) {
		listener := messages.Listener{ID: fmt.Sprint("l", i), Protocol: draw(t, messages.Protocols...), Port: uint16(80 + i), Disabled: rarely(t)}
		if len(lb.Pools) > 0 && !rarely(t) {
			pool := draw(t, lb.Pools...)
			listener.Protocol, listener.PoolID = pool.Protocol, pool.ID
		}
		if rarely(t) {
			listener.AllowedCIDRs = []netip.Prefix{draw(t, CIDR("10.0.2.0/24"), CIDR("fd00::/16"), CIDR("0.0.0.0/0"))}
		}
		lb.Listeners = append(lb.Listeners, listener)
	}
	return lb
}

// anyRig returns a maker of identical empty rigs.
func anyRig(t *rapid.T) func() *Rig {
	c := NewCloud()
	c.Float(draw(t, "", "203.0.113.50"))
	c.Probes[netip.AddrPortFrom(Address("a", draw(t, 11, 12)), 80).String()] = observed.Probe{Status: messages.Down}
	return func() *Rig { return &Rig{Cloud: c} }
}

func inOrder(lb messages.LoadBalancer, members bool) messages.LoadBalancer {
	lb.Listeners = slices.SortedFunc(slices.Values(lb.Listeners), func(a, b messages.Listener) int { return strings.Compare(a.ID, b.ID) })
	lb.Pools = slices.SortedFunc(slices.Values(lb.Pools), func(a, b messages.Pool) int { return strings.Compare(a.ID, b.ID) })
	for i, pool := range lb.Pools {
		if lb.Pools[i].Members = slices.Collect(slices.Values(pool.Members)); members {
			slices.SortFunc(lb.Pools[i].Members, func(a, b messages.Member) int { return strings.Compare(a.ID, b.ID) })
		}
	}
	return lb
}

func TestWhatIsRenderedDecodesToTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lb, r := anyLoadBalancer(t), anyRig(t)()
		r.Apply(Creation(lb))
		decoded := r.Stored()
		require.NoError(t, decoded.Problem)
		require.Equal(t, stored.Stamped, decoded.Origin)
		require.Equal(t, inOrder(lb, false), inOrder(decoded.Intent.LoadBalancer, false))
		require.Empty(t, decoded.Intent.UnknownSubnets())
		require.Equal(t, r.Tree, decoded.Tree())
	})
}

func TestPlanningTwiceWritesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := anyRig(t)()
		for _, request := range anyWayTo(t, anyLoadBalancer(t)) {
			r.Apply(request)
			require.Empty(t, r.Wake().Describe(), "after %s", request.Head().Name())
			require.Empty(t, r.Apply(request).Describe(), "repeating %s", request.Head().Name())
		}
	})
}

func TestTheOrderOfRequestsLeavesNoTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lb, newRig := anyLoadBalancer(t), anyRig(t)
		direct, roundabout := newRig(), newRig()
		direct.Apply(Creation(lb))
		for _, request := range anyWayTo(t, lb) {
			roundabout.Apply(request)
		}
		for range 2 { // A flush row is meant to outlive a change, by two steps of a few seconds.
			for _, r := range []*Rig{direct, roundabout} {
				r.Auxiliary(stored.PurposeFlush).Age = time.Hour
				r.Wake()
			}
		}
		require.Equal(t, meaning(direct.State), meaning(roundabout.State))
		require.Equal(t, direct.Tree, roundabout.Tree)
	})
}

// meaning spells out a state without row identities or the order of members.
func meaning(state stored.State) (lines []string) {
	for _, row := range state.Rows {
		unordered := func(values map[string]string) map[string]string {
			result := map[string]string{}
			for key, value := range values {
				items := stored.SplitList(value)
				slices.Sort(items)
				result[key] = strings.Join(items, ",")
			}
			return result
		}
		row.VIPs, row.ExternalIDs = unordered(row.VIPs), unordered(row.ExternalIDs)
		for _, facet := range lb.Facets(row) {
			lines = append(lines, string(row.Protocol)+" "+facet)
		}
	}
	for _, filter := range state.Filters {
		lines = append(lines, filter.String())
	}
	slices.Sort(lines)
	return lines
}

// anyWayTo builds a load balancer piecemeal, in any order that Octavia would allow, with detours
// through other settings and through objects that are deleted again.
func anyWayTo(t *rapid.T, lb messages.LoadBalancer) []messages.Operation {
	poolRequest := func(verb messages.Verb, pool messages.Pool) messages.Operation {
		pool.Members, pool.Monitor = nil, nil
		return messages.PoolOperation{Header: Header(verb, messages.KindPool, pool.ID, pool.ID), Pool: pool}
	}
	listenerRequest := func(verb messages.Verb, listener messages.Listener) messages.Operation {
		return messages.ListenerOperation{Header: Header(verb, messages.KindListener, listener.ID, ""), Listener: listener}
	}
	rename := Creation(lb)
	rename.Verb = messages.Update
	stray := messages.Pool{ID: "stray", Protocol: draw(t, messages.Protocols...), Algorithm: messages.SourceIP, Persistence: 9}
	var first []messages.Operation
	chains := [][]messages.Operation{{rename}, {
		poolRequest(messages.Create, stray), MemberRequest(messages.Create, stray.ID, anyMember(t, "m")), poolRequest(messages.Delete, stray),
	}}
	for _, pool := range lb.Pools {
		draft := pool
		draft.Disabled, draft.Algorithm = rarely(t), messages.SourceIP
		first = append(first, poolRequest(messages.Create, draft))
		chains = append(chains, []messages.Operation{poolRequest(messages.Update, pool)})
		if pool.Monitor != nil {
			r := messages.MonitorOperation{Header: Header(messages.Create, messages.KindMonitor, pool.Monitor.ID, pool.ID), Monitor: *pool.Monitor}
			chains = append(chains, []messages.Operation{r})
		}
		for _, m := range pool.Members {
			draft, extra := m, anyMember(t, "x"+m.ID)
			draft.Disabled, draft.Weight = rarely(t), 7
			chains = append(chains,
				[]messages.Operation{MemberRequest(messages.Create, pool.ID, draft), MemberRequest(messages.Update, pool.ID, m)},
				[]messages.Operation{MemberRequest(messages.Create, pool.ID, extra), MemberRequest(messages.Delete, pool.ID, extra)})
		}
	}
	for _, listener := range lb.Listeners {
		draft := messages.Listener{ID: listener.ID, Protocol: listener.Protocol, Port: listener.Port, Disabled: rarely(t)}
		chains = append(chains, []messages.Operation{listenerRequest(messages.Create, draft), listenerRequest(messages.Update, listener)})
	}

	way := append([]messages.Operation{Creation(messages.LoadBalancer{ID: "lb", Disabled: rarely(t), VIPs: lb.VIPs})},
		rapid.Permutation(first).Draw(t, "pools")...)
	for len(chains) > 0 {
		i := rapid.IntRange(0, len(chains)-1).Draw(t, "next")
		way = append(way, chains[i][0])
		if chains[i] = chains[i][1:]; len(chains[i]) == 0 {
			chains = slices.Delete(chains, i, i+1)
		}
	}
	return way
}

// FuzzStoredValues writes any text under any key of a sound row.
func FuzzStoredValues(f *testing.F) {
	sound := Create(Monitored(Member("m1", "a", 11), Member("m2", "b", 12))).State
	for key, value := range sound.Rows[0].ExternalIDs {
		f.Add(key, value, true)
		f.Add(key, value[:len(value)/2], false)
	}
	f.Add("pool_q:D", "member_m_FD00:1::0011:80", false)
	f.Fuzz(func(t *testing.T, key, value string, stamped bool) {
		r := &Rig{Cloud: NewCloud(), State: Edited(sound, map[string]string{key: value})}
		if !stamped {
			r.State = Edited(r.State, map[string]string{"ovnlb:record": "", stored.KeyStamp: ""})
		}
		decoded := r.Stored()
		lb.AppendInterests(nil, r.State.Rows, decoded)
		explain.Members(r.State, decoded, r.World(), explain.Evidence{})
		require.Contains(t, decoded.Tree(), messages.Object{Kind: messages.KindLoadBalancer, ID: "lb"})
		if decoded.Problem == nil {
			goal, _ := lb.Follow(r.State, decoded, nil, r.World())
			require.Equal(t, r.Row().Switches, goal.Rows[0].Switches)
		}

		// Whatever was there, Octavia's copy leads to sound rows.
		intent, _ := intent.Recover(decoded.Intent, Monitored(Member("m1", "a", 11)), nil, true)
		r.Converge(intent)
		require.Equal(t, stored.Stamped, r.Stored().Origin)
		require.Empty(t, r.Wake().Describe())
	})
}
