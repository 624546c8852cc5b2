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
	for _, listener := range tree.Listeners {
		text := fmt.Sprintf("listener %s/%d", listener.Protocol, listener.Port)
		if len(listener.AllowedCIDRs) > 0 {
			text += fmt.Sprint(" from ", listener.AllowedCIDRs)
		}
		child := newNode(listener.Status, text, listener.ID)
		for _, pool := range tree.Pools {
			if pool.ID == listener.PoolID {
				child.children, listened[pool.ID] = []node{poolNode(pool)}, true
			}
		}
		root.children = append(root.children, child)
	}
	for _, pool := range tree.Pools {
		if !listened[pool.ID] {
			root.children = append(root.children, poolNode(pool))
		}
	}
	return root
}

func poolNode(pool inspect.PoolStatus) node {
	n := newNode(pool.Status, "pool "+string(pool.Algorithm), pool.ID)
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
