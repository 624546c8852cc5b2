package cloud

// FloatingIPDescription is what users have written on each.
const FloatingIPDescription = "the user's own words"

type FloatingIP struct {
	ID          string `json:"id"`
	Address     string `json:"floating_ip_address"`
	NetworkID   string `json:"floating_network_id"`
	RouterID    string `json:"router_id"`
	PortID      Ref    `json:"port_id"`
	Description string `json:"description"`
	Revision    int    `json:"revision_number"`

	centralised bool
}

// Associate gives a port a new floating IP from a provider subnet, through a router. It reports
// false if the port is gone or has one already.
func (n *Neutron) Associate(portID, routerID string, public Subnet) (FloatingIP, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	port, ip := n.ports[portID], FixedIP{SubnetID: public.ID}
	if port == nil || n.floatingOn[portID] != nil || n.allocate(public.NetworkID, &ip) != nil {
		return FloatingIP{}, false
	}
	fip := &FloatingIP{
		ID: NewID(), Address: ip.Address.String(), NetworkID: public.NetworkID, RouterID: routerID,
		PortID: Ref(portID), Description: FloatingIPDescription, Revision: 1,
	}
	n.floatingIPs[fip.ID], n.floatingOn[portID] = fip, fip
	n.ml2.writeNAT(*fip, *port)
	n.ml2.updatePort(*port, fip.Address)
	return *fip, true
}

// Disassociate takes away a port's floating IP, if it has one.
func (n *Neutron) Disassociate(portID string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if fip := n.floatingOn[portID]; fip != nil {
		n.disassociate(fip)
	}
}

// KeepCentralised makes Neutron centralise a port's floating IP, now and whenever it recomputes it.
func (n *Neutron) KeepCentralised(portID string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	fip := n.floatingOn[portID]
	fip.centralised = true
	n.ml2.writeNAT(*fip, *n.ports[portID])
}

// FloatingIP returns the floating IP of a port, or a zero one.
func (n *Neutron) FloatingIP(portID string) FloatingIP {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.floatingIP(portID)
}

func (n *Neutron) floatingIP(portID string) FloatingIP {
	if fip := n.floatingOn[portID]; fip != nil {
		return *fip
	}
	return FloatingIP{}
}

func (n *Neutron) disassociate(fip *FloatingIP) {
	port := n.ports[string(fip.PortID)]
	delete(n.floatingOn, port.ID)
	fip.PortID = ""
	n.ml2.removeNAT(*fip)
	n.ml2.updatePort(*port, "")
}
