package lb

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"ovnlb/messages"
)

// probeSources has an entry for each subnet with a monitored member: its probe port's address, if any.
func probeSources(intent Intent, world World) map[string]netip.Addr {
	sources := map[string]netip.Addr{}
	for _, pool := range intent.Pools {
		for _, member := range pool.Members {
			if _, seen := sources[member.SubnetID]; seen || !pool.Monitored() {
				continue
			}
			source, cached := world.ProbeSource(member.SubnetID, intent.Subnets[member.SubnetID])
			if !cached {
				source = world.Sources[member.SubnetID]
			}
			sources[member.SubnetID] = source
		}
	}
	return sources
}

// mappings tells OVN through which port, and from which address, to probe each member.
func mappings(intent Intent, pools []messages.Pool, old map[string]string, world World) map[string]string {
	mapped, sources := make(map[string]string, len(old)), probeSources(intent, world)
	for _, pool := range pools {
		if !pool.Monitored() {
			continue
		}
		for _, member := range pool.Members {
			key, source := bracketed(member.Address), sources[member.SubnetID]
			subnet, known := intent.Subnets[member.SubnetID]
			port, ok := world.PortAt(subnet.NetworkID, member.Address)
			if !known {
				portID, _ := parseMapping(old[key])
				port, ok = world.Port(portID)
			}
			if member.Disabled || !ok {
				continue
			}
			if !source.IsValid() { // a checked backend without a mapping gets no traffic, so keep the old source
				_, source = parseMapping(old[key])
			}
			if source.IsValid() && source.Is4() == member.Address.Is4() {
				mapped[key] = port.ID + ":" + bracketed(source)
			}
		}
	}
	return mapped
}

// probeOf returns the verdict on a mapped member. Without a working port it gets no traffic.
func probeOf(member messages.Member, protocol messages.Protocol, mapping string, facts Facts) Probe {
	portID, _ := parseMapping(mapping)
	if port, ok := facts.Port(portID); !ok || port.Disabled {
		return Probe{Verdict: messages.Down, portless: true}
	}
	return facts.Probe(Backend{portID, member.Endpoint(), protocol})
}

// judge derives the status of each member of a row.
func judge(pools []messages.Pool, mapped, wasMapped map[string]string, stored map[string]messages.Operating, world World) map[string]messages.Operating {
	health := make(map[string]messages.Operating, len(stored)+1)
	for _, pool := range pools {
		for _, member := range pool.Members {
			switch {
			case member.Disabled:
				health[member.ID] = messages.Offline
			case !pool.Monitored():
				health[member.ID] = messages.NoMonitor
			case drained(member, world.Features):
				health[member.ID] = messages.Draining
			default:
				key, was := bracketed(member.Address), stored[member.ID]
				probe := probeOf(member, pool.Protocol, mapped[key], world)
				switch {
				case !world.Judge && !probe.portless && mapped[key] == wasMapped[key] && (was == messages.Online || was == messages.Down):
					health[member.ID] = was
				case probe.Verdict == messages.Down:
					health[member.ID] = messages.Down
				default:
					health[member.ID] = messages.Online // an unprobed backend gets traffic
				}
			}
		}
	}
	return health
}

// checks makes one health check for each front and listener of a monitored pool: OVN applies a
// check only to the key of vips that it spells.
func checks(fronts []netip.Addr, listeners []messages.Listener, pools []messages.Pool, old []Check) (due []Check) {
	for _, pool := range pools {
		if !pool.Monitored() {
			continue
		}
		options := map[string]string{
			"interval":      strconv.Itoa(pool.Monitor.Interval),
			"timeout":       strconv.Itoa(pool.Monitor.Timeout),
			"success_count": strconv.Itoa(pool.Monitor.Rise),
			"failure_count": strconv.Itoa(pool.Monitor.Fall),
		}
		for _, front := range fronts {
			var targets []string
			for _, listener := range listeners {
				if listener.PoolID == pool.ID {
					targets = append(targets, netip.AddrPortFrom(front, listener.Port).String())
				}
			}
			if len(targets) == 0 {
				targets = []string{""}
			}
			ids := map[string]string{keyCheckMonitor: pool.Monitor.ID, keyCheckPool: pool.ID, keyCheckAddress: front.String()}
			for _, target := range targets {
				check := Check{VIP: target, Options: options, ExternalIDs: ids}
				if i := slices.IndexFunc(old, check.means); i >= 0 {
					check = old[i]
				}
				due = append(due, check)
			}
		}
	}
	return due
}

func (c Check) means(other Check) bool {
	return c.VIP == other.VIP && maps.Equal(c.Options, other.Options) && maps.Equal(c.ExternalIDs, other.ExternalIDs)
}

// Unprobed lists the subnets that need a probe port and have none.
func Unprobed(intent Intent, world World) (subnetIDs []string) {
	for id, source := range probeSources(intent, world) {
		if exists, _ := world.Switch(intent.Subnets[id].NetworkID); exists && !source.IsValid() {
			subnetIDs = append(subnetIDs, id)
		}
	}
	return sorted(subnetIDs)
}

// Withdraw takes back the monitors that would start probing in a subnet whose probe port was
// refused, since their checks would drop its traffic. It returns them as failed.
func Withdraw(before, after Intent, refused []string) (_ Intent, failed []messages.Object) {
	after.Pools = slices.Clone(after.Pools)
	for i, pool := range after.Pools {
		var was messages.Pool
		if old := before.Pool(pool.ID); old != nil {
			was = *old
		}
		stranded := func(m messages.Member) bool { return slices.Contains(refused, m.SubnetID) }
		if pool.Monitored() && !was.Monitored() && slices.ContainsFunc(pool.Members, stranded) {
			failed = append(failed, messages.Object{Kind: messages.KindMonitor, ID: pool.Monitor.ID})
			after.Pools[i].Monitor = was.Monitor
		}
	}
	return after, failed
}
