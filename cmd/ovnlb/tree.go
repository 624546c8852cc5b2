package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"ovnlb/actors/inspect"
	"ovnlb/messages"
)

// node is one line of a tree.
type node struct {
	text     string
	children []node
}

func newNode(status messages.Operating, text, id string) node {
	return node{text: printable(fmt.Sprintf("%s  %s  (%s)", text, status, id))}
}

func (n node) print(out io.Writer, branch, indent string) {
	fmt.Fprintln(out, branch+n.text)
	for i, child := range n.children {
		if i < len(n.children)-1 {
			child.print(out, indent+"├─ ", indent+"│  ")
		} else {
			child.print(out, indent+"└─ ", indent+"   ")
		}
	}
}

func loadBalancerNode(id, name string, tree inspect.StatusTree) node {
	fronts := strings.Trim(fmt.Sprint(tree.VIPs), "[]")
	if len(tree.FloatingIPs) > 0 {
		fronts += ", floating " + strings.Join(tree.FloatingIPs, " ")
	}
	root := newNode(tree.Status, title(name)+" "+fronts, id)
	listened := map[string]bool{}
	poolNodes := func(id string) (nodes []node) {
		for _, pool := range tree.Pools {
			if pool.ID == id {
				nodes, listened[id] = []node{poolNode(pool)}, true
			}
		}
		return nodes
	}
	for _, proxy := range tree.Proxies {
		root.children = append(root.children, proxyNode(proxy))
	}
	for _, listener := range tree.Listeners {
		protocol := cmp.Or(strings.ToLower(string(listener.Settings.Application)), string(listener.Protocol))
		text := fmt.Sprintf("listener %s/%d", protocol, listener.Port)
		if len(listener.AllowedCIDRs) > 0 {
			text += fmt.Sprint(" from ", listener.AllowedCIDRs)
		}
		child := newNode(listener.Status, text, listener.ID)
		for _, policy := range listener.Policies {
			own := policyNode(policy, tree.L7)
			own.children = append(own.children, poolNodes(policy.PoolID)...)
			child.children = append(child.children, own)
		}
		child.children = append(child.children, poolNodes(listener.PoolID)...)
		root.children = append(root.children, child)
	}
	for _, pool := range tree.Pools {
		if !listened[pool.ID] {
			root.children = append(root.children, poolNode(pool))
		}
	}
	return root
}

func proxyNode(proxy inspect.ProxyStatus) node {
	var addresses []string
	for _, port := range proxy.Ports {
		addresses = append(addresses, port.Address.String())
	}
	n := node{text: printable(fmt.Sprintf("proxy on %s %s  %s", proxy.Host, strings.Join(addresses, " "), proxy.Condition))}
	for _, id := range slices.Sorted(maps.Keys(proxy.Rejected)) {
		n.children = append(n.children, node{text: printable("rejected " + id + ": " + proxy.Rejected[id])})
	}
	return n
}

func policyNode(policy messages.Policy, statuses map[string]messages.Operating) node {
	n := newNode(statuses[policy.ID], strings.TrimSpace(fmt.Sprint("policy ", policy.Action, " ", policy.URL)), policy.ID)
	for _, rule := range policy.Rules {
		subject := strings.TrimSpace(rule.Type + " " + rule.Key)
		if rule.Invert {
			subject += " not"
		}
		text := fmt.Sprintf("rule %s %s %q", subject, rule.Compare, rule.Value)
		n.children = append(n.children, newNode(statuses[rule.ID], text, rule.ID))
	}
	return n
}

func poolNode(pool inspect.PoolStatus) node {
	n := newNode(pool.Status, strings.TrimSpace(fmt.Sprint("pool ", pool.Algorithm, " ", pool.Settings.Application)), pool.ID)
	if monitor := pool.Monitor; monitor != nil {
		text := fmt.Sprintf("monitor every %d s", monitor.Interval)
		if monitor.Type != "" {
			text = fmt.Sprint(monitor.Type, " ", text)
		}
		n.children = append(n.children, newNode(monitor.Status, text, monitor.ID))
	}
	for _, member := range pool.Members {
		text := "member " + member.Endpoint().String()
		if member.Weight != 1 {
			text += fmt.Sprint(" weight ", member.Weight)
		}
		if member.Backup {
			text += " backup"
		}
		child := newNode(member.Status, text, member.ID)
		for _, probe := range member.Probes {
			result := fmt.Sprintf("agent %s: %s, from %s", probe.Host, cmp.Or(probe.Detail, "no result"), probe.Source)
			child.children = append(child.children, node{text: printable(result)})
		}
		n.children = append(n.children, child)
	}
	return n
}
