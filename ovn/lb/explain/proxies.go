package explain

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/paths"
	"ovnlb/ovn/lb/proxies"
)

// sendsTo reports whether any request to the listener could reach the pool.
func sendsTo(listener messages.Listener, poolID string) bool {
	return listener.PoolID == poolID ||
		slices.ContainsFunc(listener.Policies, func(p messages.Policy) bool { return p.PoolID == poolID && p.InForce() })
}

// proxies looks at the way from the clients to the proxies, and from there to a member of a proxied pool.
func (e *explainer) proxies(member messages.Member, port observed.Port) {
	intent := e.stored.Intent
	listeners := slices.DeleteFunc(slices.Clone(intent.Listeners), func(l messages.Listener) bool {
		return l.Disabled || !sendsTo(l, e.pool.ID)
	})
	if len(listeners) == 0 || intent.Disabled {
		return
	}
	if !intent.Held() && !proxies.HasRouter(intent, e.world) {
		e.blocked(true, "the VIP %s has no router, so no client reaches the proxies: add its subnet to a router",
			intent.VIPs[0].Address)
		return
	}
	var serving, troubled []string
	omitted := true
	for _, p := range intent.Registered {
		e.note(p.Isolated, "the proxy on %s reaches no member of some pool, so it gets connections only while "+
			"no other is healthy", p.Host)
		e.note(p.Unreachable, "the proxy on %s is cut off from the others: look at that host's tunnels", p.Host)
		e.note(p.Missed && !p.Outdated, "the proxy on %s still serves an earlier configuration, because its agent is silent", p.Host)
		e.note(len(p.Full) > 0, "the proxy on %s is at a listener's connection_limit, or at its flavor's connections, so new clients wait or are dropped", p.Host)
		e.note(len(p.AtLimit) > 0, "the proxy on %s is at its limit of %v, so clients wait: a larger flavor has more", p.Host, p.AtLimit)
		e.note(p.Blocked, "the proxy on %s has missed a change to the policies or the filters, so it is blocked "+
			"until its agent has made that change", p.Host)
		e.note(p.Outdated && !p.Blocked, "the proxy on %s has missed a change, so it gets connections only while "+
			"no other is healthy", p.Host)
		if intent.Held() && !p.Holds {
			continue
		}
		if !slices.ContainsFunc(listeners, func(l messages.Listener) bool { return proxies.Serves(p, l, e.stored.Health) }) {
			troubled = append(troubled, p.Host)
			continue
		}
		serving, omitted = append(serving, p.Host), omitted && slices.Contains(p.Revision.Omitted, member.ID)
	}
	e.blocked(slices.ContainsFunc(intent.Registered, proxies.Closed),
		"the proxies admit nobody, because their ports cannot have the VIP's security groups; `ovnlb agents` says why")
	e.blocked(intent.Held() && len(proxies.Carriers(intent)) == 0, "no proxy holds the VIP; `ovnlb agents` says why")
	e.note(intent.Held(), "one proxy at a time holds the VIP, because no router led to it when it began to serve")
	e.note(len(intent.VIPSettings.GroupIDs) > 0, "only the clients that the VIP's security groups admit get through: %s",
		strings.Join(intent.VIPSettings.GroupIDs, ", "))
	e.note(intent.VIPSettings.QoSPolicyID != "", "the QoS policy %s limits the traffic, and one proxy carries it all", intent.VIPSettings.QoSPolicyID)
	e.blocked(len(serving) == 0, "no proxy serves its listeners; `ovnlb agents` says why")
	e.blocked(len(serving) > 0 && omitted, "the proxies have no port in its subnet; `ovnlb agents` says why")
	e.confirm(len(serving) > 0, true, "its traffic comes from the proxy on %s", strings.Join(serving, " or "))
	e.note(len(serving) > 0 && len(troubled) > 0, "the proxy on %s gets no connections", strings.Join(troubled, " or "))
	e.rejections(member, listeners)
	e.checked("the way to the VIP", "the proxies")
	e.admitsClients(listeners)
	e.admitsProxies(member, port)
}

// FrontPort returns a port that has the VIP's security groups, if there are any.
func FrontPort(asked intent.Intent) (_ observed.FrontPort, exists bool) {
	if len(asked.VIPSettings.GroupIDs) == 0 || len(asked.Registered) == 0 || len(asked.Registered[0].Ports) == 0 {
		return observed.FrontPort{}, false
	}
	return asked.Registered[0].Ports[0], true
}

func (e *explainer) admitsClients(listeners []messages.Listener) {
	front, _ := FrontPort(e.stored.Intent)
	groups, shut := e.evidence.Ports[front.ID], 0
	for _, listener := range listeners {
		a := paths.Admit(groups, listener.Protocol, netip.AddrPortFrom(front.Address, listener.Port))
		if !a.Filtered || len(a.Obscure)+len(a.Prefixes)+len(a.Groups) > 0 {
			continue
		}
		const text = "no rule of the VIP's security groups admits %s port %d"
		shut++
		e.hindered(shut < len(listeners), text, strings.ToUpper(string(listener.Protocol)), listener.Port)
		e.blocked(shut == len(listeners), text, strings.ToUpper(string(listener.Protocol)), listener.Port)
		e.admit(listener.Protocol, netip.AddrPortFrom(front.Address, listener.Port), "", e.stored.Intent.VIPSettings.GroupIDs,
			[]netip.Prefix{paths.Everywhere(front.Address)})
	}
}

// rejections names what HAProxy does not serve as it was asked for, on the way to a member.
func (e *explainer) rejections(member messages.Member, listeners []messages.Listener) {
	objects := []messages.Object{{Kind: messages.KindPool, ID: e.pool.ID}, {Kind: messages.KindMember, ID: member.ID}}
	if e.pool.Monitor != nil {
		objects = append(objects, messages.Object{Kind: messages.KindMonitor, ID: e.pool.Monitor.ID})
	}
	for _, listener := range listeners {
		objects = slices.AppendSeq(objects, listener.All)
	}
	for _, object := range objects {
		if reason := proxies.Rejection(e.stored.Intent, object.ID); reason != "" {
			e.Rejections = append(e.Rejections, fmt.Sprintf("a proxy has rejected %s of the %s: %s", object.ID, object.Kind, reason))
		}
	}
}

// admitsProxies compares the member's security groups with the subnet that the proxies connect from.
func (e *explainer) admitsProxies(member messages.Member, port observed.Port) {
	groups, read := e.evidence.Ports[port.ID]
	source := e.stored.Intent.Subnets[member.SubnetID].Prefix
	if !read || !source.Contains(member.Address) {
		return
	}
	a := paths.Admit(groups, e.pool.Protocol, member.Endpoint())
	if len(a.Obscure) > 0 {
		e.note(true, "its security groups were not checked, because of the rule %#q", a.Obscure[0])
		return
	}
	e.checked("its security groups")
	if a.Filtered && !sets.Covers(a.Prefixes, source) {
		text := fmt.Sprintf("%s not all of %s on %s port %d, and the proxies may have any address there",
			describeGroups(groups.IDs), source, strings.ToUpper(string(e.pool.Protocol)), member.Port)
		shut := !slices.ContainsFunc(a.Prefixes, source.Overlaps)
		e.blocked(shut, "%s", text)
		e.note(!shut, "%s", text)
		e.admit(e.pool.Protocol, member.Endpoint(), port.ID, groups.IDs, []netip.Prefix{source})
	}
}
