package lb_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

func TestPoolsThatDisagreeGetTheStickierSetting(t *testing.T) {
	lb := Web()
	lb.Pools[0].Persistence = 600
	lb.Pools = append(lb.Pools, messages.Pool{ID: "q", Protocol: messages.TCP, Algorithm: messages.SourceIP, Persistence: 100})
	r := Create(lb)
	assert.Equal(t, []string{"ip_dst", "ip_src"}, r.Row().SelectionFields)
	assert.Equal(t, map[string]string{"affinity_timeout": "600"}, r.Row().Options)
}

func TestMembersKeepTheirOrderAndNewOnesGoLast(t *testing.T) {
	r := Create(Web(Member("z", "a", 13), Member("y", "a", 11)))
	r.Apply(Batch(Member("a", "a", 12), Member("y", "a", 11), Member("z", "a", 13)))
	assert.Equal(t, "10.0.1.13:8080,10.0.1.11:8080,10.0.1.12:8080", r.Row().VIPs["10.0.1.100:80"])
}

func TestABatchKeepsTheSubnetThatItLeavesOut(t *testing.T) {
	m := Member("m", "b", 11)
	r := Create(Web(m))
	m.SubnetID = ""
	assert.Empty(t, r.Apply(Batch(m)).Describe())
}

func TestTheRouterOfARemovedMemberIsDetached(t *testing.T) {
	far := Member("far", "c", 11)
	r := Create(Web(far))
	require.Equal(t, []string{"neutron-R", "neutron-S"}, r.Row().Routers)
	r.Apply(MemberRequest(messages.Delete, "p", far))
	assert.Equal(t, []string{"neutron-R"}, r.Row().Routers)
	assert.Equal(t, []string{"neutron-A", "neutron-B"}, r.Row().Switches)
}

func TestAMappingOutlivesItsProbePort(t *testing.T) {
	r := Create(Monitored(Member("m", "a", 11)))
	delete(r.Sources, "a")
	assert.Empty(t, r.Wake().Describe())
	assert.Equal(t, []string{"a"}, lb.MissingProbePorts(r.Stored().Intent, r.World()))
}

func TestAMemberWithADisabledPortIsInError(t *testing.T) {
	r := Create(Monitored(Member("m1", "a", 11), Member("m2", "a", 12)))
	r.Ports[locate.Site{NetworkID: "A", Address: Address("a", 11)}] = observed.Port{ID: "vm-a-11", NetworkID: "A", Disabled: true}
	r.Wake()
	assert.Equal(t, messages.Down, r.Status(messages.KindMember, "m1"))
	assert.Equal(t, messages.Degraded, r.Status(messages.KindLoadBalancer, "lb"))
}

func TestOnlyAJudgeChangesAVerdict(t *testing.T) {
	r := Create(Monitored(Member("m", "a", 11)))
	r.Probes["10.0.1.11:8080"] = observed.Probe{Status: messages.Down}
	bystander := observed.World{Facts: r.Cloud}
	assert.Empty(t, lb.Diff(r.State, lb.Render(r.State, r.Stored(), r.Stored().Intent, bystander)).Describe())
	r.Wake()
	assert.Equal(t, messages.Down, r.Status(messages.KindMember, "m"))
}

func TestKeysAndOptionsOfOthersSurvive(t *testing.T) {
	r := Create(Web())
	r.State = Edited(r.State, map[string]string{"audit": "yes"})
	r.State.Rows[0].Options = map[string]string{"reject": "true"}
	require.Equal(t, stored.Stamped, r.Stored().Origin)
	r.Apply(MemberRequest(messages.Create, "p", Member("m", "a", 11)))
	assert.Equal(t, "yes", r.Row().ExternalIDs["audit"])
	assert.Equal(t, map[string]string{"reject": "true"}, r.Row().Options)
}

func TestAMonitorWithoutItsProbePortIsWithdrawn(t *testing.T) {
	before, after := intent.Intent{LoadBalancer: Web(Member("m", "a", 11))}, intent.Intent{LoadBalancer: Monitored(Member("m", "a", 11))}
	kept, failed := intent.Withdraw(before, after, []string{"a"})
	assert.Nil(t, kept.Pools[0].Monitor)
	assert.Equal(t, []messages.Object{{Kind: messages.KindMonitor, ID: "hm"}}, failed)
	_, failed = intent.Withdraw(after, after, []string{"a"})
	assert.Empty(t, failed, "a working monitor does not fail for a new member's subnet")
}

func TestWeightsBecomeAFewRepeats(t *testing.T) {
	for _, c := range []struct{ weights, repeats []int }{
		{[]int{3, 1}, []int{3, 1}},
		{[]int{100, 100}, []int{1, 1}},
		{[]int{150, 50, 0}, []int{3, 1, 0}},
		{[]int{256, 1}, []int{20, 1}},
		{[]int{255, 128}, []int{2, 1}},
	} {
		var members []messages.Member
		for i, weight := range c.weights {
			members = append(members, Member(strings.Repeat("m", i+1), "a", 11+i))
			members[i].Weight = weight
		}
		r := Create(Web(members...))
		for i, m := range members {
			assert.Equal(t, c.repeats[i], strings.Count(r.Row().VIPs["10.0.1.100:80"], m.Endpoint().String()), c.weights)
		}
	}
}

func TestABackupServesOnlyWhileEveryPrimaryIsOut(t *testing.T) {
	off, spare := Member("off", "a", 12), Member("spare", "a", 13)
	off.Disabled, spare.Backup = true, true
	r := Create(Monitored(spare, Member("m", "a", 11), off))
	for _, step := range []struct {
		status   messages.Operating
		backends string
	}{{"", "10.0.1.11:8080"}, {messages.Down, "10.0.1.11:8080,10.0.1.13:8080"}, {messages.Online, "10.0.1.11:8080"}} {
		r.Probes["10.0.1.11:8080"] = observed.Probe{Status: step.status}
		r.Wake()
		assert.Equal(t, step.backends, r.Row().VIPs["10.0.1.100:80"])
	}
}

func TestFiltersComeWithWhateverExposesAListener(t *testing.T) {
	r := Create(Filtered())
	r.Float("203.0.113.50")
	plan := r.Wake()
	require.Contains(t, plan.Rows[0].New.VIPs, "203.0.113.50:80")
	require.Len(t, plan.AddFilters, 3)

	const v4 = "ip4.dst == {10.0.1.100, 203.0.113.50} && tcp.dst == {0, 80} && ip4.src == {0.0.0.0/2, 128.0.0.0/1}"
	const v6 = "ip6.dst == {fd00:1::64} && tcp.dst == {0, 80}"
	var rules []string
	for _, filter := range r.State.Filters {
		rules = append(rules, filter.String())
	}
	assert.ElementsMatch(t, []string{
		"filter on neutron-A: drop from-lport " + v4, "filter on neutron-A: drop from-lport " + v6,
		"filter on neutron-B: drop from-lport " + v4, "filter on neutron-B: drop from-lport " + v6,
		`filter on neutron-P: drop to-lport outport == {"R-gateway"} && ` + v4,
		`filter on neutron-P: drop to-lport outport == {"R-gateway"} && ` + v6,
	}, rules)
}

func TestAListenerThatCannotBeFilteredIsClosed(t *testing.T) {
	r := Create(Filtered())
	require.True(t, lb.Filterable(r.State, r.Cloud))
	r.Routing = append(r.Routing, observed.RouterPort{Router: "neutron-R", Prefixes: []netip.Prefix{CIDR("169.254.0.0/30")}})
	assert.False(t, lb.Filterable(r.State, r.Cloud))
	r.Wake()
	assert.Empty(t, r.Row().VIPs)
	assert.Equal(t, messages.Down, r.Status(messages.KindListener, "l"))
	assert.Equal(t, r.Tree, r.Stored().Tree())
}

// A transaction is guarded on external_ids alone.
func TestANewAttachmentOrFilterShowsInExternalIDs(t *testing.T) {
	balancer := Web(Member("m", "a", 11))
	balancer.Listeners[0].AllowedCIDRs = []netip.Prefix{CIDR("192.0.2.0/24")}
	r := Create(balancer)
	for _, port := range []observed.RouterPort{Interface("R", "c"), {Router: "neutron-R", PortID: "second-gateway", NetworkID: "P", Gateway: true}} {
		r.Routing = append(r.Routing, port)
		plan := r.Wake()
		require.NotEmpty(t, plan.AddFilters)
		require.Len(t, plan.Rows, 1)
		assert.Contains(t, plan.Rows[0].Columns, lb.ColumnExternalIDs)
	}
}

func TestSourceIPHashesIPv6AddressesWhereOVNCan(t *testing.T) {
	four, dual := Web(Member("m", "a", 11)), Web(Member("m", "a6", 11))
	dual.VIPs = append(dual.VIPs, messages.VIP{Address: Address("a6", 100), SubnetID: "a6"})
	fields := func(lb messages.LoadBalancer, hashesIPv6 bool) []string {
		lb.Pools[0].Algorithm = messages.SourceIP
		r := &Rig{Cloud: NewCloud()}
		r.IPv6Hashed = hashesIPv6
		r.Apply(Creation(lb))
		return r.Row().SelectionFields
	}

	assert.Equal(t, []string{"ip_dst", "ip_src", "ipv6_dst", "ipv6_src"}, fields(dual, true))
	assert.Equal(t, []string{"ip_dst", "ip_src"}, fields(dual, false))
	assert.Equal(t, []string{"ip_dst", "ip_src"}, fields(four, true))
}
