package inspect

import (
	"cmp"
	"net/netip"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

// StatusTree is a load balancer as its rows describe it, with operating statuses.
type StatusTree struct {
	Provider    messages.Provider  `json:"provider"`
	Name        string             `json:"name"`
	Status      messages.Operating `json:"status"`
	Origin      stored.Origin      `json:"origin"`
	VIPs        []netip.Addr       `json:"vips"`
	FloatingIPs []string           `json:"floating_ips"`
	Listeners   []ListenerStatus   `json:"listeners"`
	Pools       []PoolStatus       `json:"pools"`
	// Proxies holds those that the rows have in service.
	Proxies []ProxyStatus `json:"proxies,omitempty"`
	// L7 has the statuses of the listeners' policies and rules, by id.
	L7 map[string]messages.Operating `json:"l7,omitempty"`
}

type ProxyStatus struct {
	intent.Proxy
	Condition proxies.Condition `json:"condition"`
}

type ListenerStatus struct {
	messages.Listener
	Status messages.Operating `json:"status"`
}

type PoolStatus struct {
	ID        string                `json:"id"`
	Protocol  messages.Protocol     `json:"protocol"`
	Algorithm messages.Algorithm    `json:"algorithm"`
	Settings  messages.PoolSettings `json:"settings,omitzero"`
	Status    messages.Operating    `json:"status"`
	Monitor   *MonitorStatus        `json:"monitor"`
	Members   []MemberStatus        `json:"members"`
}

type MonitorStatus struct {
	messages.Monitor
	Status messages.Operating `json:"status"`
}

type MemberStatus struct {
	messages.Member
	Status messages.Operating `json:"status"`
	// Probes has the last result of each host agent that should probe the member.
	Probes []messages.AgentResult `json:"probes,omitempty"`
}

func newStatusTree(state stored.State, stored stored.Stored, facts observed.Facts) *StatusTree {
	intent, statuses := stored.Intent, stored.Tree()
	of := func(kind messages.Kind, id string) messages.Operating {
		return statuses[messages.Object{Kind: kind, ID: id}]
	}
	tree := &StatusTree{
		Name: intent.Name, Status: of(messages.KindLoadBalancer, intent.ID), Origin: stored.Origin,
		FloatingIPs: state.Rows[0].FloatingIPs(), Provider: cmp.Or(intent.Provider, messages.ProviderOVN),
		L7: map[string]messages.Operating{},
	}
	for _, vip := range intent.VIPs {
		tree.VIPs = append(tree.VIPs, vip.Address)
	}
	for _, listener := range intent.Listeners {
		tree.Listeners = append(tree.Listeners, ListenerStatus{listener, of(messages.KindListener, listener.ID)})
	}
	for object, status := range statuses {
		if object.Kind == messages.KindPolicy || object.Kind == messages.KindRule {
			tree.L7[object.ID] = status
		}
	}
	for _, proxy := range intent.Registered {
		tree.Proxies = append(tree.Proxies, ProxyStatus{proxy, proxies.ConditionOf(proxy, stored.Health)})
	}
	for _, pool := range intent.Pools {
		status := PoolStatus{ID: pool.ID, Protocol: pool.Protocol, Algorithm: pool.Algorithm, Settings: pool.Settings,
			Status: of(messages.KindPool, pool.ID)}
		if pool.Monitor != nil {
			status.Monitor = &MonitorStatus{*pool.Monitor, of(messages.KindMonitor, pool.Monitor.ID)}
		}
		for _, member := range pool.Members {
			status.Members = append(status.Members, MemberStatus{
				member, of(messages.KindMember, member.ID), facts.AgentResults(member.ID),
			})
		}
		tree.Pools = append(tree.Pools, status)
	}
	return tree
}
