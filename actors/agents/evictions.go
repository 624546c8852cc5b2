package agents

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"ovnlb/actors/agents/placement"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

// movesAtOnce bounds the proxies that a rebalancing replaces at one time, since each needs ports twice meanwhile.
const movesAtOnce = 8

func (a *Agents) evictions() (m ovn.Evictions) {
	a.ovn.Read(func(view ovn.View) { m = view.Evictions() })
	return m
}

func (a *Agents) revokedUpTo(host string) time.Time { return a.revocations.UpTo(host, a.evictions()) }

func (a *Agents) requireHost(host string) error {
	if _, known := findHost(a.hosts(), host); !known {
		return fmt.Errorf("host agent %.80q %w: `ovnlb agents` lists them", host, messages.ErrNotFound)
	}
	return nil
}

// Drain has every daemon move the proxies off a host. A grace of zero is the usual one.
func (a *Agents) Drain(host string, grace time.Duration) error {
	if err := a.requireHost(host); err != nil || a.evictions().ShutOut[host] {
		return err
	}
	return a.ovn.Drain(host, grace)
}

// Undrain allows them there again.
func (a *Agents) Undrain(host string) error {
	if err := a.requireHost(host); err != nil {
		return err
	}
	return a.ovn.Undrain(host)
}

// Revoke takes any valid name, since a host whose certificate has been stolen need not be connected.
func (a *Agents) Revoke(host string) (wasKnown bool, err error) {
	if !messages.ValidHost(host) {
		return false, messages.Invalid("%.80q is not a host name", host)
	}
	return a.requireHost(host) == nil, a.ovn.Revoke(host, time.Now(), true)
}

// Rebalancing is how far that has got.
type Rebalancing struct {
	// Moves are those that this step has begun.
	Moves []Move `json:"moves"`
	// Moving counts the proxies that are still being replaced, with those. The hosts are even when it is zero.
	Moving int `json:"moving"`
}

type Move struct {
	LoadBalancerID string `json:"load_balancer_id"`
	From           string `json:"from"`
	To             string `json:"to"`
}

// Rebalance begins the next moves once the replacements of the last ones serve.
func (a *Agents) Rebalance(ctx context.Context, grace time.Duration) (step Rebalancing, err error) {
	hosts, settled, unreplaced := a.surveyForRebalancing()
	step.Moving = len(a.evictions().Moving)
	if unreplaced > 0 || step.Moving > 4*movesAtOnce {
		return step, nil
	}
	for i := range settled {
		for _, subnetID := range settled[i].subnetIDs {
			networks, err := a.neutron.PhysicalNetworks(ctx, subnetID)
			if err != nil {
				return step, err
			}
			settled[i].Need.Networks = append(settled[i].Need.Networks, networks)
		}
	}
	var placed []placement.Placed
	rebuilds := map[string]int64{}
	for _, lb := range settled {
		placed, rebuilds[lb.ID] = append(placed, lb.Placed), lb.rebuild
	}
	var ids []string
	for _, move := range hosts.Rebalance(placed, movesAtOnce) {
		site := messages.ProxySite{LoadBalancerID: move.LoadBalancerID, Rebuild: rebuilds[move.LoadBalancerID], Host: move.From}
		ids, step.Moves = append(ids, site.ID()), append(step.Moves, Move(move))
	}
	if step.Moving += len(ids); len(ids) > 0 {
		err = a.ovn.Move(ids, grace)
	}
	return step, err
}

type movable struct {
	placement.Placed
	subnetIDs []string
	rebuild   int64
}

// surveyForRebalancing counts a proxy that is leaving as gone, and returns how many of those still await their replacements.
func (a *Agents) surveyForRebalancing() (hosts placement.Hosts, settled []movable, unreplaced int) {
	agents := a.roster.Agents()
	a.ovn.Read(func(view ovn.View) {
		for _, agent := range agents {
			hosts = append(hosts, agent.Describe(view))
		}
		for id, work := range view.AllAgentWork() {
			asked := view.Stored(id).Intent
			lb := movable{placement.Placed{ID: id, Need: placement.Need{Size: asked.Size, Zones: asked.Zones, Holds: asked.Held()}}, proxies.SubnetIDs(asked), asked.Rebuild}
			for _, p := range work.Proxies {
				if _, moving := view.Evictions().Moving[p.ID()]; !moving {
					hosts.Count(p.Host, asked.Size)
				}
			}
			for _, p := range asked.Registered {
				if _, moving := view.Evictions().Moving[p.ID]; moving && !p.Retiring {
					unreplaced++
				} else if !moving && p.Rebuild == asked.Rebuild && proxies.ConditionOf(p, view.Stored(id).Health) == proxies.Serving {
					lb.Hosts = append(lb.Hosts, p.Host)
				}
			}
			if len(lb.Hosts) == asked.ProxyCount() && len(work.Proxies) == len(lb.Hosts) && !view.Shortage(id).Refused {
				settled = append(settled, lb)
			}
		}
	})
	slices.SortFunc(settled, func(a, b movable) int { return cmp.Compare(a.ID, b.ID) })
	return hosts, settled, unreplaced
}
