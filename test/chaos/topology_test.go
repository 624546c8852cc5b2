package chaos

import (
	"slices"
	"strings"
	"time"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// topology is small, so that load balancers share backends, probe ports, routers and NAT rows.
type topology struct {
	public cloud.Subnet
	// home and home6 are one network. It and routed are on the router, which has a gateway.
	home, home6, routed cloud.Subnet
	// roaming joins and leaves the router. distant has a router of its own.
	roaming, distant cloud.Subnet
	router           string
	servers          map[cloud.Subnet][]cloud.Port
}

func newTopology(n *cloud.Neutron) *topology {
	t := &topology{
		public: n.AddProviderNetwork("198.18.0.0/16"), home: n.AddNetwork("10.1.0.0/16"), routed: n.AddNetwork("10.2.0.0/16"),
		roaming: n.AddNetwork("10.3.0.0/16"), distant: n.AddNetwork("10.4.0.0/16"), servers: map[cloud.Subnet][]cloud.Port{},
	}
	t.home6 = n.AddSubnet(t.home, "fd00:1::/64")
	t.router = n.AddRouter(t.home, t.home6, t.routed)
	n.SetGateway(t.router, t.public)
	n.AddRouter(t.distant)
	for _, subnet := range []cloud.Subnet{t.home, t.home6, t.routed, t.roaming, t.distant} {
		t.servers[subnet] = n.AddServers(subnet, 3)
	}
	return t
}

const backendPort = 8080

// server favours some subnets, so that the probe ports of the others come and go.
func (t *topology) server(d dice) cloud.Port {
	subnet := pick(d, t.home, t.routed)
	if d.percent(15) {
		subnet = pick(d, t.roaming, t.distant, t.home6)
	}
	return pick(d, t.servers[subnet]...)
}

// stir makes the changes that are nobody's fault: to health, floating IPs and routers.
func (r *round) stir(d dice) {
	t, neutron := r.topology, r.cloud.Neutron
	var roamingPort string
	for r.pause(d.upTo(200 * time.Millisecond)) {
		switch roll := d.IntN(10); {
		case roll < 5:
			backend := cloud.Backend{Server: t.server(d), Port: backendPort, Protocol: pick(d, "tcp", "udp")}
			status := pick(d, "online", "offline")
			r.cloud.Probe(status, backend)
			r.history.note("probe of %s over %s is %s", backend.Server.Address(), backend.Protocol, status)
		case roll < 9:
			r.toggleFloatingIP(d)
		case roamingPort == "":
			roamingPort = neutron.Plug(t.router, t.roaming).ID
			r.history.note("roaming network plugged")
		default:
			neutron.DeletePort(roamingPort)
			roamingPort = ""
			r.history.note("roaming network unplugged")
		}
	}
}

func (r *round) toggleFloatingIP(d dice) {
	t, neutron, wantVIP := r.topology, r.cloud.Neutron, d.percent(75)
	known := r.cloud.Octavia.LoadBalancers()
	ports := neutron.Ports(func(p cloud.Port) bool {
		// A tenant learns of a VIP port from Octavia, and so never of one whose creation failed.
		isVIP := slices.ContainsFunc(known, func(lb *cloud.LoadBalancer) bool { return p.DeviceID == messages.VIPDeviceID(lb.ID) })
		isServer := strings.HasPrefix(p.DeviceOwner, "compute:")
		return (p.SubnetID() == t.home.ID || p.SubnetID() == t.routed.ID) && (wantVIP && isVIP || !wantVIP && isServer)
	})
	if len(ports) == 0 {
		return
	}
	port := pick(d, ports...)
	fip, associated := neutron.Associate(port.ID, t.router, t.public)
	if !associated {
		neutron.Disassociate(port.ID)
	}
	r.history.note("floating IP of %s %s is %q", port.ID, port.Name, fip.Address)
}
