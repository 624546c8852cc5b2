package inspect

import (
	"cmp"
	"net/netip"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/stored"
)

// Identity is what a support ticket may say about a load balancer. It is known even while the load
// balancer has no rows, if Octavia was asked.
type Identity struct {
	Name      string `json:"name,omitzero"`
	ProjectID string `json:"project_id,omitzero"`
	VIP       string `json:"vip,omitzero"`
	// Provisioning is empty unless Octavia was asked.
	Provisioning messages.Provisioning `json:"provisioning_status,omitzero"`
}

// subject is one load balancer, as OVN and Octavia describe it together.
type subject struct {
	id string
	Identity
	stored       stored.Stored
	floatingIPs  []string
	work         ovn.AgentWork
	certificates []Certificate
}

func (r Routes) subject(id string, octavia overview) subject {
	s, summary := subject{id: id}, octavia.of(id)
	s.Identity = Identity{summary.Name, summary.ProjectID, summary.VIP, summary.Provisioning}
	r.OVN.Read(func(view ovn.View) {
		s.stored, s.work = view.Stored(id), view.AgentWork(id)
		if vips := s.stored.Intent.VIPs; len(vips) > 0 {
			port, _ := view.Port(vips[0].PortID)
			s.ProjectID, s.VIP = cmp.Or(s.ProjectID, port.ProjectID), vips[0].Address.String()
		}
		if s.stored.Exposed {
			s.floatingIPs = view.State(id).Rows[0].FloatingIPs()
		}
	})
	s.certificates = certificatesOf(s.stored.Intent.LoadBalancer, s.work, time.Now())
	// Rows that ovn-octavia-provider wrote hold no name.
	s.Name = cmp.Or(s.stored.Intent.Name, s.Name)
	return s
}

// subjects yields the load balancers that have rows.
func (r Routes) subjects(yield func(subject) bool) {
	var ids []string
	r.OVN.Read(func(view ovn.View) { ids = view.LoadBalancerIDs() })
	for _, id := range ids {
		if s := r.subject(id, overview{}); s.stored.Origin != stored.Absent && !yield(s) {
			return
		}
	}
}

func (s subject) operating() messages.Operating {
	return s.stored.Tree()[messages.Object{Kind: messages.KindLoadBalancer, ID: s.id}]
}

// fronts lists the addresses that clients connect to.
func (s subject) fronts() (addresses []netip.Addr) {
	for _, text := range append([]string{s.VIP}, s.floatingIPs...) {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	for i, vip := range s.stored.Intent.VIPs {
		if i > 0 {
			addresses = append(addresses, vip.Address)
		}
	}
	return addresses
}

func (s subject) members(yield func(messages.Member) bool) {
	for _, pool := range s.stored.Intent.Pools {
		for _, member := range pool.Members {
			if !yield(member) {
				return
			}
		}
	}
}
