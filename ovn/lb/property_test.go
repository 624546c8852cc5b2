package lb

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"ovnlb/messages"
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
	m := member(id, draw(t, "a", "a6", "b", "c"), draw(t, 11, 12, 13, 14, 15))
	m.Port, m.Disabled, m.Weight, m.Backup = draw[uint16](t, 1, 80, 65535), rarely(t), draw(t, 1, 1, 0, 3, 256), rarely(t)
	if m.Address.Is6() && rarely(t) {
		m.Spelling = strings.ToUpper(m.Address.StringExpanded())
	}
	return m
}

func anyLoadBalancer(t *rapid.T) messages.LoadBalancer {
	lb := messages.LoadBalancer{ID: "lb", Name: rapid.String().Draw(t, "name"), Disabled: rarely(t), VIPs: []messages.VIP{mainVIP}}
	if draw(t, false, true) {
		lb.VIPs = append(lb.VIPs, messages.VIP{Address: host("a6", 100), PortID: "vip6", SubnetID: "a6"})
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
			listener.AllowedCIDRs = []netip.Prefix{draw(t, cidr("10.0.2.0/24"), cidr("fd00::/16"), cidr("0.0.0.0/0"))}
		}
		lb.Listeners = append(lb.Listeners, listener)
	}
	return lb
}

// anyRig returns a maker of identical empty rigs.
func anyRig(t *rapid.T) func() *rig {
	c, features := newCloud(), messages.Features{Weights: draw(t, false, true), BackupMembers: draw(t, false, true)}
	c.float(draw(t, "", "203.0.113.50"))
	c.probes[netip.AddrPortFrom(host("a", draw(t, 11, 12)), 80).String()] = Probe{Verdict: messages.Down}
	return func() *rig { return &rig{cloud: c, features: features} }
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
		r.apply(creation(lb))
		stored := r.stored()
		require.NoError(t, stored.Problem)
		require.Equal(t, Stamped, stored.Origin)
		require.Equal(t, inOrder(lb, false), inOrder(stored.Intent.LoadBalancer, false))
		require.Empty(t, stored.Intent.UnknownSubnets())
		require.Equal(t, r.tree, stored.Tree())
	})
}

func TestPlanningTwiceWritesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := anyRig(t)()
		for _, request := range anyWayTo(t, anyLoadBalancer(t)) {
			r.apply(request)
			require.Empty(t, r.wake().Describe(), "after %s", request.Head().Name())
			require.Empty(t, r.apply(request).Describe(), "repeating %s", request.Head().Name())
		}
	})
}

func TestTheOrderOfRequestsLeavesNoTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lb, newRig := anyLoadBalancer(t), anyRig(t)
		direct, roundabout := newRig(), newRig()
		direct.apply(creation(lb))
		for _, request := range anyWayTo(t, lb) {
			roundabout.apply(request)
		}
		for range 2 { // A flush row is meant to outlive a change, by two steps of a few seconds.
			roundabout.auxiliary(purposeFlush).Age = flushNotice
			roundabout.wake()
		}
		require.Equal(t, meaning(direct.state), meaning(roundabout.state))
		require.Equal(t, direct.tree, roundabout.tree)
	})
}

// meaning spells out a state without row identities or the order of members.
func meaning(state State) (lines []string) {
	for _, row := range state.Rows {
		unordered := func(values map[string]string) map[string]string {
			result := map[string]string{}
			for key, value := range values {
				items := splitList(value)
				slices.Sort(items)
				result[key] = strings.Join(items, ",")
			}
			return result
		}
		row.VIPs, row.ExternalIDs = unordered(row.VIPs), unordered(row.ExternalIDs)
		for _, facet := range row.facets() {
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
		return messages.PoolOperation{Header: header(verb, messages.KindPool, pool.ID, pool.ID), Pool: pool}
	}
	listenerRequest := func(verb messages.Verb, listener messages.Listener) messages.Operation {
		return messages.ListenerOperation{Header: header(verb, messages.KindListener, listener.ID, ""), Listener: listener}
	}
	rename := creation(lb)
	rename.Verb = messages.Update
	stray := messages.Pool{ID: "stray", Protocol: draw(t, messages.Protocols...), Algorithm: messages.SourceIP, Persistence: 9}
	var first []messages.Operation
	chains := [][]messages.Operation{{rename}, {
		poolRequest(messages.Create, stray), memberRequest(messages.Create, stray.ID, anyMember(t, "m")), poolRequest(messages.Delete, stray),
	}}
	for _, pool := range lb.Pools {
		draft := pool
		draft.Disabled, draft.Algorithm = rarely(t), messages.SourceIP
		first = append(first, poolRequest(messages.Create, draft))
		chains = append(chains, []messages.Operation{poolRequest(messages.Update, pool)})
		if pool.Monitor != nil {
			r := messages.MonitorOperation{Header: header(messages.Create, messages.KindMonitor, pool.Monitor.ID, pool.ID), Monitor: *pool.Monitor}
			chains = append(chains, []messages.Operation{r})
		}
		for _, m := range pool.Members {
			draft, extra := m, anyMember(t, "x"+m.ID)
			draft.Disabled, draft.Weight = rarely(t), 7
			chains = append(chains,
				[]messages.Operation{memberRequest(messages.Create, pool.ID, draft), memberRequest(messages.Update, pool.ID, m)},
				[]messages.Operation{memberRequest(messages.Create, pool.ID, extra), memberRequest(messages.Delete, pool.ID, extra)})
		}
	}
	for _, listener := range lb.Listeners {
		draft := messages.Listener{ID: listener.ID, Protocol: listener.Protocol, Port: listener.Port, Disabled: rarely(t)}
		chains = append(chains, []messages.Operation{listenerRequest(messages.Create, draft), listenerRequest(messages.Update, listener)})
	}

	way := append([]messages.Operation{creation(messages.LoadBalancer{ID: "lb", Disabled: rarely(t), VIPs: lb.VIPs})},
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

func TestTheComplementDeniesExactlyWhatIsNotAllowed(t *testing.T) {
	anyAddress := rapid.Custom(func(t *rapid.T) netip.Addr {
		return netip.AddrFrom4([4]byte{draw[byte](t, 0, 10, 255), 0, draw[byte](t, 0, 1, 255), rapid.Byte().Draw(t, "host")})
	})
	rapid.Check(t, func(t *rapid.T) {
		allowed := []netip.Prefix{cidr("::/0")}
		for range draw(t, 0, 1, 5) {
			allowed = append(allowed, netip.PrefixFrom(anyAddress.Draw(t, "range"), rapid.IntRange(0, 32).Draw(t, "bits")).Masked())
		}
		denied := slices.Collect(complement(cidr("0.0.0.0/0"), allowed))
		require.LessOrEqual(t, len(denied), 32*len(allowed))
		for range 50 {
			source := anyAddress.Draw(t, "source")
			holds := func(prefix netip.Prefix) bool { return prefix.Contains(source) }
			require.NotEqual(t, slices.ContainsFunc(allowed, holds), slices.ContainsFunc(denied, holds), source)
		}
	})
}

// FuzzStoredValues writes any text under any key of a sound row.
func FuzzStoredValues(f *testing.F) {
	sound := create(monitored(member("m1", "a", 11), member("m2", "b", 12)), messages.Features{}).state
	for key, value := range sound.Rows[0].ExternalIDs {
		f.Add(key, value, true)
		f.Add(key, value[:len(value)/2], false)
	}
	f.Add("pool_q:D", "member_m_FD00:1::0011:80", false)
	f.Fuzz(func(t *testing.T, key, value string, stamped bool) {
		r := &rig{cloud: newCloud(), state: edited(sound, map[string]string{key: value})}
		if !stamped {
			r.state = edited(r.state, map[string]string{keyRecord: "", keyStamp: ""})
		}
		stored := r.stored()
		AppendInterests(nil, r.state.Rows, stored)
		Explain(r.state, stored, r.world(), Evidence{})
		require.Contains(t, stored.Tree(), messages.Object{Kind: messages.KindLoadBalancer, ID: "lb"})
		if stored.Problem == nil {
			goal, _ := Follow(r.state, stored, nil, r.world())
			require.Equal(t, r.row().Switches, goal.Rows[0].Switches)
		}

		// Whatever was there, Octavia's copy leads to sound rows.
		intent, _ := Recover(stored.Intent, monitored(member("m1", "a", 11)), nil, true)
		r.converge(intent)
		require.Equal(t, Stamped, r.stored().Origin)
		require.Empty(t, r.wake().Describe())
	})
}
