package driver

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/octavia/models"
)

// The rules refuse what this provider does not offer. Those for updates take the old object too:
// a setting that is in place already does not block later changes.

func (d Driver) admitListener(listener models.Listener, old []string) error {
	if err := d.admitProtocol(listener.Protocol); err != nil {
		return err
	}
	if len(listener.L7Policies) > 0 && d.provider != messages.ProviderOVNLB {
		return messages.Unsupported("the OVN provider does not support L7 policies: use a proxy on the members" + useOVNLB)
	}
	if len(listener.AllowedCIDRs) == 0 || slices.Equal(listener.AllowedCIDRs, old) {
		return nil
	}
	if !d.Cache.Filterable(listener.LoadBalancerID) {
		return messages.Unsupported("allowed_cidrs cannot be enforced, because a router of this load balancer has " +
			"a port that is on no Neutron network: filter in the members' security groups")
	}
	if len(listener.AllowedCIDRs) <= len(old) {
		return nil
	}
	ranges := len(listener.AllowedCIDRs)
	lb, _ := d.Cache.LoadBalancer(listener.LoadBalancerID)
	for _, other := range lb.Listeners {
		if other.ID != listener.ID {
			ranges += len(other.AllowedCIDRs)
		}
	}
	return admitRanges(ranges)
}

// maxRanges bounds the flows that one load balancer's filters can cost each chassis.
const maxRanges = 1000

func admitRanges(count int) error {
	if count > maxRanges {
		return messages.Unsupported("the listeners of this load balancer would have %d allowed_cidrs in all, and the limit is %d: "+
			"merge neighbouring ranges, or filter in the members' security groups", count, maxRanges)
	}
	return nil
}

// admitSecurityGroups refuses what would look like protection. OVN balances a packet before it
// reaches any port, so the groups of the VIP's port never see it.
func (d Driver) admitSecurityGroups(groups, old []string) error {
	if d.provider != messages.ProviderOVNLB && slices.ContainsFunc(groups, func(id string) bool { return !slices.Contains(old, id) }) {
		return messages.Unsupported("the OVN provider cannot enforce vip_sg_ids: use allowed_cidrs, or the members' security groups" + useOVNLB)
	}
	return nil
}

// admitProtocol is for a protocol that the models know.
func (d Driver) admitProtocol(name string) error {
	if d.provider == messages.ProviderOVNLB || slices.Contains(messages.Protocols, messages.Protocol(strings.ToLower(name))) {
		return nil
	}
	if name == string(messages.Prometheus) {
		return messages.Unsupported("the OVN provider does not support protocol %q, because OVN keeps no statistics to export"+useOVNLB, name)
	}
	return messages.Unsupported("the OVN provider does not support protocol %.40q: use TCP, UDP or SCTP"+useOVNLB, name)
}

func (d Driver) admitPool(pool, old models.Pool, proxied bool) error {
	if err := d.admitProtocol(pool.Protocol); err != nil {
		return err
	}
	if proxied {
		return admitProxiedPool(pool)
	}
	if converted, _ := pool.Convert(); converted.Settings.Granularity.IsValid() && d.provider == messages.ProviderOVNLB {
		return messages.Unsupported("OVN cannot enforce persistence_granularity: leave it out%s", useProxy)
	}
	if pool.TLSEnabled && !old.TLSEnabled {
		return messages.Unsupported("the OVN provider does not support tls_enabled: "+
			"it passes traffic to members as the client sent it%s", d.proxyHint())
	}
	hashed := []messages.Algorithm{messages.SourceIPPort, messages.SourceIP, messages.RoundRobin}
	if !slices.Contains(hashed, messages.Algorithm(pool.Algorithm)) {
		return messages.Unsupported("the OVN provider does not support algorithm %.40q: use ROUND_ROBIN, SOURCE_IP_PORT or SOURCE_IP%s",
			pool.Algorithm, d.proxyHint())
	}
	if kind := pool.Persistence.Type; kind != "" && kind != "SOURCE_IP" {
		return messages.Unsupported("the OVN provider does not support session persistence %.40q: use SOURCE_IP%s",
			kind, d.proxyHint())
	}
	return nil
}

// admitNewPool covers the pool's children too.
func (d Driver) admitNewPool(ctx context.Context, pool models.Pool, lb messages.LoadBalancer) error {
	converted, err := pool.Convert()
	err = cmp.Or(err, d.admitPool(pool, models.Pool{}, lb.WouldProxy(converted)))
	if pool.Monitor != nil && err == nil {
		if err = d.admitMonitor(*pool.Monitor); err == nil {
			err = d.admitProbing(ctx, converted)
		}
	}
	if err != nil {
		return err
	}
	converted.Members = nil
	return d.admitMembers(ctx, converted, pool.Members, lb)
}

// admitMembers takes the pool as it is before the request.
func (d Driver) admitMembers(ctx context.Context, pool messages.Pool, members []models.Member, lb messages.LoadBalancer) error {
	var all, withoutSubnet []messages.Member
	for _, model := range members {
		member, err := model.Convert()
		all = append(all, member)
		inFamily := slices.ContainsFunc(lb.VIPs, func(vip messages.VIP) bool { return vip.Address.Is4() == member.Address.Is4() })
		switch err := cmp.Or(err, d.admitMonitorTarget(member)); {
		case err != nil:
			return err
		case !inFamily && pool.Protocol != messages.TCP && lb.WouldProxy(pool):
			return messages.Unsupported("UDP and SCTP stay in their address family, and no VIP has that of member %s: "+
				"make the load balancer with an additional VIP", member.Address)
		case lb.WouldProxy(pool):
			if err := admitProxiedMember(model, member, inFamily, pool); err != nil {
				return err
			}
		case !inFamily:
			return messages.Unsupported("the OVN provider cannot mix IPv4 and IPv6: no VIP has the family of member %s", member.Address)
		case member.SubnetID == "":
			withoutSubnet = append(withoutSubnet, member)
		}
	}
	if err := d.admitHandover(ctx, pool, all); err != nil {
		return err
	}
	if len(withoutSubnet) > 0 {
		// A batch leaves out the subnet of a member that already has one.
		hasSubnet := map[string]bool{}
		for _, member := range pool.Members {
			hasSubnet[member.ID] = member.SubnetID != ""
		}
		withoutSubnet = slices.DeleteFunc(withoutSubnet, func(member messages.Member) bool { return hasSubnet[member.ID] })
	}
	if len(withoutSubnet) == 0 {
		return nil
	}
	return d.admitWithoutSubnet(ctx, withoutSubnet, lb)
}

// admitWithoutSubnet accepts a member in the VIP's subnet, or on exactly one network behind the routers.
func (d Driver) admitWithoutSubnet(
	ctx context.Context, members []messages.Member, lb messages.LoadBalancer,
) (err error) {
	if lb.VIPs[0].SubnetID == "" { // the incumbent's rows do not hold it
		if lb, err = d.DriverAgent.LoadBalancer(ctx, lb.ID); err != nil {
			return err
		}
	}
	subnet, err := d.Neutron.Subnet(ctx, lb.VIPs[0].SubnetID)
	if err != nil {
		return err
	}
	var elsewhere []netip.Addr
	for _, member := range members {
		if !subnet.Prefix.Contains(member.Address) {
			elsewhere = append(elsewhere, member.Address)
		}
	}
	if len(elsewhere) == 0 {
		return nil
	}
	for i, networkIDs := range d.Ports.NetworksWith(elsewhere, lb, subnet) {
		if len(networkIDs) == 0 {
			return messages.Unsupported("member %s needs a subnet_id, since it is outside the VIP's subnet %s "+
				"and no port behind the VIP's routers has that address", elsewhere[i], subnet.Prefix)
		}
		if len(networkIDs) > 1 {
			return messages.Unsupported("member %s needs a subnet_id, since each of the networks %s has a port "+
				"with that address", elsewhere[i], strings.Join(networkIDs, ", "))
		}
	}
	return nil
}
