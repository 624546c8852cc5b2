package placement

import (
	"cmp"
	"math"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/proxies"
)

// leastReserve is the part of the hosts' room, and of the port quota, that only replacements may use.
const leastReserve = 0.15

// Request is a change that makes a load balancer cost more.
type Request struct {
	Need Need
	More proxies.Cost
	// Project is what its project's load balancers cost so far, and Reserved what their proxies have of these hosts.
	Project  proxies.Cost
	Reserved messages.Resources
	// Budget is the operator's. Where it is zero, a project may have as much as is still free, so that however many
	// ask without end, something is left for the next.
	Budget proxies.Cost
	// Quota counts as used the ports that are promised and not yet made.
	Quota messages.Quota
}

// Admit returns a refusal that the tenant can read, or nil.
func (all Hosts) Admit(r Request) error {
	return cmp.Or(all.admitProxies(r), admitPorts(r))
}

func (all Hosts) admitProxies(r Request) error {
	if r.Need.Count == 0 {
		return nil
	}
	fit := slices.DeleteFunc(slices.Clone(all), func(h Host) bool { return !h.Open || h.Unfit(r.Need) != "" })
	switch {
	case r.More.Proxies == 0 && (len(fit) > 0 || !slices.ContainsFunc(all, func(h Host) bool { return h.Open })):
		return nil // Its proxies can be changed while their agents are away.
	case len(fit) == 0:
		return messages.Unsupported("no host can run this load balancer's proxies, because %s: ask your cloud's operator",
			all.explain(r.Need, Constraints{}))
	case len(fit) < r.Need.Size.Proxies:
		return messages.Unsupported("the flavor has %d proxies, and only %d hosts can run them: choose a smaller one",
			r.Need.Size.Proxies, len(fit))
	case r.Budget.Proxies > 0 && r.Project.Proxies+r.More.Proxies > r.Budget.Proxies:
		return messages.Unsupported("this project's load balancers would have %d proxies, and its budget is %d: "+
			"delete some, or ask your cloud's operator", r.Project.Proxies+r.More.Proxies, r.Budget.Proxies)
	}
	count := min(r.Need.Count, len(fit))
	chosen, _ := fit.Choose(count, r.Need, Constraints{})
	var whole, reserved, largest messages.Resources
	for _, h := range fit {
		whole, reserved = whole.Plus(1, h.Offer.Resources), reserved.Plus(1, h.Reserved)
		largest = messages.Resources{MemoryMiB: max(largest.MemoryMiB, h.Offer.MemoryMiB), CPUs: max(largest.CPUs, h.Offer.CPUs)}
	}
	reserve := leastReserve
	if len(fit) > count { // The others can then take over from any one host.
		reserve = max(reserve, largest.Share(whole))
	}
	// A proxy that reserves no processor is not kept out by those that have reserved them all.
	if r.Need.Size.CPUs == 0 {
		reserved.CPUs, r.Reserved.CPUs = 0, 0
	}
	switch free := 1 - reserve - reserved.Share(whole); {
	case len(chosen) < count || free < -1e-9:
		return messages.Unsupported("the hosts have no room for this load balancer's proxies, for lack of %s: "+
			"choose a smaller flavor, or ask your cloud's operator", scarcer(reserved.Plus(count-len(chosen), r.Need.Size.Reserved()), whole))
	case r.Budget.Proxies == 0 && r.Project.Proxies > 0 && r.Reserved.Plus(count, r.Need.Size.Reserved()).Share(whole) > free:
		return messages.Unsupported("this project's proxies would have more of the hosts' room than is left for all others, " +
			"which is its budget: delete some load balancers, or ask your cloud's operator")
	}
	return nil
}

func scarcer(reserved, whole messages.Resources) string {
	if (messages.Resources{CPUs: reserved.CPUs}).Share(whole) == reserved.Share(whole) {
		return "processors"
	}
	return "memory"
}

func admitPorts(r Request) error {
	held, free := r.Project.Ports+r.More.Ports, math.MaxInt
	if r.Quota.Limit >= 0 {
		free = r.Quota.Limit - int(math.Ceil(leastReserve*float64(r.Quota.Limit))) - r.Quota.Used - r.More.Ports
	}
	switch budget := cmp.Or(r.Budget.Ports, free); {
	case r.More.Ports <= 0:
	case free < 0:
		return messages.Unsupported("the cloud has no more ports for proxies and probes: ask your cloud's operator to raise their quota")
	case held > budget && (r.Project.Ports > 0 || r.Budget.Ports > 0):
		return messages.Unsupported("this project's proxies and probes would have %d ports, and its budget is %d: each proxy has "+
			"one in every subnet that a member names, so delete a load balancer, use fewer subnets, or ask your cloud's operator", held, budget)
	}
	return nil
}
