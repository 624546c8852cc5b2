// Package permissions decides which of a load balancer's objects go beyond the rights of its project.
//
// The daemon has an administrator's credentials, and Octavia does not check every subnet that it hands over.
// An object that needs more of a subnet than the load balancer's project may do there is forbidden. It stays
// in the rows and shows ERROR, but gets no traffic, port, probe or attachment.
package permissions

import (
	"cmp"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
)

// Claim is what a member, a listener or the load balancer itself needs of one subnet.
type Claim struct {
	messages.Object
	SubnetID string
	Needs    messages.Access
}

// Denied reports whether the claim is known to go beyond the rights.
func Denied(r observed.Rights, claim Claim) bool {
	access, known := r.Subnets[claim.SubnetID]
	return known && access < claim.Needs
}

// VIPProject returns the project of the main VIP's port, if OVN has that. It is the load balancer's own
// project, unless an earlier release or another provider accepted a port of someone else's.
func VIPProject(intent intent.Intent, facts observed.Facts) string {
	if len(intent.VIPs) == 0 {
		return ""
	}
	port, _ := facts.Port(intent.VIPs[0].PortID)
	return port.ProjectID
}

// OwnerOf returns the project that a load balancer counts against, also after its VIP's port has been deleted.
func OwnerOf(intent intent.Intent, facts observed.Facts) string {
	return cmp.Or(VIPProject(intent, facts), intent.Owner)
}

// RoutedBy reports whether one of a project's routers has an interface on a network. That proves the project's
// right to make ports there, because Neutron does not end a share while the project has a port.
func RoutedBy(projectID, networkID string, facts observed.Facts) bool {
	return projectID != "" &&
		slices.ContainsFunc(facts.Interfaces(networkID), func(port observed.RouterPort) bool { return port.ProjectID == projectID })
}

// HasVIPPortBeside reports whether a VIP's port belongs to the project, and is on the network of a subnet.
func HasVIPPortBeside(intent intent.Intent, projectID, subnetID string, facts observed.Facts) bool {
	return slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool {
		port, exists := facts.Port(vip.PortID)
		return exists && port.ProjectID == projectID && port.NetworkID == intent.Subnets[subnetID].NetworkID
	})
}

// OpenClaims lists those that only Neutron can decide. Most load balancers have none.
func OpenClaims(intent intent.Intent, projectID string, facts observed.Facts) (open []Claim) {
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
	for _, vip := range othersVIPs(intent, projectID, facts) {
		open = append(open, Claim{messages.Object{Kind: messages.KindLoadBalancer, ID: intent.ID}, vip.SubnetID, messages.OwnerAccess})
	}
	for _, pool := range intent.Pools {
		byAgents := pool.ProbedByAgents()
		for _, member := range pool.Members {
			// Without a port, traffic goes through the project's routers, as that of its own servers could.
			claim(messages.KindMember, member.ID, member.SubnetID, messages.ExternalAccess)
			if subnetID := portSubnet(intent, pool, byAgents, member, facts); subnetID != "" {
				claim(messages.KindMember, member.ID, subnetID, messages.SharedAccess)
			}
		}
	}
	return open
}

// othersVIPs lists the additional VIPs whose ports are another project's. Octavia checks only the main VIP's port.
func othersVIPs(intent intent.Intent, projectID string, facts observed.Facts) (vips []messages.VIP) {
	for _, vip := range intent.VIPs[min(1, len(intent.VIPs)):] {
		if port, _ := facts.Port(vip.PortID); port.ProjectID != "" && port.ProjectID != projectID && vip.PortID != intent.VIPs[0].PortID {
			vips = append(vips, vip)
		}
	}
	return vips
}

// portSubnet returns the subnet in which a member needs a port of ours, if it needs any.
func portSubnet(intent intent.Intent, pool messages.Pool, byAgents bool, member messages.Member, facts observed.Facts) (subnetID string) {
	switch {
	case pool.Proxied():
		subnetID = member.SubnetID
	case byAgents:
		subnetID, _, _ = locate.ProbeSubnet(intent, member, facts)
	case pool.Monitored():
		subnetID = intent.SubnetOf(member)
	}
	return subnetID
}

// LostAddress reports whether a VIP's port has been deleted, and Neutron has given its address to another port.
// The load balancer would take that port's traffic.
func LostAddress(intent intent.Intent, facts observed.Facts) bool {
	return slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool {
		_, exists := facts.Port(vip.PortID)
		return !exists && vip.PortID != "" && facts.AddressTaken(intent.Subnets[vip.SubnetID].NetworkID, vip.Address)
	})
}

// Forbid returns the intent with the objects marked that the rights do not cover. Where the rights say
// nothing about a subnet, its objects stay as they were.
func Forbid(intent intent.Intent, rights observed.Rights, facts observed.Facts) intent.Intent {
	if rights.ProjectID == "" {
		return intent
	}
	forbidden := map[string]bool{}
	for _, claim := range OpenClaims(intent, rights.ProjectID, facts) {
		_, known := rights.Subnets[claim.SubnetID]
		if Denied(rights, claim) || !known && intent.Forbidden[claim.ID] {
			forbidden[claim.ID] = true
		}
	}
	for _, vip := range othersVIPs(intent, rights.ProjectID, facts) {
		if port, _ := facts.Port(vip.PortID); port.InUse {
			forbidden[intent.ID] = true
		}
	}
	for _, vip := range intent.VIPs { // A port on another network gives no right to the address.
		subnet, known := intent.Subnets[vip.SubnetID]
		if port, exists := facts.Port(vip.PortID); exists && known && port.NetworkID != subnet.NetworkID {
			forbidden[intent.ID] = true
		}
	}
	if LostAddress(intent, facts) {
		forbidden[intent.ID] = true
	}
	if intent.Forbidden = nil; len(forbidden) > 0 {
		intent.Forbidden = forbidden
	}
	return intent
}
