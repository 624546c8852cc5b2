package balancer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ovnlb/actors/deployment"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/permissions"
	"ovnlb/ovn/lb/proxies"
)

// hear takes a link's report. Reports from several hosts that come in a burst lead to one step.
func (b *balancer) hear(report messages.HostReport) {
	b.ensureDeployment()
	b.deployment.Hear(report)
	b.redeployLater()
}

func (b *balancer) ensureDeployment() {
	if b.deployment == nil {
		b.deployment = deployment.New(b.id, b.env.AgentLostAfter)
	}
}

func (b *balancer) redeployLater() {
	if b.deployment != nil {
		b.self.Nudge(messages.AgentsChanged{})
	}
}

// deploy brings the orders to the host agents up to date, and reports whether the rows may have to follow.
func (b *balancer) deploy() (rerender bool) {
	facts, concerned := b.deploymentFacts()
	if !concerned {
		return false
	}
	b.ensureDeployment()
	plan := b.deployment.Step(time.Now(), facts)
	if plan.Work != nil {
		b.env.OVN.SetAgentWork(b.id, *plan.Work)
	}
	for host, orders := range plan.Orders {
		b.env.HostAgents.Order(host, orders)
	}
	if plan.PlaceProxies {
		b.env.HostAgents.PlaceProxies(b.id)
	}
	if plan.PlaceProbers {
		b.env.HostAgents.PlaceProbers()
	}
	for _, stray := range plan.Check {
		check, neutron := &strayCheck{stray: stray}, b.env.Neutron
		supervisor.Go(b.self, check, func(ctx context.Context) { check.finding, check.err = findPorts(ctx, neutron, stray) })
	}
	b.setDeploymentTimer(plan.Next)
	if b.deployment.Idle() {
		b.deployment = nil
	}
	return plan.Rerender
}

func (b *balancer) setDeploymentTimer(at time.Time) {
	if b.deploymentTimer != nil {
		b.deploymentTimer.Stop()
	}
	if b.deploymentTimer = nil; !at.IsZero() {
		self := b.self
		b.deploymentTimer = time.AfterFunc(time.Until(at), func() { self.Nudge(messages.AgentsChanged{}) })
	}
}

// deploymentFacts reports false if host agents have nothing to do with the load balancer. It also does so while
// the project of their ports is not known, since our ports cannot be told from a tenant's until then.
func (b *balancer) deploymentFacts() (facts deployment.Facts, concerned bool) {
	var projectID string
	var hasPorts bool
	b.env.OVN.Read(func(view ovn.View) {
		decoded := view.Stored(b.id)
		projectID, hasPorts = view.AgentProject(), view.HasProxyPorts(b.id)
		ours := decoded.Intent.Provider == messages.ProviderOVNLB
		if concerned = b.deployment != nil || hasPorts || ours || decoded.Intent.ProxyDigest != ""; !concerned {
			return
		}
		facts = deployment.Facts{
			Term: view.Term(), Demand: proxies.DemandOf(decoded, view), ProxyPorts: view.ProxyPorts(projectID, b.id),
			Evictions: view.Evictions(), Shortage: view.Shortage(b.id),
		}
		if ours {
			facts.Probes = health.AgentProbes(decoded.Intent, view)
			facts.Cost, facts.ProjectID = proxies.CostOf(decoded.Intent.LoadBalancer), permissions.OwnerOf(decoded.Intent, view)
		}
		for subnetID := range facts.Probes {
			facts.ProberPorts = with(facts.ProberPorts, subnetID, view.ProberPorts(projectID, subnetID))
		}
	})
	if projectID == "" && (hasPorts || len(facts.Demand.Subnets)+len(facts.Probes) > 0) {
		b.env.HostAgents.PlaceProxies(b.id) // The placer finds the project out, which wakes every load balancer.
		return facts, false
	}
	if len(facts.Demand.Subnets) > 0 {
		facts.Hosts = b.env.HostAgents.CountHosts(b.id, facts.Demand)
	}
	return facts, concerned
}

// strayCheck is the task that asks Neutron about a stray proxy.
type strayCheck struct {
	stray   deployment.Stray
	finding deployment.Finding
	err     error
}

// findPorts goes by the ports' names, so that an agent cannot pass off another port as the proxy's.
func findPorts(ctx context.Context, neutron Neutron, stray deployment.Stray) (deployment.Finding, error) {
	for _, id := range stray.PortIDs {
		port, err := neutron.Port(ctx, id)
		if errors.Is(err, messages.ErrNotFound) {
			continue
		} else if err != nil {
			return deployment.Unknown, fmt.Errorf("asking whether the proxy on %s still has a port: %w", stray.Host, err)
		}
		if site, ok := messages.ProxySiteOf(port.Name); ok && site.ID() == stray.ProxyID && site.Host == stray.Host {
			return deployment.PortsExist, fmt.Errorf("keeping the proxy on %s, whose port %s is in Neutron but not in OVN: "+
				"run neutron-ovn-db-sync-util in repair mode", stray.Host, id)
		}
	}
	return deployment.PortsGone, nil
}

func (b *balancer) strayChecked(check *strayCheck) {
	if check.err != nil {
		b.self.Failed(check.err)
	}
	if b.deployment != nil {
		b.deployment.Checked(time.Now(), check.stray, check.finding)
		b.redeployLater()
	}
}
