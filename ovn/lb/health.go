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
	for _, subnetID := range intent.ProbedSubnets() {
		source, cached := world.ProbeSource(subnetID, intent.Subnets[subnetID])
		if !cached {
			source = world.Sources[subnetID]
		}
		sources[subnetID] = source
	}
	return sources
}

// mappings tells OVN through which port, and from which address, to probe each member.
func mappings(intent Intent, pools []messages.Pool, old map[string]string, world World) map[string]string {
	mapped, sources := make(map[string]string, len(old)), probeSources(intent, world)
	for _, pool := range pools {
		if !pool.Monitored() || pool.ProbedByAgents() {
			continue
		}
		for _, member := range pool.Members {
			key, source := bracketed(member.Address), sources[intent.subnetOf(member)]
			subnet, known := intent.Subnets[intent.subnetOf(member)]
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

// switchedOff reports whether an admin state keeps a pool out of vips, so that OVN stops probing it.
func switchedOff(lb messages.LoadBalancer, pool messages.Pool) bool {
	listeners, enabled := 0, 0
	for _, listener := range lb.Listeners {
		if listener.Uses(pool.ID) {
			listeners++
			if !listener.Disabled {
				enabled++
			}
		}
	}
	return lb.Disabled || pool.Disabled || listeners > 0 && enabled == 0
}

// checks makes one health check for each frontend IP and listener of a monitored pool: OVN applies a
// check only to the key of vips that it spells.
func checks(frontendIPs []netip.Addr, listeners []messages.Listener, pools []assessment, old []Check) (due []Check) {
	for _, pool := range pools {
		if !pool.Monitored() || pool.enforcement != byOVN {
			continue
		}
		options := checkOptions(pool.Monitor)
		for _, frontendIP := range frontendIPs {
			var targets []string
			for _, listener := range listeners {
				if listener.PoolID == pool.ID {
					targets = append(targets, netip.AddrPortFrom(frontendIP, listener.Port).String())
				}
			}
			if len(targets) == 0 {
				targets = []string{""}
			}
			ids := map[string]string{keyCheckMonitor: pool.Monitor.ID, keyCheckPool: pool.ID, keyCheckAddress: frontendIP.String()}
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

func checkOptions(monitor *messages.Monitor) map[string]string {
	return map[string]string{
		"interval":      strconv.Itoa(monitor.Interval),
		"timeout":       strconv.Itoa(monitor.Timeout),
		optionRise:      strconv.Itoa(monitor.Rise),
		"failure_count": strconv.Itoa(monitor.Fall),
	}
}

func (c Check) means(other Check) bool {
	return c.VIP == other.VIP && maps.Equal(c.Options, other.Options) && maps.Equal(c.ExternalIDs, other.ExternalIDs)
}

// MissingProbePorts lists the subnets that need a probe port and have none.
func MissingProbePorts(intent Intent, world World) (subnetIDs []string) {
	for id, source := range probeSources(intent, world) {
		if exists, _ := world.Switch(intent.Subnets[id].NetworkID); exists && !source.IsValid() {
			subnetIDs = append(subnetIDs, id)
		}
	}
	return sorted(subnetIDs)
}

// ProbedSubnets lists the subnets that have a member or a proxy which OVN probes.
func (intent Intent) ProbedSubnets() (subnetIDs []string) {
	// The probe port is made ahead of the proxies, which then need not wait for it.
	for _, front := range intent.Fronts {
		subnetIDs = append(subnetIDs, front.SubnetID)
	}
	for _, pool := range intent.permitted().Pools {
		if !pool.Monitored() || pool.ProbedByAgents() {
			continue
		}
		for _, member := range pool.Members {
			if id := intent.subnetOf(member); !slices.Contains(subnetIDs, id) {
				subnetIDs = append(subnetIDs, id)
			}
		}
	}
	return subnetIDs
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
		stranded := func(m messages.Member) bool { return slices.Contains(refused, after.subnetOf(m)) }
		starts := pool.Monitored() && !pool.ProbedByAgents() && !was.Monitored()
		if starts && slices.ContainsFunc(pool.Members, stranded) {
			failed = append(failed, messages.Object{Kind: messages.KindMonitor, ID: pool.Monitor.ID})
			after.Pools[i].Monitor = was.Monitor
		}
	}
	return after, failed
}

// StopsProbing lists, in order, the subnets that only the first of two intents probes.
func StopsProbing(before, after Intent) []string {
	return sorted(without(before.ProbedSubnets(), after.ProbedSubnets()))
}
