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
	intent, world.Features = Locate(intent, world), intent.Provider.Features(world.Features)
	r := renderer{asked: intent, intent: intent.relayed(), world: world, stored: stored, floating: floatingIPs(intent.VIPs, world)}
	r.present = state.Auxiliary
	for _, vip := range intent.VIPs {
		r.frontendIPs = append(r.frontendIPs, vip.Address)
	}
	r.frontendIPs = append(r.frontendIPs, r.floating.all()...)
	kept := intent.Inherited
	if len(intent.UnknownSubnets()) > 0 { // any present attachment may be there for such a subnet
		kept = Inheritance(state, intent, world)
	}
	r.attachments = attachmentsOf(intent.permittedSites(), intent.VIPs, world).withInherited(kept, state.Rows)
	r.rivals = rivalsAmong(r.attachments.routers, intent.VIPs, r.floating, world)

	goal := Goal{State: State{ID: intent.ID}}
	goal.Filters, goal.Sets, r.closed = filters(intent.LoadBalancer, r.frontendIPs, r.attachments, world)
	r.attachmentDigest = attachmentDigest(r.attachments, goal.Filters)
	health := make(map[string]messages.Operating, len(stored.Health)+1)
	protocols := protocolsOf(intent.LoadBalancer)
	for i, old := range reuse(state.Rows, protocols) {
		row, auxiliary, rowHealth := r.row(old, protocols[i])
		goal.Rows, goal.Auxiliary = append(goal.Rows, row), append(goal.Auxiliary, auxiliary...)
		maps.Copy(health, rowHealth)
	}
	goal.Auxiliary = identify(goal.Auxiliary, state.Auxiliary, world)
	if r.centralises() {
		goal.Centralise = distributedNATs(intent.permitted().memberSites(), world)
	}
	goal.Tree = deriveTree(intent, health, r.closed)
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
	// asked is what the keys store, and intent what OVN carries out. They differ in proxied listeners,
	// and in what is forbidden.
	asked, intent    Intent
	world            World
	stored           Stored
	present          []Row // the auxiliary rows
	floating         floating
	frontendIPs      []netip.Addr // the VIPs and their floating IPs
	attachments      attachments
	rivals           []rival
	closed           bool
	attachmentDigest string
}

// centralises reports whether IPv4 clients come through a gateway, so that members must answer through it.
func (r renderer) centralises() bool {
	return len(r.floating.all()) > 0 || r.asked.hasProviderVIP(r.world)
}

// row renders the main row of one protocol, its auxiliary rows, and the statuses of its members.
func (r renderer) row(old Row, protocol messages.Protocol) (Row, []Row, map[string]messages.Operating) {
	listeners, pools := r.intent.ofProtocol(protocol)
	row := Row{
		UUID: old.UUID, Protocol: protocol, SelectionFields: hashConnection,
		Switches: r.attachments.switches, Routers: withoutRivals(r.attachments.routers, r.rivals),
		Mappings: mappings(r.intent, pools, old.Mappings, r.world),
	}
	// Both settings are the row's, so where pools disagree the stickier one wins.
	affinity := 0
	for _, pool := range pools {
		if pool.Proxied() {
			continue
		}
		affinity = max(affinity, pool.Persistence)
		if pool.Algorithm == messages.SourceIP {
			row.SelectionFields = r.sourceFields()
		}
	}
	health, assessed := make(map[string]messages.Operating, len(r.stored.Health)+1), make([]assessment, len(pools))
	for i, pool := range pools {
		assessed[i] = r.assess(pool, row, old, health)
		assessed[i].choose(affinity > 0 || protocol == messages.UDP, r.world)
	}
	row.Checks, row.VIPs = checks(r.frontendIPs, listeners, assessed, old.Checks), r.vips(listeners, assessed)
	row.Options = options(row, old, affinity)
	auxiliary := r.auxiliaries(row, old, assessed)
	if r.asked.NeedsProxies() || len(r.asked.Forbidden) > 0 {
		listeners, pools = r.asked.ofProtocol(protocol)
		r.asked.noteForbidden(pools, health)
	}
	if protocol == messages.TCP {
		r.asked.noteUnserved(health)
	}
	row.ExternalIDs = r.keys(old.ExternalIDs, listeners, pools, health)
	setKey(row.ExternalIDs, keyProxies, formatProxies(r.asked, protocol))
	setKey(row.ExternalIDs, keyForbidden, formatForbidden(r.asked, listeners, pools))
	setKey(row.ExternalIDs, keyDown, formatReasons(overlookedReasons(assessed)))
	setKey(row.ExternalIDs, keyAuxiliary, formatRoles(auxiliary))
	row.ExternalIDs[keyStamp] = stamp(protocol, row.ExternalIDs, health)
	return row, auxiliary, health
}

func (intent Intent) ofProtocol(protocol messages.Protocol) ([]messages.Listener, []messages.Pool) {
	return slices.DeleteFunc(slices.Clone(intent.Listeners), func(l messages.Listener) bool { return l.Protocol != protocol }),
		slices.DeleteFunc(slices.Clone(intent.Pools), func(p messages.Pool) bool { return p.Protocol != protocol })
}

func options(row, old Row, affinity int) map[string]string {
	due := map[string]string{}
	maps.Copy(due, old.Options)
	delete(due, optionAffinity)
	if affinity > 0 {
		due[optionAffinity] = strconv.Itoa(min(affinity, maxAffinity))
	}
	// Connection tracking would hold a steady UDP flow on a member that has left vips. On a TCP row
	// this option would reset the connections of a member that is draining.
	if row.Protocol == messages.UDP && len(row.VIPs) > 0 {
		due[optionFlush] = "true"
	} else if old.Protocol == messages.UDP {
		delete(due, optionFlush)
	}
	return due
}

// sourceFields names the IPv6 addresses where it can. Otherwise all IPv6 clients hash alike.
func (r renderer) sourceFields() []string {
	if r.world.HashesIPv6() && slices.ContainsFunc(r.frontendIPs, netip.Addr.Is6) {
		return hashSourceIPv6
	}
	return hashSource
}

// serves reports whether a listener passes traffic to a pool.
func (r renderer) serves(listener messages.Listener, pool messages.Pool) bool {
	shut := r.intent.Disabled || listener.Disabled || pool.Disabled || r.closed && len(listener.AllowedCIDRs) > 0
	return listener.PoolID == pool.ID && listener.Protocol == pool.Protocol && !shut
}

func (r renderer) vips(listeners []messages.Listener, pools []assessment) map[string]string {
	vips := map[string]string{}
	for _, pool := range pools {
		for _, listener := range listeners {
			if !r.serves(listener, pool.Pool) {
				continue
			}
			for _, frontendIP := range r.frontendIPs {
				key := netip.AddrPortFrom(frontendIP, listener.Port).String()
				setKey(vips, key, formatBackends(pool.backends[frontendIP.Is4()], r.world.Features))
			}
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
	setKey(keys, keyRouters, formatList(old[keyRouters], withoutRivals(r.attachments.routers, r.rivals)))
	setKey(keys, keyFound, formatFound(r.intent, pools))
	storeChecks(keys, r.intent.Provider, pools)
	storeSettings(keys, r.asked, listeners, pools)
	keys[keyReach] = r.attachmentDigest
	own := newRecord(r.asked, listeners, pools, r.closed)
	own.Seal = seal(keys)
	keys[keyRecord] = r.formatRecord(own, old[keyRecord])
	return keys
}
