package main

import (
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
	lb.Provider = messages.ProviderOVNLB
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
	samples := s.completeScrape(s.Host, "one")
	s.assertAlerts(samples, samples, "OvnlbMembersUnprobed", "OvnlbHostAgentSilent")
	report, status := s.run("doctor", "--strict")
	assert.Contains(t, report, "the agent on net1 is silent")
	assert.Equal(t, 1, status)
	assert.Contains(t, s.succeed("explain", lb.ID), "no result comes from the host agent on net1 or net2")
	assert.Equal(t, messages.Online, s.Octavia.Status(lb.Pools[0].Members[0].ID).Operating)
}
