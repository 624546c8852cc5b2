// Package placement decides which hosts get proxies, and whether there is room for more. It does no I/O and reads no clock.
package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ovnlb/messages"
)

// Host is one with an agent.
type Host struct {
	Name string
	// Open means that its agent is live and has HAProxy, and that it is not drained.
	Open bool
	// Doubtful hosts come last: the agent is outdated, or cannot bound its proxies.
	Doubtful bool
	Offer    messages.Offer
	Zones    []string
	// Reaches has its physical networks. It is nil if OVN does not know the host, and then nothing is ruled out.
	Reaches map[string]bool

	Reserved messages.Resources
	Proxies  int
}

// Need is what a load balancer asks of the hosts of its proxies.
type Need struct {
	Count int
	Size  messages.Size
	Zones []string
	// Holds means that the proxies hold the VIPs.
	Holds bool
	// Networks has, for each subnet that tunnels do not lead to, the physical networks of which a host needs one.
	Networks [][]string
}

// Connects reports whether the host has one of a subnet's physical networks, or the subnet needs none.
func (h Host) Connects(physical []string) bool {
	return h.Reaches == nil || len(physical) == 0 || slices.ContainsFunc(physical, func(name string) bool { return h.Reaches[name] })
}

// Unfit says why a host is not meant for such proxies, whatever its load. It is empty if it is.
func (h Host) Unfit(need Need) string {
	switch {
	case h.Offer.Label != need.Size.Hosts && need.Size.Hosts != "":
		return fmt.Sprintf("lack the label %q", need.Size.Hosts)
	case h.Offer.Label != need.Size.Hosts:
		return "are kept for other flavors"
	case len(need.Zones) > 0 && h.zoneFor(need) == "":
		return "are outside the availability zone"
	case slices.ContainsFunc(need.Networks, func(physical []string) bool { return !h.Connects(physical) }):
		return "do not reach all its networks"
	case need.Holds && !h.Offer.Keepalived:
		return "lack keepalived, which a VIP with no router needs"
	case need.Size.Connections > h.Offer.Connections:
		return "cannot take so many connections"
	}
	return ""
}

func (h Host) zoneFor(need Need) string {
	for _, zone := range h.Zones {
		if len(need.Zones) == 0 || slices.Contains(need.Zones, zone) {
			return zone
		}
	}
	return ""
}

// fill is the share of the host that would be reserved with so many more proxies.
func (h Host) fill(more int, size messages.Size) float64 {
	return h.Reserved.Plus(more, size.Reserved()).Share(h.Offer.Resources)
}

func (h *Host) add(count int, size messages.Size) {
	h.Reserved, h.Proxies = h.Reserved.Plus(count, size.Reserved()), h.Proxies+count
}

// Hosts are in the order of their names.
type Hosts []Host

// Find returns nil for a host that has no agent.
func (all Hosts) Find(name string) *Host {
	if i, found := slices.BinarySearchFunc(all, name, func(h Host, name string) int { return cmp.Compare(h.Name, name) }); found {
		return &all[i]
	}
	return nil
}

// Count notes a proxy that a host already has.
func (all Hosts) Count(name string, size messages.Size) {
	if h := all.Find(name); h != nil {
		h.add(1, size)
	}
}

// Constraints say how a load balancer's present proxies bear on the place of its next one. Each list has hosts.
type Constraints struct {
	// Staying have a proxy that is to stay, and Taken cannot have another for now.
	Staying, Taken []string
	// Vacated have one that the new ones replace, whose room can be counted as free.
	Vacated []string
	// Refused have lately failed to give it a port or to start its proxy.
	Refused []string
}

// Choose picks hosts for so many proxies, and reserves their room. It spreads them over zones first, and then takes
// the emptiest hosts. If it finds too few, it also says why.
func (all Hosts) Choose(count int, need Need, constraints Constraints) (chosen []string, reason string) {
	for range count {
		best := all.best(need, constraints)
		if best == nil {
			return chosen, all.explain(need, constraints)
		}
		best.add(1, need.Size)
		chosen, constraints.Staying = append(chosen, best.Name), append(slices.Clone(constraints.Staying), best.Name)
	}
	return chosen, ""
}

func (s Constraints) obstacle(h Host, need Need) string {
	more := 1
	if slices.Contains(s.Vacated, h.Name) {
		more = 0
	}
	switch unfit := h.Unfit(need); {
	case !h.Open:
		return "are drained, away or without HAProxy"
	case unfit != "":
		return unfit
	case slices.Contains(s.Staying, h.Name) || slices.Contains(s.Taken, h.Name):
		return "have one of its proxies already"
	case h.fill(more, need.Size) > 1:
		return "are full"
	}
	return ""
}

// sharing counts the staying proxies that are in a host's zone.
func (all Hosts) sharing(h Host, need Need, staying []string) (count int) {
	for _, name := range staying {
		if other := all.Find(name); other != nil && other.zoneFor(need) == h.zoneFor(need) {
			count++
		}
	}
	return count
}

func (all Hosts) best(need Need, constraints Constraints) (best *Host) {
	var bestRank [4]float64
	for i, h := range all {
		if constraints.obstacle(h, need) != "" {
			continue
		}
		rank := [4]float64{2: float64(all.sharing(h, need, constraints.Staying)), 3: h.fill(1, need.Size)}
		if slices.Contains(constraints.Refused, h.Name) {
			rank[0] = 1
		}
		if h.Doubtful {
			rank[1] = 1
		}
		if best == nil || slices.Compare(rank[:], bestRank[:]) < 0 {
			best, bestRank = &all[i], rank
		}
	}
	return best
}

// explain names no host, since tenants read it too.
func (all Hosts) explain(need Need, constraints Constraints) string {
	var obstacles []string
	for _, h := range all {
		obstacles = append(obstacles, constraints.obstacle(h, need))
	}
	if slices.Sort(obstacles); len(obstacles) == 0 {
		return "no host has an agent"
	}
	return "the hosts " + strings.Join(slices.Compact(obstacles), ", or ")
}
