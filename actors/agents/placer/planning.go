package placer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ovnlb/actors/agents/placement"
	"ovnlb/actors/agents/roster"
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
	// refusalTime is the delay between attempts at which Neutron's refusal of a port counts as lasting.
	refusalTime = 2 * time.Second
	// recheckTime is how soon Octavia is asked again about a load balancer that has proxies and no rows.
	recheckTime = 3 * time.Second
)

// planProxies takes load balancers from the queue until they give enough to do.
func (p *placer) planProxies(ctx context.Context, projectID string) (jobs []job) {
	s := p.survey()
	for p.queue.length() > 0 && len(jobs) < jobsPerRound {
		id := p.queue.take()
		var demand proxies.ProxyDemand
		var ports []ovn.AgentPort
		var work ovn.AgentWork
		p.env.OVN.Read(func(view ovn.View) {
			demand, ports, work = proxies.DemandOf(view.Stored(id), view), view.ProxyPorts(projectID, id), view.AgentWork(id)
		})
		if delete(p.filtered, id); len(demand.Front.GroupIDs) > 0 {
			p.filtered[id] = true
		}
		s.refused = p.refusals.of(subject{loadBalancerID: id})
		for _, subnet := range demand.Subnets {
			p.learnNetworks(ctx, s, subnet.ID)
		}
		plan := placeProxies(id, demand, ports, work, s)
		own := append(p.proxyJobs(id, plan), p.auditJobs(id, plan.granted)...)
		p.roomFreed = p.roomFreed || len(demand.Subnets) == 0
		if demand.Rowless && len(ports) > 0 {
			own = append(own, job{subject: subject{loadBalancerID: id}, remove: ports, ifUnknown: true})
		}
		if len(own) == 0 && len(p.spareSince[id]) == 0 {
			if delete(p.later, subject{loadBalancerID: id}); len(plan.granted) > 0 {
				p.later[subject{loadBalancerID: id}] = retry{at: p.auditedAt[id].Add(p.env.AuditInterval)}
			}
		}
		jobs = append(jobs, own...)
	}
	return jobs
}

// auditJobs notices that a group or a policy is no longer shared with the project, of which Neutron tells nobody.
func (p *placer) auditJobs(id string, granted []messages.AgentPortRequest) (jobs []job) {
	if len(granted) == 0 {
		delete(p.auditedAt, id)
	} else if time.Since(p.auditedAt[id]) >= p.env.AuditInterval {
		p.auditedAt[id] = time.Now()
		for _, request := range granted {
			jobs = append(jobs, job{subject: subject{loadBalancerID: id}, port: &request, ifRefused: true})
		}
	}
	return jobs
}

func (p *placer) survey() survey {
	s, agents := survey{networks: map[string][]string{}}, p.env.Roster.Agents()
	p.env.OVN.Read(func(view ovn.View) { s.hosts, s.evictions = roster.Hosts(agents, view), view.Evictions() })
	return s
}

// learnNetworks goes on without an answer, since Neutron would then also refuse a port that a host cannot have.
func (p *placer) learnNetworks(ctx context.Context, s survey, subnetID string) {
	known := func(h placement.Host) bool { return h.Reaches != nil }
	if _, asked := s.networks[subnetID]; asked || !slices.ContainsFunc(s.hosts, known) {
		return
	}
	var err error
	if s.networks[subnetID], err = p.env.Neutron.PhysicalNetworks(ctx, subnetID); err != nil {
		p.self.Failed(err)
	}
}

// endMoves forgets the moves that are done, or a later proxy with the same id would leave at once. It also gives up
// those for which no host is left, since nobody has asked for fewer proxies.
func (p *placer) endMoves() error {
	var done []string
	p.env.OVN.Read(func(view ovn.View) {
		for id := range view.Evictions().Moving {
			owner := messages.LoadBalancerOfProxy(id)
			ports := view.ProxyPorts(view.AgentProject(), owner)
			if view.Shortage(owner).Reason != "" || !slices.ContainsFunc(ports, func(port ovn.AgentPort) bool { return port.Proxy.ID() == id }) {
				done = append(done, id)
			}
		}
	})
	if len(done) == 0 {
		return nil
	}
	return p.env.OVN.EndMoves(done)
}

func (p *placer) proxyJobs(id string, plan proxyPlan) (jobs []job) {
	about := subject{loadBalancerID: id}
	last := p.later[about]
	refused := errors.Is(last.err, messages.ErrRefused) || errors.Is(last.err, messages.ErrConflict)
	if refused && last.delay >= refusalTime && len(plan.create) > 0 {
		plan.shortage.Reason, plan.shortage.Refused, plan.awaitsHost = fmt.Sprintf("%.300v", last.err), true, true
	}
	p.env.OVN.SetShortage(id, plan.shortage)
	for _, host := range plan.failed {
		p.refusals.add(about, host)
	}
	p.roomFreed = p.roomFreed || len(plan.remove) > 0
	if delete(p.awaitingHost, id); plan.awaitsHost || len(plan.shortage.Misplaced) > 0 {
		p.awaitingHost[id] = true
	}
	earlier, waiting := p.spareSince[id], map[string]time.Time{}
	for _, port := range plan.spare {
		if waiting[port.ID] = cmp.Or(earlier[port.ID], time.Now()); time.Since(waiting[port.ID]) >= spareTime {
			plan.remove = append(plan.remove, port)
		}
	}
	for _, request := range slices.Concat(plan.update, plan.create) {
		jobs = append(jobs, job{subject: about, port: &request, users: []string{id}})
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
func (p *placer) planProbers(ctx context.Context, projectID string) (jobs []job) {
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
	p.groups[messages.ProbersGroup].needed = len(demand.Subnets)+len(ports) > 0
	s := p.survey()
	for subnetID := range demand.Subnets {
		p.learnNetworks(ctx, s, subnetID)
	}
	plan := placeProbers(demand, ports, presence, func(at site) bool {
		host := s.hosts.Find(at.host)
		return !s.evictions.ShutOut[at.host] && (host == nil || host.Connects(s.networks[at.subnetID])) &&
			!slices.Contains(p.refusals.of(subject{subnetID: at.subnetID}), at.host)
	})
	for _, at := range plan.create {
		due := demand.Subnets[at.subnetID]
		jobs = append(jobs, job{subject: subject{subnetID: at.subnetID}, users: due.LoadBalancerIDs, port: &messages.AgentPortRequest{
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
