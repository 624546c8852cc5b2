package model

import (
	"fmt"
	"strings"

	"ovnlb/test/cloud"
)

func probePortName(subnetID string) string { return "ovn-lb-hm-" + subnetID }

// auditPorts expects each VIP's port, one probe port on each monitored subnet, and no other of a provider's.
func (w *world) auditPorts() (findings []Finding) {
	vipPorts, probePorts := map[string]string{}, map[string]string{} // load balancers, by port id and name
	for _, lb := range w.living {
		for _, vip := range vips(lb) {
			vipPorts[vip.PortID] = lb.ID
		}
		for _, pool := range lb.Pools {
			for _, member := range pool.Members {
				if subnet := w.neutron.Subnet(w.homeOf(lb, member)); monitored(pool) && subnet.ID != "" {
					probePorts[probePortName(subnet.ID)] = lb.ID
				}
			}
		}
	}
	for _, port := range w.ports {
		switch {
		case vipPorts[port.ID] != "":
			delete(vipPorts, port.ID)
		case probePorts[port.Name] != "":
			delete(probePorts, port.Name)
		case strings.HasPrefix(port.Name, "ovn-lb-"):
			findings = append(findings, Finding{Leak, port.Name, "port " + port.ID})
		}
	}
	for _, missing := range []map[string]string{vipPorts, probePorts} {
		for port, id := range missing {
			findings = append(findings, Finding{MissingPort, id, port})
		}
	}
	return findings
}

// auditNAT expects a floating IP to be centralised while its port is a member of a load balancer
// that has one too or is on a provider network, and not if the port is no member. In between, Neutron decides.
func (w *world) auditNAT() (findings []Finding) {
	central := map[string]bool{} // by the port of each member
	for _, lb := range w.living {
		for _, pool := range lb.Pools {
			for _, member := range pool.Members {
				portID := w.portOf(lb, member).ID
				central[portID] = central[portID] || len(w.floatingIPs(lb)) > 0 || w.hasProviderVIP(lb)
			}
		}
	}
	for _, row := range w.nat {
		portID := row.Map("external_ids")["neutron:fip_port_id"]
		cleared := row.Text("logical_port") == "" && row.Text("external_mac") == ""
		if needed, member := central[portID]; needed && !cleared || !member && cleared {
			findings = append(findings, Finding{WrongNAT, portID, fmt.Sprintf("centralised is %t", cleared)})
		}
		if w.neutron.FloatingIP(portID).Description != cloud.FloatingIPDescription {
			findings = append(findings, Finding{WrongNAT, portID, "the floating IP's description changed"})
		}
	}
	return findings
}
