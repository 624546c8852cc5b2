package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

func TestSilentAgentsShowInTheCommandsAndFireAlerts(t *testing.T) {
	s := newSite(t, cloud.Settings{"driver_agent.enabled_provider_agents": "ovn", "ovnlb.sweep_interval": "3600"})
	fleet := s.NewFleet()
	s.Configure(fleet.Listen())
	s.installOctavia("ovnlb_driver")
	s.Provider = messages.ProviderOVNLB
	s.serve()
	agents := []*cloud.HostAgent{fleet.Add("net1"), fleet.Add("net2")}
	lb := s.home.LoadBalancer()
	lb.KeepInOVN()
	lb.Serve("TCP", 80, s.servers[0].Member(8080)).Monitor = &cloud.Monitor{Type: "HTTP"}
	s.until(func() bool { return strings.Count(s.succeed("agents"), " live ") == 2 })
	s.finish(lb, s.CreateLoadBalancer(lb))
	s.until(func() bool { return strings.Count(s.succeed("agents"), s.home.ID) == 2 })
	s.until(func() bool {
		report, _ := s.run("doctor")
		return strings.Contains(report, "host agents: net1, net2 are connected, and probe 1 members")
	})

	for _, agent := range agents {
		agent.Kill()
	}

	s.until(func() bool { return strings.Contains(s.succeed("agents"), "No agent reports on 1 of 1 members") })
	samples := s.completeScrape()
	s.assertAlerts(samples, samples, "OvnlbMembersUnprobed", "OvnlbHostAgentSilent")
	report, status := s.run("doctor", "--strict")
	assert.Contains(t, report, "the agent on net1 is silent")
	assert.Equal(t, 1, status)
	assert.Contains(t, s.succeed("explain", lb.ID), "no result comes from the host agent on net1 or net2")
	assert.Equal(t, messages.Online, s.Octavia.Status(lb.Pools[0].Members[0].ID).Operating)
}

func TestProxiesShowInTheCommandsAndFireAlerts(t *testing.T) {
	s := newSite(t, cloud.Settings{"driver_agent.enabled_provider_agents": "ovn", "ovnlb.sweep_interval": "3600"})
	fleet := s.NewFleet()
	s.Configure(fleet.Listen())
	s.installOctavia("ovnlb_driver")
	s.Provider = messages.ProviderOVNLB
	s.serve()
	first, _ := fleet.Add("net1"), fleet.Add("net2")
	lb := s.home.LoadBalancer()
	lb.KeepInOVN()
	lb.Serve("HTTP", 80, s.servers[0].Member(8080))
	lb.Listeners[0].Policies = []*cloud.Policy{{Rules: []*cloud.Rule{{Value: "/admin\x1b"}}}}
	s.until(func() bool { return strings.Count(s.succeed("agents"), " live ") == 2 })
	s.finish(lb, s.CreateLoadBalancer(lb))
	assert.Regexp(t, `(?s)proxy on net\d.*listener http/80.*policy REJECT.*rule PATH STARTS_WITH "/admin\\x1b"`,
		s.succeed("status", lb.ID))
	assert.Regexp(t, `its traffic comes from the proxy on net\d or net\d`, s.succeed("explain", lb.ID))

	assert.Contains(t, s.succeed("agents", "drain", "--wait", "net2"), "Proxies left on net2: 0\nToo few proxies now serve 1 load balancer,")

	samples := s.completeScrape()
	s.assertAlerts(samples, samples, "OvnlbProxyMissing")
	report, status := s.run("agents", "drain", "--wait", "net1")
	assert.Equal(t, 1, status, report)
	s.succeed("agents", "undrain", "net1")
	report, status = s.run("agents", "revoke", "nte1")
	assert.Equal(t, 1, status, "a mistyped host would seem to be shut out: %s", report)
	assert.Contains(t, s.succeed("agents", "revoke", "--force", "gone"), "gone is shut out")

	first.Shape(func(_ messages.Proxy, state *messages.ProxyState) { state.Up, state.Problem = false, "out of memory" })

	s.until(func() bool {
		return regexp.MustCompile(`(?s)down .*out of memory.*1 have none`).MatchString(s.succeed("agents"))
	})
	samples = s.completeScrape()
	s.assertAlerts(samples, samples, "OvnlbListenersUnserved")
	assert.Contains(t, s.succeed("explain", lb.ID), "no proxy serves its listeners")
	report, _ = s.run("doctor")
	assert.Contains(t, report, "1 of them have none")
}
