package lb

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

const (
	first, second = "10.0.1.11:8080", "10.0.1.12:8080"
	both          = first + "," + second
)

var (
	passing = Probe{Verdict: messages.Online, Exists: true, Passed: true}
	failing = Probe{Verdict: messages.Down, Exists: true, Age: time.Hour}
	// bornOffline is a row of OVN after 26.03, before its first probe.
	bornOffline = Probe{Verdict: messages.Down, Exists: true}
)

func (c *cloud) editPort(subnetID string, n int, edit func(*Port)) {
	where := site{subnets[subnetID].NetworkID, host(subnetID, n)}
	port := c.ports[where]
	edit(&port)
	c.ports[where] = port
}

func (c *cloud) link(n int, link Link) { c.editPort("a", n, func(p *Port) { p.Link = link }) }

func (r *rig) backends() string { return r.row().VIPs["10.0.1.100:80"] }

// listedFor returns what the auxiliary rows of one purpose list.
func (r *rig) listedFor(purpose string) string {
	var backends []string
	for _, row := range r.state.Auxiliary {
		for _, listed := range row.VIPs {
			if row.purpose() == purpose {
				backends = append(backends, splitList(listed)...)
			}
		}
	}
	return strings.Join(sorted(backends), ",")
}

// settle renders the facts, and checks that no daemon would then write again.
func (r *rig) settle(t *testing.T) {
	t.Helper()
	r.wake()
	require.Empty(t, r.wake().Describe())
	follower := r.world()
	follower.Judge = false
	require.Empty(t, Diff(r.state, Render(r.state, r.stored(), r.stored().Intent, follower)).Describe())
}

func pair() messages.LoadBalancer { return monitored(member("m1", "a", 11), member("m2", "a", 12)) }

func TestWhoStaysInVIPs(t *testing.T) {
	udp := func(lb *messages.LoadBalancer) {
		lb.Listeners[0].Protocol, lb.Pools[0].Protocol = messages.UDP, messages.UDP
	}
	sticky := func(lb *messages.LoadBalancer) { lb.Pools[0].Persistence = 360 }
	tcp := func(*messages.LoadBalancer) {}
	for name, c := range map[string]struct {
		kind         func(*messages.LoadBalancer)
		one, other   reason
		stay, probed string
	}{
		"OVN skips a failed probe":        {tcp, reasonProbeFailed, reasonPassing, both, ""},
		"a sticky client would stay":      {sticky, reasonProbeFailed, reasonPassing, second, first},
		"a UDP flow would stay":           {udp, reasonProbeFailed, reasonPassing, second, first},
		"there is nobody to move to":      {udp, reasonProbeFailed, reasonProbeFailed, both, ""},
		"a port is down":                  {tcp, reasonPortDown, reasonPassing, second, first},
		"every port is down":              {tcp, reasonPortDown, reasonPortDown, "", both},
		"a host is silent":                {tcp, reasonHostSilent, reasonPassing, second, first},
		"every host is silent":            {tcp, reasonHostSilent, reasonHostSilent, both, ""},
		"only a silent host may be alive": {sticky, reasonHostSilent, reasonProbeFailed, first, second},
	} {
		t.Run(name, func(t *testing.T) {
			lb := pair()
			c.kind(&lb)
			r := create(lb, plain)
			for i, why := range []reason{c.one, c.other} {
				endpoint := lb.Pools[0].Members[i].Endpoint().String()
				r.probes[endpoint] = map[bool]Probe{true: failing, false: passing}[why == reasonProbeFailed]
				switch why {
				case reasonPortDown:
					r.link(11+i, LinkDown)
				case reasonHostSilent:
					r.hosts[[]string{"vm-a-11", "vm-a-12"}[i]] = Host{"far", HostSilent}
				}
			}
			r.settle(t)
			assert.Equal(t, c.stay, r.backends())
			assert.Equal(t, c.probed, r.listedFor(purposeProbe))
			assert.Equal(t, messages.Down, r.status(messages.KindMember, "m1"))

			// A daemon that does not judge keeps the verdicts, whatever its own witnesses say.
			follower := World{Facts: newCloud()}
			assert.Empty(t, Diff(r.state, Render(r.state, r.stored(), r.stored().Intent, follower)).Describe())

			r.rollingBack = true
			r.settle(t)
			assert.Equal(t, both, r.backends())
			assert.Empty(t, r.state.Auxiliary)
		})
	}
}

func TestOnlyUDPRowsFlushConnections(t *testing.T) {
	lb := pair()
	lb.Listeners[0].Protocol, lb.Pools[0].Protocol = messages.UDP, messages.UDP
	r := create(lb, plain)
	assert.Equal(t, "true", r.row().Options[optionFlush])
	r.converge(Intent{LoadBalancer: pair()}) // which reuses the row
	assert.Empty(t, r.row().Options)
}

func runningPair() *rig {
	r := &rig{cloud: newCloud()}
	r.link(11, LinkUp)
	r.link(12, LinkUp)
	return r
}

func TestAMonitorIsEnforcedOnlyAfterItsTrial(t *testing.T) {
	r := runningPair()
	r.ports[site{"A", host("a", 2)}] = Port{ID: "source", NetworkID: "A", Local: true}
	r.apply(creation(pair()))
	const primer = "10.0.1.2:1"
	for _, step := range []struct {
		endpoint string
		probe    Probe
		tried    string
	}{
		{primer, Probe{}, primer},
		{primer, Probe{Exists: true, Age: arpDelay / 2}, primer},
		{primer, Probe{Exists: true, Age: arpDelay}, both},
		{first, bornOffline, both},
		{second, bornOffline, both},
		{first, passing, both},
	} {
		r.probes[step.endpoint] = step.probe
		r.settle(t)
		assert.Equal(t, step.tried, r.listedFor(purposeTrial))
		assert.Empty(t, r.row().Checks)
		assert.Equal(t, both, r.backends())
		assert.Equal(t, messages.Online, r.status(messages.KindPool, "p"))
	}
	r.probes[second] = failing
	r.settle(t)
	assert.Len(t, r.row().Checks, 1)
	assert.Empty(t, r.state.Auxiliary)
	assert.Equal(t, messages.Down, r.status(messages.KindMember, "m2"))
}

func TestWhichNewMembersBeginATrial(t *testing.T) {
	old := pair().Pools[0].Members
	for name, c := range map[string]struct {
		members []messages.Member
		trial   bool
	}{
		"one beside the others":             {append(old[:2:2], member("m3", "a", 13)), false},
		"one in place of the others":        {[]messages.Member{member("m3", "a", 13)}, true},
		"the first on a localport's subnet": {append(old[:2:2], member("m3", "b", 13)), true},
	} {
		r := runningPair()
		r.probes[first], r.probes[second] = passing, passing
		for _, id := range []string{"a", "b"} {
			r.ports[site{subnets[id].NetworkID, host(id, 2)}] = Port{ID: "source-" + id, Local: true}
			r.editPort(id, 13, func(p *Port) { p.Link = LinkUp })
		}
		r.apply(creation(pair()))
		require.NotEmpty(t, r.row().Checks)
		lb := pair()
		lb.Pools[0].Members = c.members
		r.converge(Intent{LoadBalancer: lb})
		r.settle(t)
		assert.Equal(t, c.trial, len(r.row().Checks) == 0, name)
	}
}

func TestAMemberThatCannotBeProbedIsNotLeftToOVNOnceRowsStartOffline(t *testing.T) {
	r := create(pair(), plain)
	r.editPort("a", 11, func(p *Port) { p.Unprobeable = true })
	r.probes[first], r.probes[second] = failing, failing
	r.settle(t)
	assert.Empty(t, r.row().Checks)
	assert.Equal(t, first, r.backends())
	assert.Equal(t, both, r.listedFor(purposeProbe))
}

func TestIdleMembersAreProbedAndKeepTheirConnections(t *testing.T) {
	lb := monitored(member("m1", "a", 11), member("spare", "a", 12), member("drained", "a", 13), member("off", "a", 14))
	members := lb.Pools[0].Members
	members[1].Backup, members[2].Weight, members[3].Disabled = true, 0, true
	lb.Listeners = append(lb.Listeners, messages.Listener{ID: "top", Protocol: messages.TCP, Port: 65535})
	r := create(lb, messages.Features{Weights: true, BackupMembers: true})
	assert.Equal(t, second+",10.0.1.13:8080", r.listedFor(purposeProbe))
	drain := r.state.Auxiliary[1]
	assert.Equal(t, map[string]string{"10.0.1.100:65534": second + ",10.0.1.13:8080,10.0.1.14:8080"}, drain.VIPs)
	assert.Equal(t, r.row().Routers, drain.Routers)
	assert.Empty(t, drain.Mappings, "with a mapping, the key would let new connections in")
}

func TestProbeRowDoesNotDependOnTheOrderOfPools(t *testing.T) {
	lb := monitored(member("m1", "a", 11), member("spare", "a", 12))
	lb.Pools[0].Members[1].Backup = true
	other := lb.Pools[0]
	other.ID, other.Members = "other", []messages.Member{member("m3", "a", 13), member("spare2", "a", 14)}
	other.Members[1].Backup = true
	lb.Listeners = append(lb.Listeners, messages.Listener{ID: "l2", Protocol: messages.TCP, Port: 81, PoolID: other.ID})
	lb.Pools = append(lb.Pools, other)
	r := create(lb, messages.Features{BackupMembers: true})
	before := r.state.Auxiliary[0].VIPs
	require.Len(t, before, 2)

	for range 2 {
		slices.Reverse(lb.Pools)
		r.converge(Intent{LoadBalancer: lb})

		assert.Equal(t, before, r.state.Auxiliary[0].VIPs)
	}
}

func TestAuxiliaryRowsAreNoLoadBalancersAndUnknownOnesAreKept(t *testing.T) {
	name := AuxiliaryName("lb", "probe-tcp")
	assert.False(t, messages.ValidID(name), "the first release manages any row with a valid name and a VIP")
	r := create(pair(), plain)
	r.state.Auxiliary = []Row{{UUID: "later", Role: "proxy-tcp"}, {UUID: "stale", Role: "probe-tcp"}}
	r.settle(t)
	assert.Equal(t, []Row{{UUID: "later", Role: "proxy-tcp"}}, r.state.Auxiliary)
	assert.True(t, Diff(r.state, Goal{}).Auxiliary[0].Delete)
}

func TestAMonitorOnSCTPShowsNothingOnline(t *testing.T) {
	lb := pair()
	lb.Listeners[0].Protocol, lb.Pools[0].Protocol = messages.SCTP, messages.SCTP
	r := create(lb, plain)
	assert.Equal(t, messages.NoMonitor, r.status(messages.KindMember, "m1"))
	assert.Equal(t, messages.Down, r.status(messages.KindMonitor, "hm"))
}

func TestForeignRowsFollowPortsOnlyAfterTheFirstLook(t *testing.T) {
	r := create(pair(), plain)
	r.state = edited(r.state, map[string]string{keyRecord: "", keyStamp: ""})
	var topology *Topology
	follow := func() Plan {
		var goal Goal
		goal, topology = Follow(r.state, r.stored(), topology, r.world())
		return r.store(goal)
	}
	r.link(11, LinkDown)
	assert.True(t, follow().Empty())
	assert.True(t, follow().Empty())
	for link, status := range map[Link]messages.Operating{LinkDown: messages.Down, LinkUp: messages.Online} {
		r.link(12, LinkDown)
		follow()
		r.link(12, link)
		follow()
		assert.Equal(t, status, r.status(messages.KindMember, "m2"))
		assert.Equal(t, both, r.backends())
		r.link(12, LinkUp)
		follow()
	}
}

func TestOnlyItsOwnRouterCarriesAFloatingIP(t *testing.T) {
	r := &rig{cloud: newCloud()}
	r.routerPorts = append(r.routerPorts, RouterPort{
		Router: "neutron-S", NetworkID: "P", Prefixes: []netip.Prefix{cidr("203.0.113.0/24")}, Gateway: true,
	})
	lb := web(member("m1", "a", 11), member("m2", "c", 11))
	r.apply(creation(lb))
	assert.Equal(t, []string{"neutron-R", "neutron-S"}, r.row().Routers)

	r.float("203.0.113.50")
	r.settle(t)
	assert.Equal(t, []string{"neutron-R"}, r.row().Routers)
	assert.Contains(t, r.row().Switches, "neutron-C")
	assert.Empty(t, r.state.Auxiliary)

	// The other router must still answer for a VIP of its own.
	r.ports[site{"C", host("c", 100)}] = Port{ID: "vip2", NetworkID: "C"}
	lb.VIPs = append(lb.VIPs, messages.VIP{Address: host("c", 100), PortID: "vip2", SubnetID: "c"})
	r.converge(Intent{LoadBalancer: lb})
	r.settle(t)
	require.Len(t, r.state.Auxiliary, 1)
	assert.Equal(t, []string{"neutron-S"}, r.state.Auxiliary[0].Routers)
	assert.Contains(t, r.state.Auxiliary[0].VIPs, "10.0.3.100:80")
	assert.NotContains(t, r.state.Auxiliary[0].VIPs, "203.0.113.50:80")
}
