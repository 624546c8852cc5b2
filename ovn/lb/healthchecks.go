package lb

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// probeSources has an entry for each subnet with a monitored member: its probe port's address, if any.
func probeSources(intent intent.Intent, world observed.World) map[string]netip.Addr {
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
func mappings(intent intent.Intent, pools []messages.Pool, old map[string]string, world observed.World) map[string]string {
	mapped, sources := make(map[string]string, len(old)), probeSources(intent, world)
	for _, pool := range pools {
		if !pool.Monitored() || pool.ProbedByAgents() {
			continue
		}
		for _, member := range pool.Members {
			key, source := stored.Bracketed(member.Address), sources[intent.SubnetOf(member)]
			subnet, known := intent.Subnets[intent.SubnetOf(member)]
			port, ok := world.PortAt(subnet.NetworkID, member.Address)
			if !known {
				portID, _ := stored.ParseMapping(old[key])
				port, ok = world.Port(portID)
			}
			if member.Disabled || !ok {
				continue
			}
			if !source.IsValid() { // a checked backend without a mapping gets no traffic, so keep the old source
				_, source = stored.ParseMapping(old[key])
			}
			if source.IsValid() && source.Is4() == member.Address.Is4() {
				mapped[key] = port.ID + ":" + stored.Bracketed(source)
			}
		}
	}
	return mapped
}

// checks makes one health check for each frontend IP and listener of a monitored pool: OVN applies a
// check only to the key of vips that it spells.
func checks(frontendIPs []netip.Addr, listeners []messages.Listener, pools []assessment, old []stored.Check) (due []stored.Check) {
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
			ids := map[string]string{
				stored.KeyCheckMonitor: pool.Monitor.ID, stored.KeyCheckPool: pool.ID, stored.KeyCheckAddress: frontendIP.String(),
			}
			for _, target := range targets {
				check := stored.Check{VIP: target, Options: options, ExternalIDs: ids}
				if i := slices.IndexFunc(old, check.Means); i >= 0 {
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
		"interval":        strconv.Itoa(monitor.Interval),
		"timeout":         strconv.Itoa(monitor.Timeout),
		stored.OptionRise: strconv.Itoa(monitor.Rise),
		"failure_count":   strconv.Itoa(monitor.Fall),
	}
}

// ProbePortRequest describes a subnet's probe port.
func ProbePortRequest(state stored.State, intent intent.Intent, subnetID string, facts observed.Facts) messages.ProbePortRequest {
	vip, _ := facts.Port(intent.VIPs[0].PortID)
	request := messages.ProbePortRequest{SubnetID: subnetID, ProjectID: vip.ProjectID}
	for _, pool := range intent.Pools {
		for _, member := range pool.Members {
			if port, _ := facts.PortAt(intent.NetworkOf(member), member.Address); intent.SubnetOf(member) == subnetID {
				request.MemberProjectID = cmp.Or(request.MemberProjectID, port.ProjectID)
			}
		}
	}
	sources := map[netip.Addr]bool{} // Most members share one, and asking about it is slow.
	for _, row := range state.Rows {
		for _, mapping := range row.Mappings {
			_, source := stored.ParseMapping(mapping)
			sources[source] = true
		}
	}
	subnet := intent.Subnets[subnetID]
	for source := range sources {
		if subnet.Prefix.Contains(source) && !facts.AddressTaken(subnet.NetworkID, source) {
			request.Address = source
		}
	}
	return request
}

// MissingProbePorts lists the subnets that need a probe port and have none.
func MissingProbePorts(intent intent.Intent, world observed.World) (subnetIDs []string) {
	for id, source := range probeSources(intent, world) {
		if exists, _ := world.Switch(intent.Subnets[id].NetworkID); exists && !source.IsValid() {
			subnetIDs = append(subnetIDs, id)
		}
	}
	return sets.Sorted(subnetIDs)
}
