package driver

import (
	"context"
	"fmt"
	"slices"

	"ovnlb/messages"
	"ovnlb/octavia/models"
	"ovnlb/ovn/lb/intent"
)

// maxProxySubnets bounds the Neutron ports, and the devices, that one proxy can cost.
const maxProxySubnets = 32

const useProxy = `, or a pool of protocol HTTP, PROXY or PROXYV2, or a new load balancer whose flavor leaves proxy_tcp and proxy_udp on`

// proxyHint ends a refusal of something that a proxy could do.
func (d Driver) proxyHint() string {
	if d.provider == messages.ProviderOVNLB {
		return useProxy
	}
	return useOVNLB
}

func (d Driver) offer(verb messages.Verb, secrets []messages.Secret) {
	if len(secrets) > 0 && verb != messages.Delete && d.provider == messages.ProviderOVNLB {
		d.Agents.Offer(secrets)
	}
}

// current returns the load balancer as it is before the request.
func (d Driver) current(ctx context.Context, id string) (messages.LoadBalancer, error) {
	if stored, ok := d.Cache.LoadBalancer(id); ok {
		return stored, nil
	}
	return d.DriverAgent.LoadBalancer(ctx, id)
}

// suspectClearedSNI has the certificates read from Octavia after an update that does not name them.
// Octavia drops an empty sni_container_refs from the call, whatever else changes.
func (d Driver) suspectClearedSNI(o *messages.ListenerOperation) {
	if o.Verb != messages.Update || slices.Contains(o.Changes, messages.FieldSNI) || d.provider != messages.ProviderOVNLB {
		return
	}
	stored, _ := d.Cache.LoadBalancer(o.LoadBalancerID)
	if listener := stored.Listener(o.Target.ID); listener != nil && len(listener.Settings.SNI) > 0 {
		o.Changes, o.Listener.Settings.SNI = append(o.Changes, messages.FieldSNI), []messages.SecretID{messages.SecretUnread}
	}
}

func admitProxiedPool(pool models.Pool) error {
	algorithms := []messages.Algorithm{messages.RoundRobin, messages.LeastConnections, messages.SourceIP, messages.SourceIPPort}
	persistences := []messages.Persistence{"", messages.BySourceIP, messages.ByHTTPCookie, messages.ByAppCookie}
	switch {
	case !slices.Contains(algorithms, messages.Algorithm(pool.Algorithm)):
		return messages.Unsupported("the provider ovnlb does not support algorithm %.40q", pool.Algorithm)
	case !slices.Contains(persistences, messages.Persistence(pool.Persistence.Type)):
		return messages.Unsupported("the provider ovnlb does not support session persistence %.40q", pool.Persistence.Type)
	}
	return nil
}

// admitProxiedMember takes any family, as long as the proxies will have a port in it.
func admitProxiedMember(model models.Member, member messages.Member, hasVIPFamily bool, pool messages.Pool) error {
	known := func(old messages.Member) bool { return old.ID == member.ID }
	switch {
	case !messages.Probeable(member.Address):
		return messages.Unsupported("member %s must have a unicast address that is not loopback or link-local", member.Address)
	case model.VNICType == "direct":
		return messages.Unsupported("the provider ovnlb does not support request_sriov")
	case member.SubnetID == "" && !hasVIPFamily && !slices.ContainsFunc(pool.Members, known):
		return messages.Unsupported("member %s needs a subnet_id, since no VIP has its address family", member.Address)
	}
	return nil
}

// admitResult looks at the load balancer as the operation would leave it. Whether a listener has a
// proxy depends on its pool and on the flavor, so no object can be judged by itself.
func (d Driver) admitResult(ctx context.Context, operation messages.Operation) (err error) {
	h := operation.Head()
	if d.provider != messages.ProviderOVNLB || h.Verb == messages.Delete || h.Verb == messages.Failover {
		return nil
	}
	var before messages.LoadBalancer
	if !h.Is(messages.Create, messages.KindLoadBalancer) {
		if before, err = d.current(ctx, h.LoadBalancerID); err != nil {
			return err
		}
	}
	before.Provider = messages.ProviderOVNLB
	after := intent.Apply(intent.Intent{LoadBalancer: before}, operation).LoadBalancer
	// What was already wrong must not keep the user from changing something else.
	old := d.objections(before)
	for _, objection := range d.objections(after) {
		if !slices.Contains(old, objection) {
			return messages.Unsupported("%s", objection)
		}
	}
	if err := admitSize(before, after); err != nil {
		return err
	}
	held, err := d.admitWay(ctx, before, after)
	if err != nil {
		return err
	}
	return d.Agents.Admit(ctx, before, after, held)
}

// objections lists the settings that nothing would carry out.
func (d Driver) objections(balancer messages.LoadBalancer) (all []string) {
	object := func(when bool, format string, arguments ...any) {
		if when {
			all = append(all, fmt.Sprintf(format, arguments...))
		}
	}
	vip, own, count := balancer.VIPSettings, d.Cache.AddressesOf(balancer), intent.Intent{LoadBalancer: balancer}.ProxyCount()
	for _, listener := range balancer.Listeners {
		s, pool := listener.Settings, balancer.Pool(listener.PoolID)
		// Clients make a listener before its pool, and a TCP listener that has none may yet get a proxied one.
		proxied := balancer.Proxies(listener) || pool == nil && listener.Protocol == messages.TCP
		readsHTTP := s.Application == messages.HTTP || s.Application == messages.TerminatedHTTPS
		object(!proxied && s.ConnectionLimit > 0,
			"OVN cannot enforce connection_limit on port %d: use no limit%s", listener.Port, useProxy)
		object(!proxied && listener.Protocol == messages.TCP && shorter(s.Timeouts, d.Timeouts),
			"OVN ends no connection, so it cannot enforce the short timeouts on port %d: use the defaults%s",
			listener.Port, useProxy)
		object(!readsHTTP && len(listener.Policies) > 0 && !carriesHTTP(balancer, listener),
			"nothing could enforce L7 policies on port %d: they need a listener of protocol HTTP or TERMINATED_HTTPS, "+
				"or one of protocol TCP whose pools are all of protocol HTTP", listener.Port)
		object(proxied && slices.Contains(s.TLS.Versions, "SSLv3"), "HAProxy no longer speaks SSLv3, which port %d asks for", listener.Port)
		object(proxied && balancer.Size.Connections > 0 && s.ConnectionLimit > balancer.Size.Connections*count,
			"connection_limit on port %d is more than the %d connections that the flavor gives the proxies",
			listener.Port, balancer.Size.Connections*count)
		object(balancer.Proxies(listener) && loopsBack(balancer, listener, own),
			"a member would send the connections of port %d back to that listener", listener.Port)
		object(!proxied && len(vip.GroupIDs) > 0, "OVN cannot enforce vip_sg_ids on port %d: use allowed_cidrs%s", listener.Port, useProxy)
		object(!proxied && vip.QoSPolicyID != "",
			"OVN cannot enforce vip_qos_policy_id on port %d: put the policy on the floating IP%s", listener.Port, useProxy)
		object(len(vip.GroupIDs) > 0 && listener.Protocol == messages.TCP && (listener.Port == messages.HealthPort || listener.Port == messages.PeerPort),
			"with vip_sg_ids, the proxies need TCP port %d for themselves", listener.Port)
		object(len(listener.Policies) > models.MaxPolicies,
			"the listener on port %d can have at most %d L7 policies", listener.Port, models.MaxPolicies)
		if pool != nil {
			byCookie := pool.Settings.Persistence == messages.ByHTTPCookie || pool.Settings.Persistence == messages.ByAppCookie
			object(byCookie && !readsHTTP && pool.Settings.Application != messages.HTTP,
				"persistence by cookie needs a listener or a pool that speaks HTTP, which those on port %d do not", listener.Port)
		}
	}
	subnets := map[string]bool{}
	for _, pool := range balancer.Pools {
		object(slices.Contains(pool.Settings.TLS.Versions, "SSLv3"), "HAProxy no longer speaks SSLv3, which pool %s asks for", pool.ID)
		for _, member := range pool.Members {
			if pool.Proxied() {
				subnets[member.SubnetID] = true
			}
		}
	}
	object(len(subnets) > maxProxySubnets, "the members of a load balancer's proxied pools can be in at most %d subnets: "+
		"leave out the subnet of those that the VIP's router reaches", maxProxySubnets)
	return all
}

// carriesHTTP reports whether a listener runs over TCP, and leads only to pools that speak HTTP.
func carriesHTTP(balancer messages.LoadBalancer, listener messages.Listener) bool {
	return listener.Protocol == messages.TCP && !slices.ContainsFunc(balancer.Pools, func(pool messages.Pool) bool {
		return listener.Uses(pool.ID) && pool.Settings.Application != messages.HTTP
	})
}

// shorter reports whether a user has asked for connections to end sooner than by default.
func shorter(asked, defaults messages.Timeouts) bool {
	less := func(asked, usual int) bool { return asked > 0 && asked < usual }
	return less(asked.ClientData, defaults.ClientData) || less(asked.MemberData, defaults.MemberData) ||
		less(asked.MemberConnect, defaults.MemberConnect)
}

// maxHeldVIPs is the default of Neutron's max_allowed_address_pair.
const maxHeldVIPs = 10

// admitWay reports whether the proxies would hold the VIPs, which leaves OVN nothing to balance.
func (d Driver) admitWay(ctx context.Context, before, after messages.LoadBalancer) (held bool, err error) {
	if held = d.Cache.Held(after.ID); after.NeedsProxies() && !before.NeedsProxies() {
		subnets := map[string]messages.Subnet{}
		for _, vip := range after.VIPs {
			if subnets[vip.SubnetID], err = d.Neutron.Subnet(ctx, vip.SubnetID); err != nil {
				return false, err
			}
		}
		held = !d.Cache.HasRouter(after, subnets)
	}
	if direct := after.DirectListeners(); held && len(direct) > 0 {
		return false, messages.Unsupported("the proxies must hold this VIP, because no router led to it, and OVN can then not "+
			"serve port %d: use a load balancer of its own for that%s", direct[0].Port, useProxy)
	}
	if held && len(after.VIPs) > maxHeldVIPs {
		return false, messages.Unsupported("the proxies can hold at most %d VIPs that no router leads to: give each subnet a router", maxHeldVIPs)
	}
	return held, nil
}
