package lb

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

var plain messages.Features

func TestPoolsThatDisagreeGetTheStickierSetting(t *testing.T) {
	lb := web()
	lb.Pools[0].Persistence = 600
	lb.Pools = append(lb.Pools, messages.Pool{ID: "q", Protocol: messages.TCP, Algorithm: messages.SourceIP, Persistence: 100})
	r := create(lb, plain)
	assert.Equal(t, []string{"ip_dst", "ip_src"}, r.row().SelectionFields)
	assert.Equal(t, map[string]string{"affinity_timeout": "600"}, r.row().Options)
}

func TestMembersKeepTheirOrderAndNewOnesGoLast(t *testing.T) {
	r := create(web(member("z", "a", 13), member("y", "a", 11)), plain)
	r.apply(batch(member("a", "a", 12), member("y", "a", 11), member("z", "a", 13)))
	assert.Equal(t, "10.0.1.13:8080,10.0.1.11:8080,10.0.1.12:8080", r.row().VIPs["10.0.1.100:80"])
}

func TestABatchKeepsTheSubnetThatItLeavesOut(t *testing.T) {
	m := member("m", "b", 11)
	r := create(web(m), plain)
	m.SubnetID = ""
	assert.Empty(t, r.apply(batch(m)).Describe())
}

func TestTheRouterOfARemovedMemberIsDetached(t *testing.T) {
	far := member("far", "c", 11)
	r := create(web(far), plain)
	require.Equal(t, []string{"neutron-R", "neutron-S"}, r.row().Routers)
	r.apply(memberRequest(messages.Delete, "p", far))
	assert.Equal(t, []string{"neutron-R"}, r.row().Routers)
	assert.Equal(t, []string{"neutron-A", "neutron-B"}, r.row().Switches)
}

func TestAMappingOutlivesItsProbePort(t *testing.T) {
	r := create(monitored(member("m", "a", 11)), plain)
	delete(r.sources, "a")
	assert.Empty(t, r.wake().Describe())
	assert.Equal(t, []string{"a"}, MissingProbePorts(r.stored().Intent, r.world()))
}

func TestAMemberWithADisabledPortIsInError(t *testing.T) {
	r := create(monitored(member("m1", "a", 11), member("m2", "a", 12)), plain)
	r.ports[site{"A", host("a", 11)}] = Port{ID: "vm-a-11", NetworkID: "A", Disabled: true}
	r.wake()
	assert.Equal(t, messages.Down, r.status(messages.KindMember, "m1"))
	assert.Equal(t, messages.Degraded, r.status(messages.KindLoadBalancer, "lb"))
}

func TestOnlyAJudgeChangesAVerdict(t *testing.T) {
	r := create(monitored(member("m", "a", 11)), plain)
	r.probes["10.0.1.11:8080"] = Probe{Verdict: messages.Down}
	bystander := World{Facts: r.cloud}
	assert.Empty(t, Diff(r.state, Render(r.state, r.stored(), r.stored().Intent, bystander)).Describe())
	r.wake()
	assert.Equal(t, messages.Down, r.status(messages.KindMember, "m"))
}

func TestKeysAndOptionsOfOthersSurvive(t *testing.T) {
	r := create(web(), plain)
	r.state = edited(r.state, map[string]string{"audit": "yes"})
	r.state.Rows[0].Options = map[string]string{"reject": "true"}
	require.Equal(t, Stamped, r.stored().Origin)
	r.apply(memberRequest(messages.Create, "p", member("m", "a", 11)))
	assert.Equal(t, "yes", r.row().ExternalIDs["audit"])
	assert.Equal(t, map[string]string{"reject": "true"}, r.row().Options)
}

func TestAMonitorWithoutItsProbePortIsWithdrawn(t *testing.T) {
	before, after := Intent{LoadBalancer: web(member("m", "a", 11))}, Intent{LoadBalancer: monitored(member("m", "a", 11))}
	kept, failed := Withdraw(before, after, []string{"a"})
	assert.Nil(t, kept.Pools[0].Monitor)
	assert.Equal(t, []messages.Object{{Kind: messages.KindMonitor, ID: "hm"}}, failed)
	_, failed = Withdraw(after, after, []string{"a"})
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
			members = append(members, member(strings.Repeat("m", i+1), "a", 11+i))
			members[i].Weight = weight
		}
		with, without := create(web(members...), messages.Features{Weights: true}), create(web(members...), plain)
		for i, m := range members {
			assert.Equal(t, c.repeats[i], strings.Count(with.row().VIPs["10.0.1.100:80"], m.Endpoint().String()), c.weights)
			assert.Equal(t, 1, strings.Count(without.row().VIPs["10.0.1.100:80"], m.Endpoint().String()), c.weights)
		}
	}
}

func TestABackupServesOnlyWhileEveryPrimaryIsOut(t *testing.T) {
	off, spare := member("off", "a", 12), member("spare", "a", 13)
	off.Disabled, spare.Backup = true, true
	r := create(monitored(spare, member("m", "a", 11), off), messages.Features{BackupMembers: true})
	for _, step := range []struct {
		verdict  messages.Operating
		backends string
	}{{"", "10.0.1.11:8080"}, {messages.Down, "10.0.1.11:8080,10.0.1.13:8080"}, {messages.Online, "10.0.1.11:8080"}} {
		r.probes["10.0.1.11:8080"] = Probe{Verdict: step.verdict}
		r.wake()
		assert.Equal(t, step.backends, r.row().VIPs["10.0.1.100:80"])
	}
}

func filtered() messages.LoadBalancer {
	lb := web(member("m", "a", 11))
	lb.VIPs = append(lb.VIPs, messages.VIP{Address: host("a6", 100), SubnetID: "a6"})
	lb.Listeners[0].AllowedCIDRs = []netip.Prefix{cidr("64.0.0.0/2")}
	return lb
}

func TestFiltersComeWithWhateverExposesAListener(t *testing.T) {
	r := create(filtered(), plain) // the feature decides only what is accepted
	r.float("203.0.113.50")
	plan := r.wake()
	require.Contains(t, plan.Rows[0].New.VIPs, "203.0.113.50:80")
	require.Len(t, plan.AddFilters, 3)

	const v4 = "ip4.dst == {10.0.1.100, 203.0.113.50} && tcp.dst == {0, 80} && ip4.src == {0.0.0.0/2, 128.0.0.0/1}"
	const v6 = "ip6.dst == {fd00:1::64} && tcp.dst == {0, 80}"
	var rules []string
	for _, filter := range r.state.Filters {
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
	r := create(filtered(), plain)
	require.True(t, Filterable(r.state, r.cloud))
	r.routerPorts = append(r.routerPorts, RouterPort{Router: "neutron-R", Prefixes: []netip.Prefix{cidr("169.254.0.0/30")}})
	assert.False(t, Filterable(r.state, r.cloud))
	r.wake()
	assert.Empty(t, r.row().VIPs)
	assert.Equal(t, messages.Down, r.status(messages.KindListener, "l"))
	assert.Equal(t, r.tree, r.stored().Tree())
}

func TestExplanations(t *testing.T) {
	for expected, change := range map[string]func(*messages.LoadBalancer, *cloud){
		"":                              func(*messages.LoadBalancer, *cloud) {},
		"the load balancer is disabled": func(lb *messages.LoadBalancer, _ *cloud) { lb.Disabled = true },
		"listener l is disabled":        func(lb *messages.LoadBalancer, _ *cloud) { lb.Listeners[0].Disabled = true },
		"no listener uses its pool":     func(lb *messages.LoadBalancer, _ *cloud) { lb.Listeners = nil },
		"its pool is disabled":          func(lb *messages.LoadBalancer, _ *cloud) { lb.Pools[0].Disabled = true },
		"the member is disabled":        func(lb *messages.LoadBalancer, _ *cloud) { lb.Pools[0].Members[0].Disabled = true },
		"its weight is 0":               func(lb *messages.LoadBalancer, _ *cloud) { lb.Pools[0].Members[0].Weight = 0 },
		"no port has the address":       func(lb *messages.LoadBalancer, _ *cloud) { lb.Pools[0].Members[0] = member("m", "b", 99) },
		"no router joins":               func(lb *messages.LoadBalancer, _ *cloud) { lb.Pools[0].Members[0] = member("m", "c", 11) },
		"its subnet has no probe port":  func(_ *messages.LoadBalancer, c *cloud) { clear(c.sources) },
		"has been failing since":        func(_ *messages.LoadBalancer, c *cloud) { c.probes["10.0.2.11:8080"] = Probe{Verdict: messages.Down} },
	} {
		lb, r := monitored(member("m", "b", 11)), &rig{cloud: newCloud(), features: messages.Features{Weights: true}}
		change(&lb, r.cloud)
		r.apply(creation(lb))
		if obstacles := Explain(r.state, r.stored(), r.world(), Evidence{})[0].Obstacles; expected == "" {
			assert.Empty(t, obstacles)
		} else if assert.Len(t, obstacles, 1, expected) {
			assert.Contains(t, obstacles[0], expected)
		}
	}
	r := create(filtered(), plain)
	notes := Explain(r.state, r.stored(), r.world(), Evidence{})[0].Notes
	assert.Contains(t, notes, "port 80 is filtered: it accepts only sources in {64.0.0.0/2}")
}

// A transaction is guarded on external_ids alone.
func TestANewAttachmentOrFilterShowsInExternalIDs(t *testing.T) {
	lb := web(member("m", "a", 11))
	lb.Listeners[0].AllowedCIDRs = []netip.Prefix{cidr("192.0.2.0/24")}
	r := create(lb, plain)
	for _, port := range []RouterPort{routerPort("R", "c"), {Router: "neutron-R", PortID: "second-gateway", NetworkID: "P", Gateway: true}} {
		r.routerPorts = append(r.routerPorts, port)
		plan := r.wake()
		require.NotEmpty(t, plan.AddFilters)
		require.Len(t, plan.Rows, 1)
		assert.Contains(t, plan.Rows[0].Columns, ColumnExternalIDs)
	}
}
