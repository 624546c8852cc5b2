package roster

import (
	"slices"

	"ovnlb/actors/agents/placement"
	"ovnlb/ovn"
)

// Describe returns the agent's host as placement sees it, without its load.
func (a Agent) Describe(view ovn.View) placement.Host {
	_, drained := view.Evictions().Drained[a.Host]
	host := placement.Host{Name: a.Host, Open: a.RunsProxies() && !drained, Doubtful: a.Outdated || a.Offer.Unbounded != "", Offer: a.Offer}
	if chassis, known := view.Chassis(a.Host); known {
		host.Zones, host.Reaches = slices.Clone(chassis.Zones), map[string]bool{}
		for _, network := range chassis.PhysicalNetworks {
			host.Reaches[network] = true
		}
	}
	return host
}

// Hosts describes them all, with the room that their proxies have reserved.
func Hosts(agents []Agent, view ovn.View) (hosts placement.Hosts) {
	for _, agent := range agents {
		hosts = append(hosts, agent.Describe(view))
	}
	for site := range view.ProxySites {
		hosts.Count(site.Host, view.Stored(site.LoadBalancerID).Intent.Size)
	}
	return hosts
}
