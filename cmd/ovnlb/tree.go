package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"ovnlb/actors/inspect"
	"ovnlb/messages"
)

// node is one line of a tree.
type node struct {
	text     string
	children []node
}

func leaf(text string) node { return node{text: printable(text)} }

// drawing turns a status tree into lines.
type drawing struct{ inspect.StatusTree }

// object returns its line, with its name if it has one, and below that whatever is known about it alone.
func (d drawing) object(status messages.Operating, text, id string) node {
	text = fmt.Sprintf("%s  %s  (%s)", text, status, id)
	if name := d.Names[id]; name != "" {
		text += "  " + name
	}
	n := leaf(text)
	if reason := d.Rejected[id]; reason != "" {
		n.children = append(n.children, leaf("rejected by a proxy: "+reason))
	}
	for _, certificate := range d.Certificates {
		if certificate.UserID == id {
			n.children = append(n.children, leaf(describeCertificate(certificate)))
		}
	}
	return n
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
	d := drawing{tree}
	root := d.object(tree.Status, title(name)+" "+fronts, id)
	listened := map[string]bool{}
	poolNodes := func(id string) (nodes []node) {
		for _, pool := range tree.Pools {
			if pool.ID == id {
				nodes, listened[id] = []node{d.pool(pool)}, true
			}
		}
		return nodes
	}
	for _, proxy := range tree.Proxies {
		root.children = append(root.children, proxyNode(proxy))
	}
	for _, proxy := range tree.Starting {
		root.children = append(root.children, leaf(strings.TrimSuffix("proxy on "+proxy.Host+"  starting: "+proxy.Problem, ": ")))
	}
	if tree.Shortage != "" {
		root.children = append(root.children, leaf("no host can take another proxy: "+tree.Shortage))
	}
	for _, listener := range tree.Listeners {
		protocol := cmp.Or(strings.ToLower(applicationOf(listener.Settings.Application, listener.Protocol)), string(listener.Protocol))
		text := fmt.Sprintf("listener %s/%d", protocol, listener.Port)
		if len(listener.AllowedCIDRs) > 0 {
			text += fmt.Sprint(" from ", listener.AllowedCIDRs)
		}
		child := d.object(listener.Status, text, listener.ID)
		for _, policy := range listener.Policies {
			own := d.policy(policy)
			own.children = append(own.children, poolNodes(policy.PoolID)...)
			child.children = append(child.children, own)
		}
		child.children = append(child.children, poolNodes(listener.PoolID)...)
		root.children = append(root.children, child)
	}
	for _, pool := range tree.Pools {
		if !listened[pool.ID] {
			root.children = append(root.children, d.pool(pool))
		}
	}
	return root
}

// applicationOf tells SCTP from UDP, for which the proxies have one application.
func applicationOf(application messages.Application, protocol messages.Protocol) string {
	if application == messages.ProxiedUDP {
		return strings.ToUpper(string(protocol))
	}
	return string(application)
}

func proxyNode(proxy inspect.ProxyStatus) node {
	var addresses []string
	for _, port := range proxy.Ports {
		addresses = append(addresses, port.Address.String())
	}
	n := node{text: printable(fmt.Sprintf("proxy on %s %s  %s", proxy.Host, strings.Join(addresses, " "), proxy.Condition))}
	if proxy.Holds {
		n.text += ", holds the VIP"
	}
	if len(proxy.Full) > 0 {
		n.children = append(n.children, leaf("it has all the connections that a connection_limit or the flavor allows"))
	}
	if proxy.Silent {
		n.children = append(n.children, leaf("its agent does not report on it, so that is the last that was known"))
	}
	if proxy.Problem != "" {
		n.children = append(n.children, leaf(proxy.Problem))
	}
	return n
}

func (d drawing) policy(policy messages.Policy) node {
	n := d.object(d.L7[policy.ID], strings.TrimSpace(fmt.Sprint("policy ", policy.Action, " ", policy.URL)), policy.ID)
	for _, rule := range policy.Rules {
		subject := strings.TrimSpace(rule.Type + " " + rule.Key)
		if rule.Invert {
			subject += " not"
		}
		text := fmt.Sprintf("rule %s %s %q", subject, rule.Compare, rule.Value)
		n.children = append(n.children, d.object(d.L7[rule.ID], text, rule.ID))
	}
	return n
}

func (d drawing) pool(pool inspect.PoolStatus) node {
	n := d.object(pool.Status, strings.TrimSpace(fmt.Sprint("pool ", pool.Algorithm, " ", applicationOf(pool.Settings.Application, pool.Protocol))), pool.ID)
	if monitor := pool.Monitor; monitor != nil {
		text := fmt.Sprintf("monitor every %d s", monitor.Interval)
		if monitor.Type != "" {
			text = fmt.Sprint(monitor.Type, " ", text)
		}
		n.children = append(n.children, d.object(monitor.Status, text, monitor.ID))
	}
	for _, member := range pool.Members {
		text := "member " + member.Endpoint().String()
		if member.Weight != 1 {
			text += fmt.Sprint(" weight ", member.Weight)
		}
		if member.Backup {
			text += " backup"
		}
		child := d.object(member.Status, text, member.ID)
		for _, line := range describeRecent(member.Recent) {
			child.children = append(child.children, leaf(line))
		}
		for _, probe := range member.Probes {
			result := fmt.Sprintf("agent %s: %s, from %s", probe.Host, cmp.Or(probe.Detail, "no result"), probe.Source)
			child.children = append(child.children, node{text: printable(result)})
		}
		n.children = append(n.children, child)
	}
	return n
}
