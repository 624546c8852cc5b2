package model

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// world is one look at a cloud.
type world struct {
	neutron *cloud.Neutron
	living  []*cloud.LoadBalancer
	ports   []cloud.Port
	rows    map[string][]cloud.Balancer // by name
	helpers map[string][]cloud.Balancer // auxiliary rows, by load balancer
	// off and silent hold the ports that are down, and those on a chassis that does not answer.
	off, silent     map[string]bool
	failing         map[probe]bool // has every backend that OVN has a result for
	filters, copies []filter
	nat             []cloud.Row
}

type probe struct{ portID, address, port, protocol string }

func observe(c *cloud.Cloud) *world {
	w := &world{
		neutron: c.Neutron, ports: c.Neutron.Ports(func(cloud.Port) bool { return true }),
		rows: map[string][]cloud.Balancer{}, failing: map[probe]bool{}, filters: readFilters(c), copies: readCopies(c), nat: c.NB.Select("NAT"),
		helpers: map[string][]cloud.Balancer{},
	}
	for _, lb := range c.Octavia.LoadBalancers() {
		if lb.Provisioning != messages.Deleted {
			w.living = append(w.living, lb)
		}
	}
	for _, row := range c.Balancers() {
		w.rows[row.Name] = append(w.rows[row.Name], row)
		if rest, ok := strings.CutPrefix(row.Name, "ovnlb-"); ok {
			id, _, _ := strings.Cut(rest, "_")
			w.helpers[id] = append(w.helpers[id], row)
		}
	}
	w.off, w.silent = portsDown(c), portsOnSilentHosts(c)
	for _, row := range c.SB.Select("Service_Monitor") {
		key := probe{row.Text("logical_port"), row.Text("ip"), row.Text("port"), row.Text("protocol")}
		w.failing[key] = row.Text("status") == "offline" || row.Text("status") == "error"
	}
	return w
}

// vips lists the main VIP and the additional ones alike.
func vips(lb *cloud.LoadBalancer) []cloud.AdditionalVIP {
	main := cloud.AdditionalVIP{Address: lb.Address, SubnetID: lb.SubnetID, PortID: lb.PortID}
	return append([]cloud.AdditionalVIP{main}, lb.AdditionalVIPs...)
}

func (w *world) floatingIPs(lb *cloud.LoadBalancer) (addresses []string) {
	for _, vip := range vips(lb) {
		if fip := w.neutron.FloatingIP(vip.PortID); fip.Address != "" {
			addresses = append(addresses, fip.Address)
		}
	}
	return addresses
}

// fronts lists every address at which clients reach the load balancer.
func (w *world) fronts(lb *cloud.LoadBalancer) []string {
	addresses := w.floatingIPs(lb)
	for _, vip := range vips(lb) {
		addresses = append(addresses, vip.Address)
	}
	return addresses
}

func subnetOf(lb *cloud.LoadBalancer, member *cloud.Member) string {
	if member.SubnetID == "" {
		return lb.SubnetID
	}
	return string(member.SubnetID)
}

// portOf returns a zero port for a member whose address has none.
func (w *world) portOf(lb *cloud.LoadBalancer, member *cloud.Member) cloud.Port {
	address := cloud.FixedIP{SubnetID: w.homeOf(lb, member), Address: netip.MustParseAddr(member.Address)}
	return w.firstPort(func(p cloud.Port) bool { return slices.Contains(p.FixedIPs, address) })
}

// firstPort returns the match with the lowest id, or a zero port.
func (w *world) firstPort(test func(cloud.Port) bool) cloud.Port {
	if i := slices.IndexFunc(w.ports, test); i >= 0 {
		return w.ports[i]
	}
	return cloud.Port{}
}

func monitored(pool *cloud.Pool) bool { return pool.Monitor != nil && !bool(pool.Monitor.Disabled) }

func isIPv6(address string) bool { return strings.Contains(address, ":") }

func endpoint(address string, port int) string { return net.JoinHostPort(address, strconv.Itoa(port)) }
