package agents

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"ovnlb/actors/agents/placement"
	"ovnlb/actors/agents/roster"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/permissions"
	"ovnlb/ovn/lb/proxies"
)

// admissionTimeout is how long a call waits for Neutron. What that has not said by then is not held against the request.
const admissionTimeout = 5 * time.Second

// grantLifetime is how long a grant counts by itself, if the rows have not shown it by then.
const grantLifetime = 30 * time.Second

// promise is what one load balancer costs, or will once it has all that it has asked for.
type promise struct {
	projectID string
	need      placement.Need
	cost      proxies.Cost
	// placed counts the proxies that have ports, and probed the subnets that agents probe already.
	placed, probed int
	grantedAt      time.Time
}

// grants has the requests that were admitted lately. A burst of them would otherwise all be given the same room.
type grants struct {
	mu     sync.Mutex
	recent map[string]promise
}

// Admit refuses a change for which the hosts, the port quota or the project's budget have no room.
func (a *Agents) Admit(ctx context.Context, before, after messages.LoadBalancer, held bool) error {
	return a.admit(ctx, before, after, held, nil)
}

// Rehearse returns a function that judges new load balancers as if it had admitted the earlier ones. It keeps no room.
func (a *Agents) Rehearse() func(ctx context.Context, balancer messages.LoadBalancer, held bool) error {
	rehearsed := map[string]promise{}
	return func(ctx context.Context, balancer messages.LoadBalancer, held bool) error {
		return a.admit(ctx, messages.LoadBalancer{}, balancer, held, rehearsed)
	}
}

func (a *Agents) admit(ctx context.Context, before, after messages.LoadBalancer, held bool, rehearsed map[string]promise) error {
	was, now := proxies.CostOf(before), proxies.CostOf(after)
	r := placement.Request{
		Need: placement.Need{Count: now.Proxies, Size: after.Size, Zones: after.Zones, Holds: held}, Budget: a.config.Budget,
		More: proxies.Cost{Proxies: max(now.Proxies-was.Proxies, 0), Ports: max(now.Ports-was.Ports, 0)},
	}
	if r.More == (proxies.Cost{}) {
		return nil
	}
	if r.More.Proxies > 0 && !a.any(ctx, Agent.TakesProxies) {
		return messages.Unsupported("this listener needs a proxy, and no host agent that can run one is connected: " +
			`use the provider "ovn", or ask your cloud's operator to run ` + "`ovnlb host-agent` on hosts that have HAProxy")
	}
	ctx, cancel := context.WithTimeout(ctx, admissionTimeout)
	defer cancel()
	made := a.portsMade() // This comes first, so that a port which is made meanwhile counts twice rather than not at all.
	var err error
	if r.Quota, err = a.neutron.PortQuota(ctx); err != nil {
		r.Quota.Limit = -1
	}
	r.Need.Networks = a.networksOf(ctx, after, held)

	a.grants.mu.Lock()
	defer a.grants.mu.Unlock()
	agents, own := a.roster.Agents(), promise{need: r.Need, cost: now, grantedAt: time.Now()}
	var hosts placement.Hosts
	var promises map[string]promise
	a.ovn.Read(func(view ovn.View) {
		hosts, promises = roster.Hosts(agents, view), a.grants.promises(view)
		own.projectID = cmp.Or(permissions.OwnerOf(intent.Intent{LoadBalancer: after, Owner: view.Stored(after.ID).Intent.Owner}, view), after.ProjectID)
	})
	maps.Copy(promises, rehearsed)
	countPromises(&r, hosts, own.projectID, promises, made)
	if err = hosts.Admit(r); err == nil && rehearsed != nil {
		rehearsed[after.ID] = own
	} else if err == nil {
		a.grants.recent[after.ID] = own
	}
	return err
}

func (a *Agents) portsMade() map[string]int {
	made := map[string]int{}
	a.ovn.Read(func(view ovn.View) {
		for site, ports := range view.ProxySites {
			made[site.LoadBalancerID] += ports
		}
	})
	return made
}

// promises is by load balancer. It forgets the grants that the rows have caught up with.
func (g *grants) promises(view ovn.View) map[string]promise {
	all := map[string]promise{}
	for id, work := range view.AllAgentWork() {
		asked := view.Stored(id).Intent
		all[id] = promise{
			projectID: work.ProjectID, need: placement.Need{Count: work.Hosts, Size: asked.Size, Zones: asked.Zones},
			cost: work.Cost, placed: len(work.Proxies), probed: len(work.Probed),
		}
	}
	for id, granted := range g.recent {
		if known := all[id]; known.cost == granted.cost || time.Since(granted.grantedAt) > grantLifetime {
			delete(g.recent, id)
		} else {
			granted.placed, granted.probed = known.placed, known.probed
			all[id] = granted
		}
	}
	return all
}

// settle forgets a grant as soon as the rows show it, or a deletion that follows would not free its room.
func (a *Agents) settle(loadBalancerID string) {
	var cost proxies.Cost
	a.ovn.Read(func(view ovn.View) { cost = view.AgentWork(loadBalancerID).Cost })
	a.grants.mu.Lock()
	defer a.grants.mu.Unlock()
	if cost == a.grants.recent[loadBalancerID].cost {
		delete(a.grants.recent, loadBalancerID)
	}
}

// networksOf leaves out a VIP's provider network, unless the VIP is held. The proxies are then behind a router there.
func (a *Agents) networksOf(ctx context.Context, balancer messages.LoadBalancer, held bool) (all [][]string) {
	for _, id := range proxies.NamedSubnets(balancer) {
		var behindRouter bool
		a.ovn.Read(func(view ovn.View) {
			behindRouter = !held && slices.ContainsFunc(balancer.VIPs, func(vip messages.VIP) bool {
				port, _ := view.Port(vip.PortID)
				_, provider := view.Switch(port.NetworkID)
				return vip.SubnetID == id && provider
			})
		})
		if networks, _ := a.neutron.PhysicalNetworks(ctx, id); !behindRouter {
			all = append(all, networks)
		}
	}
	return all
}

// countPromises adds up a project's load balancers, and takes from the hosts and the quota what any does not have yet.
func countPromises(r *placement.Request, hosts placement.Hosts, projectID string, promises map[string]promise, made map[string]int) {
	for id, p := range promises {
		if p.projectID == projectID {
			r.Project = proxies.Cost{Proxies: r.Project.Proxies + p.cost.Proxies, Ports: r.Project.Ports + p.cost.Ports}
			if p.need.Size.Hosts == r.Need.Size.Hosts {
				r.Reserved = r.Reserved.Plus(p.need.Count, p.need.Size.Reserved())
			}
		}
		hosts.Choose(p.need.Count-p.placed, p.need, placement.Constraints{})
		r.Quota.Used += max(p.cost.Ports-proxies.ProbersPerSubnet*p.probed-made[id], 0)
	}
}
