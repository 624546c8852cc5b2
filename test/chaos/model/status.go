package model

import (
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

func reported(lb *cloud.LoadBalancer) facts {
	have := facts{}
	for node := range lb.Nodes {
		have.set(node.Operating, node.Kind, node.ID)
	}
	return have
}

func (w *world) statuses(lb *cloud.LoadBalancer) facts {
	want := facts{}
	set := func(kind messages.Kind, id string, disabled cloud.AdminDown, status messages.Operating) messages.Operating {
		if disabled {
			status = messages.Offline
		}
		want.set(status, kind, id)
		return status
	}
	pools := map[*cloud.Pool]messages.Operating{}
	for _, pool := range lb.Pools {
		down := 0
		for _, member := range pool.Members {
			if set(messages.KindMember, member.ID, member.Disabled, w.memberStatus(lb, pool, member)) == messages.Down {
				down++
			}
		}
		if pool.Monitor != nil && isSCTP(pool) {
			set(messages.KindMonitor, pool.Monitor.ID, pool.Monitor.Disabled, messages.Down)
		} else if pool.Monitor != nil {
			set(messages.KindMonitor, pool.Monitor.ID, pool.Monitor.Disabled, messages.Online)
		}
		pools[pool] = set(messages.KindPool, pool.ID, pool.Disabled, poolStatus(pool, down))
	}
	seen := map[messages.Operating]bool{}
	for _, listener := range lb.Listeners {
		status := worst(map[messages.Operating]bool{pools[listener.Pool]: true})
		seen[set(messages.KindListener, listener.ID, listener.Disabled, status)] = true
	}
	set(messages.KindLoadBalancer, lb.ID, lb.Disabled, worst(seen))
	return want
}

// memberStatus is that of an enabled member.
func (w *world) memberStatus(lb *cloud.LoadBalancer, pool *cloud.Pool, member *cloud.Member) messages.Operating {
	port := w.portOf(lb, member)
	failing, probed := w.failing[probe{port.ID, member.Address, strconv.Itoa(member.Port), strings.ToLower(pool.Protocol)}]
	listening := slices.ContainsFunc(lb.Listeners, func(l *cloud.Listener) bool { return l.Pool == pool && !bool(l.Disabled) })
	unused := bool(lb.Disabled || pool.Disabled) || pool.ListenerID != "" && !listening
	switch {
	case !monitored(pool):
		return messages.NoMonitor
	case *member.Weight == 0:
		return messages.Draining
	case port.ID == "", failing, !unused && !isSCTP(pool) && (w.off[port.ID] || w.silent[port.ID]):
		return messages.Down
	case !probed && unused:
		return messages.Offline
	case isSCTP(pool):
		return messages.NoMonitor
	}
	return messages.Online
}

func poolStatus(pool *cloud.Pool, down int) messages.Operating {
	switch {
	case len(pool.Members) == 0 && pool.ListenerID == "":
		return messages.Offline
	case down == 0:
		return messages.Online
	case down == len(pool.Members):
		return messages.Down
	}
	return messages.Degraded
}

func worst(children map[messages.Operating]bool) messages.Operating {
	for _, status := range []messages.Operating{messages.Down, messages.Degraded} {
		if children[status] {
			return status
		}
	}
	return messages.Online
}
