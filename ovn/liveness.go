package ovn

import (
	"strings"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/ovsdb"
)

// hosts knows which chassis still answer. Each ovn-controller copies SB_Global's nb_cfg into its own
// row, so one that has stopped stays behind after the next rise.
type hosts struct {
	// northd means that SB_Global has its row, which ovn-northd makes when it first runs.
	northd bool
	// sequence is nb_cfg, and risen the uptime at which it last changed.
	sequence int
	risen    time.Duration
	options  map[string]string
	// edited means that the hosts' states may be out of date.
	edited bool

	rows      map[string]*host
	byChassis map[string]*host
	bindings  map[rowID]*binding
	byPort    map[string]*binding
}

// host is a Chassis_Private row.
type host struct {
	observed.Host
	chassis string
	// lateSince is the uptime from which the host has owed an answer, or zero.
	lateSince time.Duration
	// suspected means that members of the host may be in ERROR because of it.
	suspected, reviewed bool
}

// binding is a Port_Binding row that has a chassis.
type binding struct{ portID, chassis string }

func newHosts() hosts {
	return hosts{
		rows: map[string]*host{}, byChassis: map[string]*host{},
		bindings: map[rowID]*binding{}, byPort: map[string]*binding{},
	}
}

func (h *hosts) global(c *ovsdb.Change) {
	h.northd, h.edited = !c.Deleted, true
	if c.Deleted {
		h.options = nil
	}
	for column := range c.Columns {
		switch column {
		case "nb_cfg":
			h.sequence, h.risen = c.Int(), uptime()
		case "options":
			h.options = c.PatchMap(h.options)
		}
	}
}

// muted reports whether the operator has told the chassis not to confirm nb_cfg. Only those of OVN 26.03 and
// later obey, so a chassis that stays behind while others answer is then no more likely to be dead.
func (h *hosts) muted() bool {
	return strings.EqualFold(h.options["enable_chassis_nb_cfg_update"], "false")
}

// HostsMuted reports whether OVN's settings keep a dead host from being noticed.
func (v View) HostsMuted() bool { return v.south.muted() }

func (h *hosts) host(c *ovsdb.Change) {
	row := entry(h.rows, c.UUID)
	h.edited = true
	if c.Deleted {
		row.Name = "" // review forgets the row, once it has listed the ports that were on it
	}
	for column := range c.Columns {
		switch column {
		case "name":
			row.Name = c.String()
		case "chassis":
			row.chassis = intern(c.String())
		case "nb_cfg":
			row.Confirmed, row.lateSince = c.Int(), 0 // a host that is slow but moving is alive
		}
	}
}

// binding adds the port to the list if it joins or leaves a host that is not answering.
func (h *hosts) binding(c *ovsdb.Change, portIDs []string) []string {
	b := entry(h.bindings, rowIDOf(c.UUID))
	left := h.hostOf(b)
	if h.byPort[b.portID] == b {
		delete(h.byPort, b.portID)
	}
	for column := range c.Columns {
		switch column {
		case "logical_port":
			b.portID = c.String()
		case "chassis":
			b.chassis = intern(c.String())
		}
	}
	if c.Deleted {
		delete(h.bindings, rowIDOf(c.UUID))
	} else {
		h.byPort[b.portID] = b
	}
	if left.State != observed.HostAnswering || h.hostOf(b).State != observed.HostAnswering {
		portIDs = append(portIDs, b.portID)
	}
	return portIDs
}

func (h *hosts) hostOf(b *binding) observed.Host {
	if b == nil || h.byChassis[b.chassis] == nil {
		return observed.Host{}
	}
	return h.byChassis[b.chassis].Host
}

// review works out the state of each host, and returns the ports whose verdict that may change. When
// none of several hosts answers, the fault is more likely in the path to the database than in the hosts.
func (h *hosts) review(now, patience time.Duration) (portIDs []string) {
	// Just after a rise no host has answered it yet. One that another has overtaken stays to blame meanwhile.
	furthest := 0
	for _, row := range h.rows {
		if row.Confirmed <= h.sequence {
			furthest = max(furthest, row.Confirmed)
		}
	}
	alone := len(h.rows) == 1
	was := h.byChassis
	h.byChassis, h.edited = make(map[string]*host, len(h.rows)), false
	changed := map[string]bool{}
	for uuid, row := range h.rows {
		if row.Name == "" || row.chassis == "" {
			if row.Name == "" {
				delete(h.rows, uuid)
			}
			continue
		}
		h.byChassis[row.chassis] = row
		due := h.sequence
		if h.muted() {
			due = row.Confirmed
		}
		credible := alone || furthest == h.sequence || furthest > row.Confirmed
		if row.advance(due, credible, now, patience) {
			changed[row.chassis] = true
		}
	}
	for chassis, row := range was {
		if h.byChassis[chassis] != row && row.State != observed.HostAnswering {
			changed[chassis] = true
		}
	}
	return h.portsOn(changed)
}

// allowForOutage gives late hosts their whole time again, as a fresh load does. Whatever cut this
// daemon off from the database may have kept their answers away too.
func (h *hosts) allowForOutage() {
	for _, row := range h.rows {
		if row.State == observed.HostLate {
			row.lateSince = 0
		}
	}
}

func (h *hosts) portsOn(chassis map[string]bool) (portIDs []string) {
	if len(chassis) == 0 {
		return nil
	}
	for _, b := range h.bindings {
		if chassis[b.chassis] {
			portIDs = append(portIDs, b.portID)
		}
	}
	return portIDs
}

// Host returns the chassis that a port is bound to.
func (v View) Host(portID string) observed.Host { return v.south.hostOf(v.south.byPort[portID]) }

// membersOn wakes the load balancers that have a member on one of the ports.
func (n *northbound) membersOn(portIDs []string) (wakes []messages.Wake) {
	for _, portID := range portIDs {
		p := n.portsByID[portID]
		if p == nil {
			continue
		}
		for where := range p.locations {
			member := lb.Interest{Topic: lb.OnMember, Name: where.networkID, Address: where.address}
			for _, id := range n.interestedIn(member) {
				wakes = append(wakes, messages.Wake{LoadBalancerID: id, Cause: messages.CauseHealth})
			}
		}
	}
	return wakes
}

// advance sets the host's state, and reports whether that matters to its members. Every host is late
// for a moment after every rise, which matters to nobody. But a host that was already late when the
// cache was loaded may have members in ERROR, and those must return when it answers.
func (row *host) advance(sequence int, credible bool, now, patience time.Duration) bool {
	was := row.State
	switch {
	case row.Confirmed == sequence:
		row.State, row.lateSince = observed.HostAnswering, 0
	case row.lateSince == 0 || !credible && was != observed.HostSilent:
		row.State, row.lateSince = observed.HostLate, now
	case now-row.lateSince >= patience:
		row.State = observed.HostSilent
	}
	matters := row.State == observed.HostSilent && was != observed.HostSilent || row.State == observed.HostAnswering && row.suspected
	row.suspected = row.State == observed.HostSilent || row.State == observed.HostLate && (row.suspected || !row.reviewed)
	row.reviewed = true
	return matters
}
