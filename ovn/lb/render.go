// Package lb derives the rows, attachments and filters that a load balancer should have, and the
// transaction that leads to them.
//
// Every change takes the same steps: stored.Decode the rows, intent.Apply a request, Render the rows that
// the intent and the facts call for, and Diff them against the present ones. Nothing in this package or
// below it does I/O or reads a clock, and nothing changes its arguments unless its comment says so.
package lb

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/permissions"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

const (
	optionAffinity = "affinity_timeout"
	optionFlush    = "ct_flush"
)

// maxAffinity is the longest affinity_timeout that OVN honours.
const maxAffinity = 65535

var (
	hashSource     = []string{"ip_dst", "ip_src"}
	hashSourceIPv6 = []string{"ip_dst", "ip_src", "ipv6_dst", "ipv6_src"}
	hashConnection = []string{"ip_dst", "ip_src", "tp_dst", "tp_src"}
)

// Goal is the state that a load balancer should have, and its statuses in that state.
type Goal struct {
	stored.State
	// Centralise lists the NAT rows of members' floating IPs that must stop being distributed.
	Centralise []string
	Tree       messages.Tree
	// OnTrial lists the monitors whose results OVN does not act on yet.
	OnTrial []messages.Object
}

// Render derives the goal from the intent and the world. The present state lends only its row
// identities, the keys that we do not know, and what cannot be found out at the moment.
func Render(state stored.State, decoded stored.Stored, wanted intent.Intent, world observed.World) Goal {
	wanted = Locate(wanted, world)
	r := renderer{asked: wanted, intent: proxies.Relayed(wanted), world: world, stored: decoded, floating: locate.FloatingIPs(wanted.VIPs, world)}
	r.present, r.migration = state.Auxiliary, world.Migration(wanted.ID)
	for _, vip := range wanted.VIPs {
		r.frontendIPs = append(r.frontendIPs, vip.Address)
	}
	if r.frontendIPs = append(r.frontendIPs, r.floating.All()...); wanted.Held() { // OVN would take the packets from the holder.
		r.frontendIPs = nil
	}
	kept := wanted.Inherited
	if len(wanted.UnknownSubnets()) > 0 { // any present attachment may be there for such a subnet
		kept = Inheritance(state, wanted, world)
	}
	r.attachments = withInherited(locate.AttachmentsOf(permittedSites(wanted), wanted.VIPs, world), kept, state.Rows)
	if !wanted.Held() {
		r.conflicts = arpConflictsAmong(r.attachments.Routers, wanted.VIPs, r.floating, world)
	}

	goal := Goal{State: stored.State{ID: wanted.ID}}
	goal.Filters, goal.Sets, r.closed = filters(wanted.LoadBalancer, r.frontendIPs, r.attachments, world)
	goal.Groups = filterGroups(wanted.ID, goal.Filters, r.attachments, world)
	goal.Filters = slices.Concat(goal.Filters, proxyFilters(wanted), r.amphoraFilters(), r.strayReplyFilters(), r.muteFilters(state.Filters))
	r.attachmentDigest = attachmentDigest(r.attachments, goal.Filters)
	statuses := make(map[string]messages.Operating, len(decoded.Health)+1)
	protocols := intent.ProtocolsOf(wanted.LoadBalancer)
	for i, old := range reuse(state.Rows, protocols) {
		maps.Copy(statuses, r.addRow(&goal, old, protocols[i]))
	}
	goal.Auxiliary = identify(goal.Auxiliary, state.Auxiliary, world)
	if r.centralises() {
		goal.Centralise = locate.DistributedNATs(locate.MemberSites(wanted.Permitted()), world)
	}
	goal.Tree = health.DeriveTree(wanted, statuses, r.closed)
	return goal
}

// Locate finds the members and the proxies, and takes in any news about what the project may use.
func Locate(intent intent.Intent, facts observed.Facts) intent.Intent {
	intent = locate.Members(proxies.LocateFronts(intent, facts), facts)
	if rights := facts.Rights(intent.ID); rights.ProjectID != "" {
		intent = proxies.LocateFronts(permissions.Forbid(intent, rights, facts), facts)
	}
	if intent.Provider == messages.ProviderOVNLB {
		intent.Owner = permissions.OwnerOf(intent, facts)
	}
	return proxies.Update(intent, facts)
}

// reuse picks a present row for each protocol: its own, else one that is no longer needed, else none.
func reuse(rows []stored.Row, protocols []messages.Protocol) []stored.Row {
	var spare []stored.Row
	picked := make([]stored.Row, len(protocols))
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
	asked, intent    intent.Intent
	world            observed.World
	stored           stored.Stored
	present          []stored.Row // the auxiliary rows
	floating         locate.Floating
	frontendIPs      []netip.Addr // the VIPs and their floating IPs
	attachments      locate.Attachments
	conflicts        []arpConflict
	migration        messages.Migration
	closed           bool
	attachmentDigest string
}

// centralises reports whether IPv4 clients come through a gateway, so that members must answer through it.
func (r *renderer) centralises() bool {
	return len(r.floating.All()) > 0 || locate.HasProviderVIP(r.asked, r.world)
}

// addRow gives the goal the main row of one protocol and its auxiliary rows, and returns the statuses of its members.
func (r *renderer) addRow(goal *Goal, old stored.Row, protocol messages.Protocol) map[string]messages.Operating {
	listeners, pools := r.intent.OfProtocol(protocol)
	row := stored.Row{
		UUID: old.UUID, Protocol: protocol, SelectionFields: hashConnection,
		Switches: r.attachments.Switches, Routers: withoutConflicts(r.attachments.Routers, r.conflicts),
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
	statuses, assessed := make(map[string]messages.Operating, len(r.stored.Health)+1), make([]assessment, len(pools))
	for i, pool := range pools {
		assessed[i] = r.assess(pool, row, old, statuses)
		assessed[i].choose(affinity > 0 || protocol == messages.UDP, r.world)
		if assessed[i].enforcement == onTrial {
			goal.OnTrial = append(goal.OnTrial, messages.Object{Kind: messages.KindMonitor, ID: pool.Monitor.ID})
		}
	}
	row.Checks, row.VIPs = checks(r.frontendIPs, listeners, assessed, old.Checks), r.vips(listeners, assessed)
	row.Options = options(row, old, affinity)
	var auxiliary []stored.Row
	if !r.asked.Held() {
		row, auxiliary = r.withAuxiliaries(row, old, assessed)
	}
	if r.asked.NeedsProxies() || len(r.asked.Forbidden) > 0 {
		listeners, pools = r.asked.OfProtocol(protocol)
		health.NoteForbidden(r.asked, pools, statuses)
	}
	proxies.NoteUnserved(r.asked, protocol, statuses)
	row.ExternalIDs = r.stored.Encode(stored.Contents{
		Intent: r.asked, Protocol: protocol, Listeners: listeners, Pools: pools,
		Health: statuses, Reasons: overlookedReasons(assessed), Closed: r.closed, FloatingIPs: r.floating,
		SwitchCounts: switchCounts(r.intent, pools, r.world), Routers: row.Routers,
		Reach: r.attachmentDigest, Auxiliary: auxiliary,
	}, old.ExternalIDs)
	goal.Rows, goal.Auxiliary = append(goal.Rows, row), append(goal.Auxiliary, auxiliary...)
	return statuses
}

func options(row, old stored.Row, affinity int) map[string]string {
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
func (r *renderer) sourceFields() []string {
	if r.world.HashesIPv6() && slices.ContainsFunc(r.frontendIPs, netip.Addr.Is6) {
		return hashSourceIPv6
	}
	return hashSource
}

// serves reports whether a listener passes traffic to a pool.
func (r *renderer) serves(listener messages.Listener, pool messages.Pool) bool {
	shut := r.intent.Disabled || listener.Disabled || pool.Disabled || r.closed && len(listener.AllowedCIDRs) > 0 ||
		r.asked.Unfilterable(listener) && !proxies.IsRelay(pool)
	return listener.PoolID == pool.ID && listener.Protocol == pool.Protocol && !shut
}

func (r *renderer) vips(listeners []messages.Listener, pools []assessment) map[string]string {
	vips := map[string]string{}
	for _, pool := range pools {
		for _, listener := range listeners {
			if !r.serves(listener, pool.Pool) {
				continue
			}
			for _, frontendIP := range r.frontendIPs {
				key := netip.AddrPortFrom(frontendIP, listener.Port).String()
				stored.SetKey(vips, key, pool.backends[frontendIP.Is4()])
			}
		}
	}
	return vips
}
