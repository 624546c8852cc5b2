package main

import (
	"testing"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

func TestPageShowsHostAgentsAndWhatTheyFind(t *testing.T) {
	s := newSite(t, cloud.Settings{"ovnlb.web_listen": "127.0.0.1:0"})
	fleet := s.NewFleet()
	s.Configure(fleet.Listen())
	s.Provider = messages.ProviderOVNLB
	s.serve()
	b := newBrowser(t)
	b.open("http://" + s.webAddress() + "/?view=hosts")
	agent := fleet.Add("net1")
	b.expect("article", "^net1 live .*Probes 0 members")
	lb := s.home.LoadBalancer()
	lb.KeepInOVN()
	lb.Serve("TCP", 80, s.servers[0].Member(8080)).Monitor = &cloud.Monitor{Type: "HTTP"}
	s.finish(lb, s.CreateLoadBalancer(lb))
	s.until(func() bool { return len(agent.ProberPorts()) > 0 })

	agent.Believe(func(string) messages.ProbeState { return messages.ProbeFailing })

	b.expect("article", "Probes 1 member ")
	b.click("#views a")
	b.expect(".pool", "HTTP")
	b.expect(".member", "ERROR No traffic: .*net1")
	b.assertFits("agents")

	agent.Kill()

	b.expect("#problems", `No host agent reports on 1 member\..* 1 host has a problem: net1`)
	b.expect(".member", "ERROR, last known")
}
