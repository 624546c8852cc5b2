package scenarios

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/test/cloud"
)

var (
	proberRules = []string{"egress IPv4 ", "egress IPv6 ", "ingress IPv4 icmp", "ingress IPv6 ipv6-icmp"}
	proxyRules  = append([]string{
		"ingress IPv4 tcp", "ingress IPv6 tcp", "ingress IPv4 udp", "ingress IPv6 udp",
		"ingress IPv4 sctp", "ingress IPv6 sctp", "ingress IPv4 vrrp", "ingress IPv6 vrrp",
	}, proberRules...)
)

// awaitGroups waits until the agents' ports are in two stateful groups with just the rules that they need.
func (s *scene) awaitGroups() {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		groups := s.Neutron.Groups()
		assert.Len(t, groups, 2)
		for prefix, rules := range map[string][]string{proxyPorts: proxyRules, proberPorts: proberRules} {
			assert.NotEmpty(t, s.ports(prefix))
			for _, port := range s.ports(prefix) {
				assert.False(t, groups[port.Groups[0]].Stateless)
				assert.ElementsMatch(t, rules, groups[port.Groups[0]].Rules)
			}
		}
	})
}

func TestTheAgentsGroupsDoNotDependOnWhatANewGroupHas(t *testing.T) {
	for name, template := range map[string]cloud.Group{
		"Neutron's own":       {Rules: proberRules[:2]},
		"stateless and empty": {Stateless: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := withProxies(t)
			s.Neutron.SetGroupTemplate(template)
			s.create(s.threeKinds(s.servers[1]))
			s.awaitGroups()
		})
	}
}

func TestGroupsOfAnEarlierReleaseAreMendedUnderRunningProxies(t *testing.T) {
	for name, stateless := range map[string]bool{"stateful": false, "stateless": true} {
		t.Run(name, func(t *testing.T) {
			s := withProxies(t)
			lb := s.create(s.threeKinds(s.servers[1]))
			s.awaitGroups()
			s.awaitProxies(lb, s.a, s.b)
			before := s.listed(lb)
			s.stop()
			for _, id := range slices.Collect(maps.Keys(s.Neutron.Groups())) {
				s.Neutron.SetGroup(id, cloud.Group{Stateless: stateless, Rules: proberRules[:2]})
			}

			s.start()

			s.awaitGroups()
			assert.Equal(t, before, s.listed(lb))
		})
	}
}

func TestGroupsThatADaemonLeftBehindAreDeletedByTheNext(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.threeKinds(s.servers[1]))
	s.awaitGroups()
	mend := s.failing(toNeutron("DELETE", "/security-groups/"), cloud.ErrHangUp)
	s.finish(lb, s.Delete(lb.ID))
	s.stop()
	mend()
	assert.Equal(t, 2, s.Neutron.SecurityGroups())

	s.start()

	s.until(func() bool { return s.Neutron.SecurityGroups() == 0 }, "a group is left")
}

func TestAGroupIsDeletedThoughItsPortsWentBeforeNeutronHadAnsweredForThem(t *testing.T) {
	s := withProxies(t)
	gate, answer := context.WithCancel(t.Context())
	s.Intercept(func(call cloud.Call, serve func()) error {
		if serve(); toNeutron("POST", "/ports")(call) && strings.Contains(string(call.Body), proxyPorts) {
			<-gate.Done()
		}
		return nil
	})
	lb := s.create(s.overHTTP())
	s.finish(lb, s.Delete(lb.ID))
	assert.Equal(t, 1, s.Neutron.SecurityGroups())

	answer()

	s.until(func() bool { return s.Neutron.SecurityGroups() == 0 }, "a group is left")
}
