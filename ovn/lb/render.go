package lb

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
)

// maxAffinity is the longest affinity_timeout that OVN honours.
const maxAffinity = 65535

var (
	hashSource     = []string{"ip_dst", "ip_src"}
	hashSourceIPv6 = []string{"ip_dst", "ip_src", "ipv6_dst", "ipv6_src"}
	hashConnection = []string{"ip_dst", "ip_src", "tp_dst", "tp_src"}
)

// Render derives the goal from the intent and the world. The present state lends only its row
// identities, the keys that we do not know, and what cannot be found out at the moment.
func Render(state State, stored Stored, intent Intent, world World) Goal {
	r := renderer{intent: intent, world: world, storedHealth: stored.Health, floating: floatingIPs(intent.VIPs, world)}
	for _, vip := range intent.VIPs {
		r.frontendIPs = append(r.frontendIPs, vip.Address)
	}
	r.frontendIPs = append(r.frontendIPs, r.floating.all()...)
	kept := intent.Inherited
	if len(intent.UnknownSubnets()) > 0 { // any present attachment may be there for such a subnet
		kept = Inheritance(state, intent, world)
	}
	r.attachments = attachmentsOf(intent.sites(), intent.VIPs, world).withInherited(kept, state.Rows)

	goal := Goal{State: State{ID: intent.ID}}
	goal.Filters, r.closed = filters(intent.Listeners, r.frontendIPs, r.attachments, world)
	r.attachmentDigest = attachmentDigest(r.attachments, goal.Filters)
	health := make(map[string]messages.Operating, len(stored.Health)+1)
	protocols := protocolsOf(intent.LoadBalancer)
	for i, old := range reuse(state.Rows, protocols) {
		row, rowHealth := r.row(old, protocols[i])
		goal.Rows = append(goal.Rows, row)
		maps.Copy(health, rowHealth)
	}
	if len(r.floating.all()) > 0 {
		goal.Centralise = distributedNATs(intent.memberSites(), world)
	}
	goal.Tree = deriveTree(intent.LoadBalancer, health, r.closed)
	return goal
}

// reuse picks a present row for each protocol: its own, else one that is no longer needed, else none.
func reuse(rows []Row, protocols []messages.Protocol) []Row {
	picked, spare := make([]Row, len(protocols)), make([]Row, 0, len(rows))
	for _, row := range rows {
		if i := slices.Index(protocols, row.Protocol); i >= 0 && picked[i].UUID == "" {
			picked[i] = row
		} else {
			spare = append(spare, row)
		}
	}
	for i := range picked {
		if picked[i].UUID == "" && len(spare) > 0 {
			picked[i], spare = spare[0], spare[1:]
		}
	}
	return picked
}

// renderer holds what all the rows of a load balancer share.
type renderer struct {
	intent           Intent
	world            World
	storedHealth     map[string]messages.Operating
	floating         floating
	frontendIPs      []netip.Addr // the VIPs and their floating IPs
	attachments      attachments
	closed           bool
	attachmentDigest string
}

func (r renderer) row(old Row, protocol messages.Protocol) (Row, map[string]messages.Operating) {
	listeners := slices.DeleteFunc(slices.Clone(r.intent.Listeners), func(l messages.Listener) bool { return l.Protocol != protocol })
	pools := slices.DeleteFunc(slices.Clone(r.intent.Pools), func(p messages.Pool) bool { return p.Protocol != protocol })
	row := Row{
		UUID: old.UUID, Protocol: protocol, SelectionFields: hashConnection,
		Switches: r.attachments.switches, Routers: r.attachments.routers,
		Mappings: mappings(r.intent, pools, old.Mappings, r.world),
		Checks:   checks(r.frontendIPs, listeners, pools, old.Checks),
		Options:  map[string]string{},
	}
	health := memberHealth(r.intent.LoadBalancer, pools, row.Mappings, old.Mappings, r.storedHealth, r.world)
	row.VIPs = r.vips(listeners, health)
	row.ExternalIDs = r.keys(old.ExternalIDs, listeners, pools, health)
	row.ExternalIDs[keyStamp] = stamp(protocol, row.ExternalIDs, health)

	// Both settings are the row's, so where pools disagree the stickier one wins.
	affinity := 0
	for _, pool := range pools {
		affinity = max(affinity, pool.Persistence)
		if pool.Algorithm == messages.SourceIP {
			row.SelectionFields = r.sourceFields()
		}
	}
	maps.Copy(row.Options, old.Options)
	delete(row.Options, optionAffinity)
	if affinity > 0 {
		row.Options[optionAffinity] = strconv.Itoa(min(affinity, maxAffinity))
	}
	return row, health
}

// sourceFields names the IPv6 addresses where it can. Otherwise all IPv6 clients hash alike.
func (r renderer) sourceFields() []string {
	if r.world.HashesIPv6() && slices.ContainsFunc(r.frontendIPs, netip.Addr.Is6) {
		return hashSourceIPv6
	}
	return hashSource
}

func (r renderer) vips(listeners []messages.Listener, health map[string]messages.Operating) map[string]string {
	vips := map[string]string{}
	for _, listener := range listeners {
		pool := r.intent.Pool(listener.PoolID)
		if r.intent.Disabled || listener.Disabled || pool == nil || pool.Disabled || pool.Protocol != listener.Protocol ||
			r.closed && len(listener.AllowedCIDRs) > 0 {
			continue
		}
		for _, frontendIP := range r.frontendIPs {
			members := serving(*pool, frontendIP.Is4(), health, r.world.Features)
			setKey(vips, netip.AddrPortFrom(frontendIP, listener.Port).String(), formatBackends(members, r.world.Features))
		}
	}
	return vips
}

func (r renderer) keys(old map[string]string, listeners []messages.Listener, pools []messages.Pool, health map[string]messages.Operating) map[string]string {
	keys := make(map[string]string, len(old)+2)
	for key, value := range old {
		if !isKnownKey(key) {
			keys[key] = value
		}
	}
	keys[keyEnabled] = "True"
	if r.intent.Disabled {
		keys[keyEnabled] = "False"
	}
	var ports []string
	for _, vip := range r.intent.VIPs {
		ports = append(ports, vip.PortID)
	}
	keys[keyVIP] = r.frontendIPs[0].String()
	setKey(keys, keyVIPPort, ports[0])
	setKey(keys, keyAdditionalVIPs, joinAddresses(r.frontendIPs[1:len(ports)]))
	setKey(keys, keyAdditionalPorts, strings.Join(ports[1:], ","))
	r.floating.store(keys, old)

	for _, listener := range listeners {
		keys[objectKey(listenerPrefix, listener.ID, listener.Disabled)] = formatListener(listener)
	}
	var monitors []string
	for _, pool := range pools {
		keys[objectKey(poolPrefix, pool.ID, pool.Disabled)] = formatMembers(pool.Members)
		if pool.Monitor != nil {
			monitors = append(monitors, pool.Monitor.ID)
		}
	}
	setKey(keys, keyMonitors, formatJSON(old[keyMonitors], sorted(monitors)))
	setKey(keys, keyMemberStatus, formatHealth(old[keyMemberStatus], health))
	setKey(keys, keySwitches, formatJSON(old[keySwitches], switchCounts(r.intent, pools, r.world)))
	setKey(keys, keyRouters, formatList(old[keyRouters], r.attachments.routers))
	keys[keyReach] = r.attachmentDigest
	keys[keyRecord] = formatJSON("", newRecord(r.intent, listeners, pools, r.closed))
	return keys
}
