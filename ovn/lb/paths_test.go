package lb_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/ovn/lb/explain"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/observed"
)

func admitting(source string) map[string]observed.SecurityGroups {
	return map[string]observed.SecurityGroups{"vm-a-12": {Rules: []observed.Rule{
		{Priority: 1001, Match: "outport == @neutron_pg_drop && ip", Action: "drop"},
		{Priority: 1002, Match: "outport == @pg_sg && ip4 && " + source, Action: "allow-related"},
	}}}
}

func TestTheStatusShowsWhatExplainKnows(t *testing.T) {
	moveTo := func(subnetID string) func(*Rig, *messages.LoadBalancer) {
		return func(r *Rig, lb *messages.LoadBalancer) {
			lb.Pools[0].Members[1] = Member("m2", subnetID, 12)
			r.EditPort(subnetID, 12, func(p *observed.Port) { p.Link = observed.LinkUp })
			r.Probes[lb.Pools[0].Members[1].Endpoint().String()] = passing
		}
	}
	group := func(floatingIP, source string) func(*Rig, *messages.LoadBalancer) {
		return func(r *Rig, _ *messages.LoadBalancer) {
			r.Float(floatingIP)
			r.Groups = admitting(source)
		}
	}
	for name, c := range map[string]struct {
		change func(*Rig, *messages.LoadBalancer)
		cause  string
	}{
		"behind the same router":      {moveTo("b"), ""},
		"behind another router":       {moveTo("c"), "no router joins"},
		"of another family":           {moveTo("a6"), "no VIP has its address family"},
		"closed":                      {group("", "udp"), "no client"},
		"open to one subnet":          {group("", "ip4.src == 10.0.1.0/24"), ""},
		"open to one outside range":   {group("203.0.113.50", "ip4.src == 198.51.100.0/24"), ""},
		"closed to every outside one": {group("203.0.113.50", "ip4.src == 10.0.0.0/8"), "clients outside"},
	} {
		t.Run(name, func(t *testing.T) {
			lb := pair()
			r := servingPair(lb)
			c.change(r, &lb)
			r.Converge(intent.Intent{LoadBalancer: lb})
			requireStable(t, r)

			explained := explain.Members(r.State, r.Stored(), r.World(), explain.Evidence{})[1]
			if c.cause == "" {
				assert.Equal(t, messages.Online, r.Status(messages.KindMember, "m2"))
				assert.True(t, len(explained.Obstacles) == 0 || explained.Partial, explained)
				return
			}
			assert.Equal(t, messages.Down, r.Status(messages.KindMember, "m2"))
			assert.Equal(t, first, backends(r))
			if assert.NotEmpty(t, explained.Obstacles) {
				assert.Contains(t, explained.Obstacles[0], c.cause)
			}
		})
	}
}

func TestAClosedGroupRemovesNoLastMemberAndUnreadRulesChangeNothing(t *testing.T) {
	r := servingPair(Monitored(Member("m2", "a", 12)))
	r.Groups = admitting("udp")
	requireStable(t, r)
	assert.Equal(t, second, backends(r))
	assert.Equal(t, messages.Down, r.Status(messages.KindLoadBalancer, "lb"))

	r.Groups, r.GroupsUnread = nil, true
	assert.Empty(t, r.Wake().Describe())

	r.GroupsUnread = false
	requireStable(t, r)
	assert.Equal(t, messages.Online, r.Status(messages.KindLoadBalancer, "lb"))
}
