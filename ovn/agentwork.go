package ovn

import (
	"iter"
	"maps"
	"reflect"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
)

// AgentWork is what one load balancer's actor knows about the work that host agents do for it.
// Nobody changes it once it is in the cache.
type AgentWork struct {
	observed.Deployment
	// Needed is how many proxies the load balancer should have.
	Needed int
	// Cost counts against the budget of ProjectID, which is that of the VIP's port.
	Cost      proxies.Cost
	ProjectID string
	// Frozen means that Neutron may have ports of a running proxy which OVN lacks, so no port may be made or deleted.
	Frozen bool
	// PortsLacking means that Neutron has confirmed that.
	PortsLacking bool
	// Ended has the proxies that are retiring, and have had their time to finish. Problems has, by proxy,
	// why it gets no orders.
	Ended    map[string]bool
	Problems map[string]string
	// Results has an entry for each member that agents should probe, directly or through proxies.
	Results map[string][]messages.AgentResult
	// Probed counts, by subnet, the members that agents should probe from a port of their own.
	Probed map[string]int
}

func (w AgentWork) Empty() bool {
	return w.Needed+len(w.Proxies)+len(w.Results)+len(w.Probed) == 0 && !w.Frozen
}

// agentFacts is what the cache knows about host agents from other sources than the databases.
type agentFacts struct {
	projectID string
	// term is zero unless this daemon has begun one since it last lacked the Northbound lock.
	term       int64
	lockLosses uint64

	work      map[string]AgentWork              // by load balancer
	results   map[string][]messages.AgentResult // by member
	probers   map[string]map[string]bool        // the load balancers that probe each subnet
	proxied   int
	shortages map[string]Shortage
}

func newAgentFacts() *agentFacts {
	return &agentFacts{
		work: map[string]AgentWork{}, results: map[string][]messages.AgentResult{}, probers: map[string]map[string]bool{},
		shortages: map[string]Shortage{},
	}
}

// SetAgentWork is for the load balancer's own actor.
func (d *Databases) SetAgentWork(loadBalancerID string, work AgentWork) {
	var notice Notice
	d.mu.Lock()
	old := d.agents.work[loadBalancerID]
	d.agents.remove(loadBalancerID, old)
	d.agents.add(loadBalancerID, work)
	d.revision++
	d.mu.Unlock()
	for subnetID := range work.Probed {
		// A prober's port may have come since the actor read the cache, and before it was listed for this subnet.
		if old.Probed[subnetID] == 0 {
			notice.Wakes = []messages.Wake{{LoadBalancerID: loadBalancerID, Cause: messages.CauseAgents}}
		}
	}
	d.notify(notice)
}

func (f *agentFacts) add(id string, work AgentWork) {
	if work.Empty() {
		return
	}
	f.work[id] = work
	f.proxied += min(work.Needed, 1)
	maps.Copy(f.results, work.Results)
	for subnetID := range work.Probed {
		if f.probers[subnetID] == nil {
			f.probers[subnetID] = map[string]bool{}
		}
		f.probers[subnetID][id] = true
	}
}

func (f *agentFacts) remove(id string, work AgentWork) {
	delete(f.work, id)
	f.proxied -= min(work.Needed, 1)
	for memberID := range work.Results {
		delete(f.results, memberID)
	}
	for subnetID := range work.Probed {
		if delete(f.probers[subnetID], id); len(f.probers[subnetID]) == 0 {
			delete(f.probers, subnetID)
		}
	}
}

func (f *agentFacts) probersOf(subnetIDs []string) (wakes []messages.Wake) {
	for _, subnetID := range subnetIDs {
		for id := range f.probers[subnetID] {
			wakes = append(wakes, messages.Wake{LoadBalancerID: id, Cause: messages.CauseAgents})
		}
	}
	return wakes
}

func (v View) AgentWork(loadBalancerID string) AgentWork { return v.agents.work[loadBalancerID] }

// AllAgentWork yields it by load balancer.
func (v View) AllAgentWork() iter.Seq2[string, AgentWork] { return maps.All(v.agents.work) }

// AnyProxied reports whether some load balancer needs proxies.
func (v View) AnyProxied() bool { return v.agents.proxied > 0 }

func (v View) Deployment(loadBalancerID string) observed.Deployment {
	return v.agents.work[loadBalancerID].Deployment
}

func (v View) AgentResults(memberID string) []messages.AgentResult { return v.agents.results[memberID] }

// AgentProject returns the project of the agents' ports. It is empty until they have been needed.
func (v View) AgentProject() string { return v.agents.projectID }

func (d *Databases) SetAgentProject(projectID string) {
	d.mu.Lock()
	changed := d.agents.projectID != projectID
	d.agents.projectID = projectID
	d.mu.Unlock()
	d.notify(Notice{Agents: changed})
}

// Shortage is what the placer has found that keeps a load balancer from the proxies that it should have.
type Shortage struct {
	// Reason, unless it is empty, says why there are hosts for only Possible proxies.
	Reason   string
	Possible int
	// Refused means that the reason is Neutron's, as when a subnet has no free address.
	Refused bool
	// Misplaced lists the proxies whose hosts do not reach all their subnets, or are no longer meant for them.
	Misplaced []string
}

func (v View) Shortage(loadBalancerID string) Shortage { return v.agents.shortages[loadBalancerID] }

// SetShortage is for the placer.
func (d *Databases) SetShortage(loadBalancerID string, shortage Shortage) {
	d.mu.Lock()
	changed := !reflect.DeepEqual(shortage, d.agents.shortages[loadBalancerID])
	if d.agents.shortages[loadBalancerID] = shortage; reflect.DeepEqual(shortage, Shortage{}) {
		delete(d.agents.shortages, loadBalancerID)
	}
	d.mu.Unlock()
	if changed {
		d.notify(Notice{Wakes: []messages.Wake{{LoadBalancerID: loadBalancerID, Cause: messages.CauseAgents}}})
	}
}
