package ovn

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
)

// agentPorts indexes the ports that are named like those of host agents. A tenant can name a port so too,
// and only the project tells which are ours.
type agentPorts struct {
	proxies index[string, *port] // by load balancer
	probers index[string, *port] // by subnet
	// sites counts the ports of each proxy.
	sites map[projectSite]int
}

type projectSite struct {
	projectID string
	messages.ProxySite
}

func newAgentPorts() agentPorts {
	return agentPorts{index[string, *port]{}, index[string, *port]{}, map[projectSite]int{}}
}

func (u *update) listAgentPort(p *port) {
	if site, ok := p.proxySite(); ok {
		u.countProxy(p, site, 1)
		u.agentPorts.proxies.add(site.LoadBalancerID, p)
	} else if subnetID, _, ok := p.proberSite(); ok {
		u.agentPorts.probers.add(subnetID, p)
		u.notice.ProberSubnets = append(u.notice.ProberSubnets, subnetID)
	}
}

func (u *update) unlistAgentPort(p, old *port) {
	if site, ok := old.proxySite(); ok {
		u.agentPorts.proxies.remove(site.LoadBalancerID, p)
		u.countProxy(old, site, -1)
	} else if subnetID, _, ok := old.proberSite(); ok {
		u.agentPorts.probers.remove(subnetID, p)
		u.notice.ProberSubnets = append(u.notice.ProberSubnets, subnetID)
	}
}

func (u *update) countProxy(p *port, site messages.ProxySite, change int) {
	u.wake(site.LoadBalancerID, messages.CauseAgents)
	key := projectSite{p.projectID, site}
	if u.agentPorts.sites[key] += change; u.agentPorts.sites[key] == 0 {
		delete(u.agentPorts.sites, key)
	}
}

func (p *port) proxySite() (messages.ProxySite, bool) {
	if p.owner != messages.ProxyOwner {
		return messages.ProxySite{}, false
	}
	return messages.ProxySiteOf(p.label)
}

func (p *port) proberSite() (subnetID, host string, ok bool) {
	if p.owner != messages.ProberOwner {
		return "", "", false
	}
	return messages.ProberPortOf(p.label)
}

// AgentPort is a Neutron port for one host's agent.
type AgentPort struct {
	ID, Host, ProjectID, NetworkID, MAC, Mark string
	Addresses                                 []netip.Addr
	// SubnetID is set for a prober's port, and Proxy for a proxy's.
	SubnetID string
	Proxy    messages.ProxySite
}

// AddressIn returns the port's address in a subnet, with the length of that subnet's prefix.
func (p AgentPort) AddressIn(subnet messages.Subnet) (netip.Prefix, bool) {
	i := slices.IndexFunc(p.Addresses, subnet.Prefix.Contains)
	if i < 0 || p.NetworkID != subnet.NetworkID || p.MAC == "" {
		return netip.Prefix{}, false
	}
	return netip.PrefixFrom(p.Addresses[i], subnet.Prefix.Bits()), true
}

// ProxyPorts lists a project's ports for the proxies of one load balancer, lowest id first.
func (v View) ProxyPorts(projectID, loadBalancerID string) []AgentPort {
	return describeAgentPorts(projectID, v.north.agentPorts.proxies[loadBalancerID])
}

// ProberPorts is like ProxyPorts, for the ports from which agents probe a subnet.
func (v View) ProberPorts(projectID, subnetID string) []AgentPort {
	return describeAgentPorts(projectID, v.north.agentPorts.probers[subnetID])
}

// HasProxyPorts reports whether any project has a port that is named for a proxy of the load balancer.
func (v View) HasProxyPorts(loadBalancerID string) bool {
	return len(v.north.agentPorts.proxies[loadBalancerID]) > 0
}

// ProxyPortOwners lists the load balancers of which that is true.
func (v View) ProxyPortOwners() []string {
	return slices.Collect(maps.Keys(v.north.agentPorts.proxies))
}

// ProberSubnets lists those for which any project has a port that is named like a prober's.
func (v View) ProberSubnets() []string { return slices.Sorted(maps.Keys(v.north.agentPorts.probers)) }

// ProxySites yields the proxies for which the agents' project has ports, each with the number of those.
func (v View) ProxySites(yield func(messages.ProxySite, int) bool) {
	for key, ports := range v.north.agentPorts.sites {
		if key.projectID == v.agents.projectID && !yield(key.ProxySite, ports) {
			return
		}
	}
}

func describeAgentPorts(projectID string, named []*port) (ports []AgentPort) {
	for _, p := range named {
		if p.projectID == projectID {
			ports = append(ports, p.describeForAgent())
		}
	}
	slices.SortFunc(ports, func(a, b AgentPort) int { return cmp.Compare(a.ID, b.ID) })
	return ports
}

func (p *port) describeForAgent() AgentPort {
	port := AgentPort{ID: p.id, Mark: p.mark, ProjectID: p.projectID, NetworkID: observed.NetworkOf(p.switchName)}
	if site, ok := p.proxySite(); ok {
		port.Proxy, port.Host = site, site.Host
	} else {
		port.SubnetID, port.Host, _ = p.proberSite()
	}
	for _, text := range p.addresses {
		if mac, _, found := strings.Cut(text, " "); found {
			port.MAC = mac
		}
	}
	for where := range p.locations {
		port.Addresses = append(port.Addresses, where.address)
	}
	return port
}
