package lb

import (
	"maps"
	"slices"
	"strings"

	"ovnlb/messages"
)

// The daemon has an administrator's credentials, and Octavia does not check every subnet that it hands over.
// An object that needs more of a subnet than the load balancer's project may do there is forbidden. It stays
// in the rows and shows ERROR, but gets no traffic, port, probe or attachment.

// keyForbidden lists the ids of a row's forbidden objects, so that every daemon leaves out the same ones.
const keyForbidden = "ovnlb:forbidden"

// Claim is what a member, a listener or the load balancer itself needs of one subnet.
type Claim struct {
	messages.Object
	SubnetID string
	Needs    messages.Access
}

// Rights is what Neutron has said about a load balancer's project.
type Rights struct {
	// ProjectID is empty if nothing is known.
	ProjectID string
	// Subnets leaves out those that Neutron was not asked about, or did not show.
	Subnets map[string]messages.Access
}

// Denies reports whether the claim is known to go beyond the rights.
func (r Rights) Denies(claim Claim) bool {
	access, known := r.Subnets[claim.SubnetID]
	return known && access < claim.Needs
}

// VIPProject returns the project of the main VIP's port, if OVN has that. It is the load balancer's own
// project, unless an earlier release or another provider accepted a port of someone else's.
func VIPProject(intent Intent, facts Facts) string {
	if len(intent.VIPs) == 0 {
		return ""
	}
	port, _ := facts.Port(intent.VIPs[0].PortID)
	return port.ProjectID
}

// RoutedBy reports whether one of a project's routers has an interface on a network. That proves the project's
// right to make ports there, because Neutron does not end a share while the project has a port.
func RoutedBy(projectID, networkID string, facts Facts) bool {
	return projectID != "" &&
		slices.ContainsFunc(facts.Interfaces(networkID), func(port RouterPort) bool { return port.ProjectID == projectID })
}

// HasVIPPortBeside reports whether a VIP's port belongs to the project, and is on the network of a subnet.
func HasVIPPortBeside(intent Intent, projectID, subnetID string, facts Facts) bool {
	return slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool {
		port, exists := facts.Port(vip.PortID)
		return exists && port.ProjectID == projectID && port.NetworkID == intent.Subnets[subnetID].NetworkID
	})
}

// OpenClaims lists those that only Neutron can decide. Most load balancers have none.
func OpenClaims(intent Intent, projectID string, facts Facts) (open []Claim) {
	routed := map[string]bool{}
	claim := func(kind messages.Kind, id, subnetID string, needs messages.Access) {
		if _, seen := routed[subnetID]; !seen {
			routed[subnetID] = RoutedBy(projectID, intent.Subnets[subnetID].NetworkID, facts)
		}
		if !routed[subnetID] && subnetID != "" {
			open = append(open, Claim{messages.Object{Kind: kind, ID: id}, subnetID, needs})
		}
	}
	for _, vip := range intent.VIPs {
		if port, exists := facts.Port(vip.PortID); !exists || port.ProjectID != projectID {
			claim(messages.KindLoadBalancer, intent.ID, vip.SubnetID, messages.ExternalAccess)
		}
		// Proxies get ports beside the VIP, unless it is on a provider network.
		if _, provider := facts.Switch(intent.Subnets[vip.SubnetID].NetworkID); !provider {
			for _, listener := range intent.Listeners {
				if intent.Proxies(listener) {
					claim(messages.KindListener, listener.ID, vip.SubnetID, messages.SharedAccess)
				}
			}
		}
	}
	for _, pool := range intent.Pools {
		byAgents := pool.ProbedByAgents()
		for _, member := range pool.Members {
			// Without a port, traffic goes through the project's routers, as that of its own servers could.
			claim(messages.KindMember, member.ID, member.SubnetID, messages.ExternalAccess)
			if subnetID := intent.portSubnet(pool, byAgents, member, facts); subnetID != "" {
				claim(messages.KindMember, member.ID, subnetID, messages.SharedAccess)
			}
		}
	}
	return open
}

// portSubnet returns the subnet in which a member needs a port of ours, if it needs any.
func (intent Intent) portSubnet(pool messages.Pool, byAgents bool, member messages.Member, facts Facts) (subnetID string) {
	switch {
	case pool.Proxied():
		subnetID = member.SubnetID
	case byAgents:
		subnetID, _, _ = intent.probeSubnet(member, facts)
	case pool.Monitored():
		subnetID = intent.subnetOf(member)
	}
	return subnetID
}

// Forbid returns the intent with the objects marked that the rights do not cover. Where the rights say
// nothing about a subnet, its objects stay as they were.
func Forbid(intent Intent, rights Rights, facts Facts) Intent {
	if rights.ProjectID == "" {
		return intent
	}
	forbidden := map[string]bool{}
	for _, claim := range OpenClaims(intent, rights.ProjectID, facts) {
		_, known := rights.Subnets[claim.SubnetID]
		if rights.Denies(claim) || !known && intent.Forbidden[claim.ID] {
			forbidden[claim.ID] = true
		}
	}
	// Octavia checks the port of the main VIP, but not those of the additional ones.
	for _, vip := range intent.VIPs[min(1, len(intent.VIPs)):] {
		port, _ := facts.Port(vip.PortID)
		if port.ProjectID != "" && port.ProjectID != rights.ProjectID && vip.PortID != intent.VIPs[0].PortID {
			forbidden[intent.ID] = true
		}
	}
	if intent.Forbidden = nil; len(forbidden) > 0 {
		intent.Forbidden = forbidden
	}
	return intent
}

// forbids reports whether a listener or a member is forbidden, by itself or with the whole load balancer.
func (intent Intent) forbids(id string) bool {
	return intent.Forbidden[id] || intent.Forbidden[intent.ID]
}

// permitted returns the intent without its forbidden listeners and members.
func (intent Intent) permitted() Intent {
	if len(intent.Forbidden) == 0 {
		return intent
	}
	listeners, pools := slices.Clone(intent.Listeners), slices.Clone(intent.Pools)
	for i, pool := range pools {
		pools[i].Members = slices.DeleteFunc(slices.Clone(pool.Members), func(m messages.Member) bool { return intent.forbids(m.ID) })
	}
	intent.Listeners, intent.Pools = slices.DeleteFunc(listeners, func(l messages.Listener) bool { return intent.forbids(l.ID) }), pools
	return intent
}

// NeedsProxies leaves out the listeners that are forbidden.
func (intent Intent) NeedsProxies() bool {
	return intent.Provider == messages.ProviderOVNLB &&
		slices.ContainsFunc(intent.Listeners, func(l messages.Listener) bool { return intent.Proxies(l) && !intent.forbids(l.ID) })
}

// permittedSites lists those to which the rows may be attached.
func (intent Intent) permittedSites() []site {
	if intent.Forbidden[intent.ID] {
		return nil
	}
	return intent.permitted().sites()
}

// noteForbidden gives the forbidden members of some pools their statuses.
func (intent Intent) noteForbidden(pools []messages.Pool, health map[string]messages.Operating) {
	for _, pool := range pools {
		for _, member := range pool.Members {
			if intent.forbids(member.ID) {
				health[member.ID] = unless(member.Disabled, messages.Down)
			}
		}
	}
}

func formatForbidden(intent Intent, listeners []messages.Listener, pools []messages.Pool) string {
	if len(intent.Forbidden) == 0 {
		return ""
	}
	own := map[string]bool{}
	for object := range (messages.LoadBalancer{ID: intent.ID, Listeners: listeners, Pools: pools}).All {
		if intent.Forbidden[object.ID] {
			own[object.ID] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(own)), ",")
}

func (d *decoder) readForbidden(text string) {
	for _, id := range splitList(text) {
		if d.Intent.Forbidden == nil {
			d.Intent.Forbidden = map[string]bool{}
		}
		d.Intent.Forbidden[id] = true
	}
}
