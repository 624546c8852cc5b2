package inspect

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"ovnlb/actors/agents"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/explain"
	"ovnlb/ovn/lb/intent"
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
	// Starting holds the proxies that have yet to enter service. Shortage says why no host takes one that is missing.
	Starting []agents.Proxy `json:"starting,omitempty"`
	Shortage string         `json:"shortage,omitzero"`
	// Held means that one proxy at a time holds the VIPs, because no router answers for them.
	Held        bool                 `json:"held,omitzero"`
	VIPSettings messages.VIPSettings `json:"vip_settings,omitzero"`
	// Migration is the phase of one that is not finished.
	Migration messages.Phase `json:"migration,omitzero"`
	// Rejected has, by id, why a proxy does not serve an object as it was asked for.
	Rejected     map[string]string `json:"rejected,omitempty"`
	Certificates []Certificate     `json:"certificates,omitempty"`
	// Names has those of the listeners, pools, policies and members, by id, if Octavia was asked.
	Names map[string]string `json:"names,omitempty"`
}

type ProxyStatus struct {
	intent.Proxy
	Condition proxies.Condition `json:"condition"`
	// Silent means that its agent does not report on it, so that the condition is the last one known.
	Silent bool `json:"silent,omitzero"`
	// Problem says why it does not serve, or what it lacks.
	Problem string `json:"problem,omitzero"`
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
	// Recent is set for a member that HAProxy serves, if the proxies were asked.
	Recent *explain.Recent `json:"recent,omitzero"`
}

func newStatusTree(state stored.State, stored stored.Stored, facts ovn.View) *StatusTree {
	intent, statuses := stored.Intent, stored.Tree()
	of := func(kind messages.Kind, id string) messages.Operating {
		return statuses[messages.Object{Kind: kind, ID: id}]
	}
	tree := &StatusTree{
		Name: intent.Name, Status: of(messages.KindLoadBalancer, intent.ID), Origin: stored.Origin,
		FloatingIPs: state.Rows[0].FloatingIPs(), Provider: cmp.Or(intent.Provider, messages.ProviderOVN),
		L7: map[string]messages.Operating{}, Held: intent.Held(), VIPSettings: intent.VIPSettings, Rejected: map[string]string{},
		Migration: facts.Migration(intent.ID).Phase,
	}
	for _, vip := range intent.VIPs {
		tree.VIPs = append(tree.VIPs, vip.Address)
	}
	for _, listener := range intent.Listeners {
		tree.Listeners = append(tree.Listeners, ListenerStatus{listener, of(messages.KindListener, listener.ID)})
	}
	for object, status := range statuses {
		if object.IsL7() {
			tree.L7[object.ID] = status
		}
	}
	tree.addProxies(stored, facts)
	for _, pool := range intent.Pools {
		status := PoolStatus{ID: pool.ID, Protocol: pool.Protocol, Algorithm: pool.Algorithm, Settings: pool.Settings,
			Status: of(messages.KindPool, pool.ID)}
		if pool.Monitor != nil {
			status.Monitor = &MonitorStatus{*pool.Monitor, of(messages.KindMonitor, pool.Monitor.ID)}
		}
		for _, member := range pool.Members {
			status.Members = append(status.Members, MemberStatus{
				member, of(messages.KindMember, member.ID), facts.AgentResults(member.ID), nil,
			})
		}
		tree.Pools = append(tree.Pools, status)
	}
	return tree
}

func (t *StatusTree) addProxies(decoded stored.Stored, view ovn.View) {
	id := decoded.Intent.ID
	for _, proxy := range decoded.Intent.Registered {
		t.Proxies = append(t.Proxies, ProxyStatus{Proxy: proxy, Condition: proxies.ConditionOf(proxy, decoded.Health), Silent: true})
		for objectID := range proxy.Rejected {
			if reason := proxies.Rejection(decoded.Intent, objectID); reason != "" {
				t.Rejected[objectID] = reason
			}
		}
	}
	t.Shortage = view.Shortage(id).Reason
	for _, placed := range view.AgentWork(id).Proxies {
		described := agents.DescribeProxy(view, id, placed)
		i := slices.IndexFunc(t.Proxies, func(p ProxyStatus) bool { return p.ID == described.ID })
		if i < 0 {
			t.Starting = append(t.Starting, described)
			continue
		}
		// A rejection stands beside its object, and the shortage beside the load balancer.
		objectID, _, _ := strings.Cut(described.Problem, ": ")
		rejection := t.Rejected[objectID] != "" && slices.ContainsFunc(decoded.Intent.Objects(), func(o messages.Object) bool { return o.ID == objectID })
		if t.Proxies[i].Silent = placed.State == nil; !rejection && (t.Shortage == "" || !strings.HasSuffix(described.Problem, t.Shortage)) {
			t.Proxies[i].Problem = described.Problem
		}
	}
}
