package lb_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

const (
	first, second = "10.0.1.11:8080", "10.0.1.12:8080"
	both          = first + "," + second
)

var (
	passing = observed.Probe{Status: messages.Online, Exists: true, Passed: true}
	failing = observed.Probe{Status: messages.Down, Exists: true, Age: time.Hour}
	// bornOffline is a row of OVN after 26.03, before its first probe.
	bornOffline = observed.Probe{Status: messages.Down, Exists: true}
)

func backends(r *Rig) string { return r.Row().VIPs["10.0.1.100:80"] }

// listedFor returns what the auxiliary rows of one purpose list.
func listedFor(r *Rig, purpose string) string {
	var backends []string
	for _, row := range r.State.Auxiliary {
		for _, listed := range row.VIPs {
			if row.Purpose() == purpose {
				backends = append(backends, stored.SplitList(listed)...)
			}
		}
	}
	return strings.Join(sets.Sorted(backends), ",")
}

// requireStable renders the facts, and checks that no daemon would then write again.
func requireStable(t *testing.T, r *Rig) {
	t.Helper()
	r.Wake()
	require.Empty(t, r.Wake().Describe())
	follower := r.World()
	follower.Judge = false
	require.Empty(t, lb.Diff(r.State, lb.Render(r.State, r.Stored(), r.Stored().Intent, follower)).Describe())
}

func pair() messages.LoadBalancer { return Monitored(Member("m1", "a", 11), Member("m2", "a", 12)) }

func TestWhoStaysInVIPs(t *testing.T) {
	udp := func(lb *messages.LoadBalancer) {
		lb.Listeners[0].Protocol, lb.Pools[0].Protocol = messages.UDP, messages.UDP
	}
	sticky := func(lb *messages.LoadBalancer) { lb.Pools[0].Persistence = 360 }
	tcp := func(*messages.LoadBalancer) {}
	for name, c := range map[string]struct {
		kind         func(*messages.LoadBalancer)
		one, other   health.Reason
		stay, probed string
	}{
		"OVN skips a failed probe":        {tcp, health.ReasonProbeFailed, health.ReasonPassing, both, ""},
		"a sticky client would stay":      {sticky, health.ReasonProbeFailed, health.ReasonPassing, second, first},
		"a UDP flow would stay":           {udp, health.ReasonProbeFailed, health.ReasonPassing, second, first},
		"there is nobody to move to":      {udp, health.ReasonProbeFailed, health.ReasonProbeFailed, both, ""},
		"a port is down":                  {tcp, health.ReasonPortDown, health.ReasonPassing, second, first},
		"every port is down":              {tcp, health.ReasonPortDown, health.ReasonPortDown, "", both},
		"a host is silent":                {tcp, health.ReasonHostSilent, health.ReasonPassing, second, first},
		"every host is silent":            {tcp, health.ReasonHostSilent, health.ReasonHostSilent, both, ""},
		"only a silent host may be alive": {sticky, health.ReasonHostSilent, health.ReasonProbeFailed, first, second},
	} {
		t.Run(name, func(t *testing.T) {
			balancer := pair()
			c.kind(&balancer)
			r := Create(balancer)
			for i, why := range []health.Reason{c.one, c.other} {
				endpoint := balancer.Pools[0].Members[i].Endpoint().String()
				r.Probes[endpoint] = map[bool]observed.Probe{true: failing, false: passing}[why == health.ReasonProbeFailed]
				switch why {
				case health.ReasonPortDown:
					r.SetLink(11+i, observed.LinkDown)
				case health.ReasonHostSilent:
					r.Hosts[[]string{"vm-a-11", "vm-a-12"}[i]] = observed.Host{Name: "far", State: observed.HostSilent}
				}
			}
			requireStable(t, r)
			assert.Equal(t, c.stay, backends(r))
			assert.Equal(t, c.probed, listedFor(r, stored.PurposeProbe))
			assert.Equal(t, messages.Down, r.Status(messages.KindMember, "m1"))

			// A daemon that does not judge keeps the verdicts, whatever its own witnesses say.
			follower := observed.World{Facts: NewCloud()}
			assert.Empty(t, lb.Diff(r.State, lb.Render(r.State, r.Stored(), r.Stored().Intent, follower)).Describe())

			r.Rollback = true
			requireStable(t, r)
			assert.Equal(t, both, backends(r))
			assert.Empty(t, r.State.Auxiliary)
		})
	}
}

func TestOnlyUDPRowsFlushConnections(t *testing.T) {
	lb := pair()
	lb.Listeners[0].Protocol, lb.Pools[0].Protocol = messages.UDP, messages.UDP
	r := Create(lb)
	assert.Equal(t, "true", r.Row().Options["ct_flush"])
	r.Converge(intent.Intent{LoadBalancer: pair()}) // which reuses the row
	assert.Empty(t, r.Row().Options)
}

func runningPair() *Rig {
	r := &Rig{Cloud: NewCloud()}
	r.SetLink(11, observed.LinkUp)
	r.SetLink(12, observed.LinkUp)
	return r
}

func TestMembersAreProbedOnceTheirHostHasThePrimersFlows(t *testing.T) {
	const primer = "10.0.1.2:1"
	for name, c := range map[string]struct {
		age   time.Duration
		host  observed.Host
		tried string
	}{
		"confirmed at once":      {0, observed.Host{Confirmed: 7}, both},
		"an earlier rise":        {0, observed.Host{Confirmed: 6}, primer},
		"a slow host":            {2 * lb.ARPDelay, observed.Host{Confirmed: 6, State: observed.HostLate}, primer},
		"a host that stays late": {time.Minute, observed.Host{Confirmed: 6, State: observed.HostLate}, both},
	} {
		r := runningPair()
		r.Ports[locate.Site{NetworkID: "A", Address: Address("a", 2)}] = observed.Port{ID: "source", NetworkID: "A", Local: true}
		r.Hosts["vm-a-11"], r.Hosts["vm-a-12"] = c.host, c.host
		r.Probes[primer] = observed.Probe{Exists: true, Age: c.age, Rise: 7}
		r.Apply(Creation(pair()))
		assert.Equal(t, c.tried, listedFor(r, stored.PurposeTrial), name)
	}
}

func TestAMonitorIsEnforcedOnlyAfterItsTrial(t *testing.T) {
	r := runningPair()
	r.Ports[locate.Site{NetworkID: "A", Address: Address("a", 2)}] = observed.Port{ID: "source", NetworkID: "A", Local: true}
	r.Apply(Creation(pair()))
	const primer = "10.0.1.2:1"
	for _, step := range []struct {
		endpoint string
		probe    observed.Probe
		tried    string
	}{
		{primer, observed.Probe{}, primer},
		{primer, observed.Probe{Exists: true, Age: lb.ARPDelay / 2}, primer},
		{primer, observed.Probe{Exists: true, Age: lb.ARPDelay}, both},
		{first, bornOffline, both},
		{second, bornOffline, both},
		{first, passing, both},
	} {
		r.Probes[step.endpoint] = step.probe
		requireStable(t, r)
		assert.Equal(t, step.tried, listedFor(r, stored.PurposeTrial))
		assert.Empty(t, r.Row().Checks)
		assert.Equal(t, both, backends(r))
		assert.Equal(t, messages.Online, r.Status(messages.KindPool, "p"))
	}
	r.Probes[second] = failing
	requireStable(t, r)
	assert.Len(t, r.Row().Checks, 1)
	assert.Empty(t, r.State.Auxiliary)
	assert.Equal(t, messages.Down, r.Status(messages.KindMember, "m2"))
}

func TestWhichNewMembersBeginATrial(t *testing.T) {
	old := pair().Pools[0].Members
	for name, c := range map[string]struct {
		members []messages.Member
		trial   bool
	}{
		"one beside the others":             {append(old[:2:2], Member("m3", "a", 13)), false},
		"one in place of the others":        {[]messages.Member{Member("m3", "a", 13)}, true},
		"the first on a localport's subnet": {append(old[:2:2], Member("m3", "b", 13)), true},
	} {
		r := runningPair()
		r.Probes[first], r.Probes[second] = passing, passing
		for _, id := range []string{"a", "b"} {
			r.Ports[locate.Site{NetworkID: Subnets[id].NetworkID, Address: Address(id, 2)}] = observed.Port{ID: "source-" + id, Local: true}
			r.EditPort(id, 13, func(p *observed.Port) { p.Link = observed.LinkUp })
		}
		r.Apply(Creation(pair()))
		require.NotEmpty(t, r.Row().Checks)
		lb := pair()
		lb.Pools[0].Members = c.members
		r.Converge(intent.Intent{LoadBalancer: lb})
		requireStable(t, r)
		assert.Equal(t, c.trial, len(r.Row().Checks) == 0, name)
	}
}

func TestAMemberThatCannotBeProbedIsNotLeftToOVNOnceRowsStartOffline(t *testing.T) {
	r := Create(pair())
	r.EditPort("a", 11, func(p *observed.Port) { p.Unprobeable = true })
	r.Probes[first], r.Probes[second] = failing, failing
	requireStable(t, r)
	assert.Empty(t, r.Row().Checks)
	assert.Equal(t, first, backends(r))
	assert.Equal(t, both, listedFor(r, stored.PurposeProbe))
}

func TestIdleMembersAreProbedAndKeepTheirConnections(t *testing.T) {
	lb := Monitored(Member("m1", "a", 11), Member("spare", "a", 12), Member("drained", "a", 13), Member("off", "a", 14))
	members := lb.Pools[0].Members
	members[1].Backup, members[2].Weight, members[3].Disabled = true, 0, true
	lb.Listeners = append(lb.Listeners, messages.Listener{ID: "top", Protocol: messages.TCP, Port: 65535})
	r := Create(lb)
	assert.Equal(t, second+",10.0.1.13:8080", listedFor(r, stored.PurposeProbe))
	drain := r.State.Auxiliary[1]
	assert.Equal(t, map[string]string{"10.0.1.100:65534": second + ",10.0.1.13:8080,10.0.1.14:8080"}, drain.VIPs)
	assert.Equal(t, r.Row().Routers, drain.Routers)
	assert.Empty(t, drain.Mappings, "with a mapping, the key would let new connections in")
}

func TestProbeRowDoesNotDependOnTheOrderOfPools(t *testing.T) {
	lb := Monitored(Member("m1", "a", 11), Member("spare", "a", 12))
	lb.Pools[0].Members[1].Backup = true
	other := lb.Pools[0]
	other.ID, other.Members = "other", []messages.Member{Member("m3", "a", 13), Member("spare2", "a", 14)}
	other.Members[1].Backup = true
	lb.Listeners = append(lb.Listeners, messages.Listener{ID: "l2", Protocol: messages.TCP, Port: 81, PoolID: other.ID})
	lb.Pools = append(lb.Pools, other)
	r := Create(lb)
	before := r.State.Auxiliary[0].VIPs
	require.Len(t, before, 2)

	for range 2 {
		slices.Reverse(lb.Pools)
		r.Converge(intent.Intent{LoadBalancer: lb})

		assert.Equal(t, before, r.State.Auxiliary[0].VIPs)
	}
}

func TestAuxiliaryRowsAreNoLoadBalancersAndUnknownOnesAreKept(t *testing.T) {
	name := stored.AuxiliaryName("lb", "probe-tcp")
	assert.False(t, stored.Manages(name, map[string]string{stored.KeyVIP: "10.0.1.100"}))
	r := Create(pair())
	r.State.Auxiliary = []stored.Row{{UUID: "later", Role: "proxy-tcp"}, {UUID: "stale", Role: "probe-tcp"}}
	requireStable(t, r)
	assert.Equal(t, []stored.Row{{UUID: "later", Role: "proxy-tcp"}}, r.State.Auxiliary)
	assert.True(t, lb.Diff(r.State, lb.Goal{}).Auxiliary[0].Delete)
}

func TestAMonitorOnSCTPShowsNothingOnline(t *testing.T) {
	lb := pair()
	lb.Listeners[0].Protocol, lb.Pools[0].Protocol = messages.SCTP, messages.SCTP
	r := Create(lb)
	assert.Equal(t, messages.NoMonitor, r.Status(messages.KindMember, "m1"))
	assert.Equal(t, messages.Down, r.Status(messages.KindMonitor, "hm"))
}

func TestForeignRowsFollowPortsOnlyAfterTheFirstLook(t *testing.T) {
	r := Create(pair())
	r.State = Edited(r.State, map[string]string{"ovnlb:record": "", stored.KeyStamp: ""})
	var topology *lb.Topology
	follow := func() lb.Plan {
		var goal lb.Goal
		goal, topology = lb.Follow(r.State, r.Stored(), topology, r.World())
		return r.Store(goal)
	}
	r.SetLink(11, observed.LinkDown)
	assert.True(t, follow().Empty())
	assert.True(t, follow().Empty())
	for link, status := range map[observed.Link]messages.Operating{observed.LinkDown: messages.Down, observed.LinkUp: messages.Online} {
		r.SetLink(12, observed.LinkDown)
		follow()
		r.SetLink(12, link)
		follow()
		assert.Equal(t, status, r.Status(messages.KindMember, "m2"))
		assert.Equal(t, both, backends(r))
		r.SetLink(12, observed.LinkUp)
		follow()
	}
}

func TestOnlyItsOwnRouterCarriesAFloatingIP(t *testing.T) {
	r := &Rig{Cloud: NewCloud()}
	r.Routing = append(r.Routing, observed.RouterPort{
		Router: "neutron-S", NetworkID: "P", Prefixes: []netip.Prefix{CIDR("203.0.113.0/24")}, Gateway: true,
	})
	lb := Web(Member("m1", "a", 11), Member("m2", "c", 11))
	r.Apply(Creation(lb))
	assert.Equal(t, []string{"neutron-R", "neutron-S"}, r.Row().Routers)

	r.Float("203.0.113.50")
	requireStable(t, r)
	assert.Equal(t, []string{"neutron-R"}, r.Row().Routers)
	assert.Contains(t, r.Row().Switches, "neutron-C")
	assert.Empty(t, r.State.Auxiliary)

	// The other router must still answer for a VIP of its own.
	r.Ports[locate.Site{NetworkID: "C", Address: Address("c", 100)}] = observed.Port{ID: "vip2", NetworkID: "C"}
	lb.VIPs = append(lb.VIPs, messages.VIP{Address: Address("c", 100), PortID: "vip2", SubnetID: "c"})
	r.Converge(intent.Intent{LoadBalancer: lb})
	requireStable(t, r)
	require.Len(t, r.State.Auxiliary, 1)
	assert.Equal(t, []string{"neutron-S"}, r.State.Auxiliary[0].Routers)
	assert.Contains(t, r.State.Auxiliary[0].VIPs, "10.0.3.100:80")
	assert.NotContains(t, r.State.Auxiliary[0].VIPs, "203.0.113.50:80")
}
