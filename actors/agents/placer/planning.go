package placer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

const (
	// jobsPerRound keeps a round short, so that it acts on a fresh reading of the cache and urgent work waits little.
	jobsPerRound = 16
	// spareTime is how long a port stays after its proxy has stopped needing it. The request that
	// freed it usually deletes it sooner.
	spareTime = 30 * time.Second
	// recheckTime is how soon Octavia is asked again about a load balancer that has proxies and no rows.
	recheckTime = 3 * time.Second
)

// planProxies takes load balancers from the queue until they give enough to do.
func (p *placer) planProxies(projectID string) (jobs []job) {
	h := hosts{agents: p.env.Roster.Agents()}
	p.env.OVN.Read(func(view ovn.View) { h.drained, h.load = view.DrainedHosts(), view.ProxyLoad(projectID) })
	for p.queue.length() > 0 && len(jobs) < jobsPerRound {
		id := p.queue.take()
		var demand proxies.ProxyDemand
		var ports []ovn.AgentPort
		var work ovn.AgentWork
		p.env.OVN.Read(func(view ovn.View) {
			demand, ports, work = proxies.DemandOf(view.Stored(id), view), view.ProxyPorts(projectID, id), view.AgentWork(id)
		})
		own := p.proxyJobs(id, placeProxies(id, demand, ports, work, h))
		if demand.Rowless && len(ports) > 0 {
			own = append(own, job{subject: subject{loadBalancerID: id}, remove: ports, ifUnknown: true})
		}
		if len(own) == 0 && len(p.spareSince[id]) == 0 {
			delete(p.later, subject{loadBalancerID: id})
		}
		jobs = append(jobs, own...)
	}
	return jobs
}

func (p *placer) proxyJobs(id string, plan proxyPlan) (jobs []job) {
	about := subject{loadBalancerID: id}
	if delete(p.awaitingHost, id); plan.awaitsHost {
		p.awaitingHost[id] = true
	}
	earlier, waiting := p.spareSince[id], map[string]time.Time{}
	for _, port := range plan.spare {
		if waiting[port.ID] = cmp.Or(earlier[port.ID], time.Now()); time.Since(waiting[port.ID]) >= spareTime {
			plan.remove = append(plan.remove, port)
		}
	}
	for _, request := range plan.create {
		jobs = append(jobs, job{subject: about, create: &request, users: []string{id}})
	}
	for _, port := range plan.remove {
		jobs = append(jobs, job{subject: about, remove: []ovn.AgentPort{port}})
	}
	if delete(p.spareSince, id); len(waiting) > 0 {
		p.spareSince[id] = waiting
	}
	if len(waiting) > 0 && len(jobs) == 0 {
		p.later[about] = retry{at: slices.MinFunc(slices.Collect(maps.Values(waiting)), time.Time.Compare).Add(spareTime)}
	}
	return jobs
}

// planProbers looks at all subnets, since load balancers share the probers' ports.
func (p *placer) planProbers(projectID string) (jobs []job) {
	if !p.probersDue {
		return nil
	}
	var demand ovn.ProbeDemand
	ports, presence := map[string][]ovn.AgentPort{}, map[string]messages.Presence{}
	p.env.OVN.Read(func(view ovn.View) {
		demand = view.ProbeDemand()
		for _, subnetID := range view.ProberSubnets() {
			if own := view.ProberPorts(projectID, subnetID); len(own) > 0 {
				ports[subnetID] = own
			}
		}
	})
	for _, agent := range p.env.Roster.Agents() {
		presence[agent.Host] = agent.Presence
	}
	p.groups[messages.ProberOwner].needed = len(demand.Subnets)+len(ports) > 0
	plan := placeProbers(demand, ports, presence)
	for _, at := range plan.create {
		due := demand.Subnets[at.subnetID]
		jobs = append(jobs, job{subject: subject{subnetID: at.subnetID}, users: due.LoadBalancerIDs, create: &messages.AgentPortRequest{
			Name: messages.ProberPortName(at.subnetID, at.host), Owner: messages.ProberOwner, Host: at.host,
			NetworkID: due.NetworkID, SubnetID: at.subnetID,
		}})
	}
	for _, port := range plan.remove {
		jobs = append(jobs, job{subject: subject{subnetID: port.SubnetID}, remove: []ovn.AgentPort{port}})
	}
	unfinished := map[subject]bool{}
	for _, j := range jobs {
		unfinished[j.subject] = true
	}
	maps.DeleteFunc(p.later, func(about subject, _ retry) bool { return about.subnetID != "" && !unfinished[about] })
	jobs = slices.DeleteFunc(jobs, func(j job) bool {
		own := p.later[j.subject]
		return own.err != nil && time.Now().Before(own.at)
	})
	p.probersDue = len(jobs) > jobsPerRound
	return jobs[:min(len(jobs), jobsPerRound)]
}
