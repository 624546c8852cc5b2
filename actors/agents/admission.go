package agents

import (
	"cmp"
	"context"
	"slices"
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

// Admit refuses a change for which the hosts, the port quota or the project's budget have no room.
func (a *Agents) Admit(ctx context.Context, before, after messages.LoadBalancer) error {
	was, now := proxies.CostOf(before), proxies.CostOf(after)
	r := placement.Request{
		Need: placement.Need{Count: now.Proxies, Size: after.Size, Zones: after.Zones}, Budget: a.config.Budget,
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
	var err error
	if r.Quota, err = a.neutron.PortQuota(ctx); err != nil {
		r.Quota.Limit = -1
	}
	r.Need.Networks = a.networksOf(ctx, after)
	agents := a.roster.Agents()
	var hosts placement.Hosts
	a.ovn.Read(func(view ovn.View) {
		hosts = roster.Hosts(agents, view)
		countPromises(&r, hosts, cmp.Or(permissions.VIPProject(intent.Intent{LoadBalancer: after}, view), after.ProjectID), view)
	})
	return hosts.Admit(r)
}

// networksOf leaves out a VIP's provider network, since the proxies may be behind a router there.
func (a *Agents) networksOf(ctx context.Context, balancer messages.LoadBalancer) (all [][]string) {
	for _, id := range proxies.NamedSubnets(balancer) {
		var behindRouter bool
		a.ovn.Read(func(view ovn.View) {
			behindRouter = slices.ContainsFunc(balancer.VIPs, func(vip messages.VIP) bool {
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

// countPromises adds up a project's load balancers. It also counts the proxies and ports that any has been promised
// and does not have yet, or a burst of requests would all be given the same room.
func countPromises(r *placement.Request, hosts placement.Hosts, projectID string, view ovn.View) {
	made := map[string]int{}
	for site, ports := range view.ProxySites {
		made[site.LoadBalancerID] += ports
	}
	for id, work := range view.AllAgentWork() {
		asked := view.Stored(id).Intent
		if work.ProjectID == projectID {
			r.Project = proxies.Cost{Proxies: r.Project.Proxies + work.Cost.Proxies, Ports: r.Project.Ports + work.Cost.Ports}
			if asked.Size.Hosts == r.Need.Size.Hosts {
				r.Reserved = r.Reserved.Plus(min(work.Cost.Proxies, work.Hosts), asked.Size.Reserved())
			}
		}
		if missing := work.Hosts - len(work.Proxies); missing > 0 {
			hosts.Choose(missing, placement.Need{Size: asked.Size, Zones: asked.Zones}, placement.Standing{})
		}
		r.Quota.Used += max(work.Cost.Ports-proxies.ProbersPerSubnet*len(work.Probed)-made[id], 0)
	}
}
