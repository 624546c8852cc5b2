package ovn

import (
	"cmp"
	"net/netip"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

const (
	tableMonitor     = "Service_Monitor"
	tableSouthGlobal = "SB_Global"
	tableHost        = "Chassis_Private"
	tableChassis     = "Chassis"
	tableBinding     = "Port_Binding"
)

var southboundTables = []ovsdb.Table{
	{
		Name: tableMonitor, Columns: []string{"logical_port", "ip", "port", "protocol", "status"},
		Optional: []string{"type"},
	},
	{Name: tableSouthGlobal, Columns: []string{"nb_cfg", "options"}},
	{Name: tableChassis, Columns: []string{"hostname", "other_config"}},
	{Name: tableHost, Columns: []string{"name", "chassis", "nb_cfg"}},
	{
		Name: tableBinding, Columns: []string{"logical_port", "chassis"},
		Where: []ovsdb.Condition{{"chassis", "!=", ovsdb.Set[string]{}}},
	},
}

// southbound caches the results of probes, and which hosts still answer.
type southbound struct {
	monitors  map[rowID]*monitor
	byBackend map[digest]*monitor
	// primers holds, for each primer, the first nb_cfg that comes after it.
	primers map[*monitor]int
	hosts
	chassisRows, chassisByHost map[string]*chassisRow
	// chassisChanged means that some host's zones or networks have, since the last notice.
	chassisChanged bool
	// clock is the uptime at the last tick. Ages advance only together with a wake-up, or a comparison
	// with Octavia would take a trial that is about to advance for a difference, and disturb Octavia.
	clock time.Duration
}

type monitor struct {
	status       messages.Operating
	since        time.Time
	seen         time.Duration // the uptime at which the row was first seen
	portID, kind string
	address      netip.Addr
	protocol     messages.Protocol
	port         uint16
	passed       bool
}

func newSouthbound() *southbound {
	return &southbound{
		monitors: map[rowID]*monitor{}, byBackend: map[digest]*monitor{}, primers: map[*monitor]int{},
		hosts: newHosts(), clock: uptime(),
		chassisRows: map[string]*chassisRow{}, chassisByHost: map[string]*chassisRow{},
	}
}

var started = time.Now()

// uptime is a monotonic clock whose readings take a third of the memory of a time.
func uptime() time.Duration { return time.Since(started) }

func (m *monitor) backend() observed.Backend {
	return observed.Backend{PortID: m.portID, Endpoint: netip.AddrPortFrom(m.address, m.port), Protocol: cmp.Or(m.protocol, messages.TCP)}
}

// apply returns the backends whose probes have changed, and the ports that have joined or left a
// host that is not answering.
func (s *southbound) apply(changes ovsdb.Changes) (backends []observed.Backend, portIDs []string, err error) {
	now := time.Now()
	err = changes(func(c *ovsdb.Change) {
		switch c.Table {
		case tableMonitor:
			backends = s.monitor(c, now, backends)
		case tableSouthGlobal:
			s.global(c)
		case tableChassis:
			s.chassisChanged = s.chassis(c) || s.chassisChanged
		case tableHost:
			s.host(c)
		case tableBinding:
			portIDs = s.binding(c, portIDs)
		}
	})
	for m, rise := range s.primers {
		s.primers[m] = min(cmp.Or(rise, s.sequence+1), s.sequence+1) // A restore can lower nb_cfg.
	}
	return backends, portIDs, err
}

func (s *southbound) monitor(c *ovsdb.Change, now time.Time, backends []observed.Backend) []observed.Backend {
	m := entry(s.monitors, rowIDOf(c.UUID))
	if old := m.backend(); s.byBackend[digestOf(old)] == m {
		delete(s.byBackend, digestOf(old))
		backends = append(backends, old)
	}
	if c.Deleted {
		delete(s.monitors, rowIDOf(c.UUID))
		delete(s.primers, m)
		return backends
	}
	m.patch(c, now)
	if m.seen == 0 && m.port == stored.PrimerPort {
		s.primers[m] = 0 // apply fills it in, since the same update may raise nb_cfg.
	}
	m.seen = cmp.Or(m.seen, now.Sub(started))
	if m.kind == "" || m.kind == "load-balancer" {
		s.byBackend[digestOf(m.backend())] = m
		backends = append(backends, m.backend())
	}
	return backends
}

func (m *monitor) patch(c *ovsdb.Change, now time.Time) {
	for column := range c.Columns {
		switch column {
		case "logical_port":
			m.portID = c.String()
		case "ip":
			m.address, _ = netip.ParseAddr(c.String()) // one that does not parse matches no member
		case "port":
			m.port = uint16(c.Int())
		case "protocol":
			m.protocol = messages.Protocol(intern(c.String()))
		case "type":
			m.kind = intern(c.String())
		case "status":
			m.status, m.since = probeStatuses[c.String()], now
			m.passed = m.passed || m.status == messages.Online
		}
	}
}

var probeStatuses = map[string]messages.Operating{"online": messages.Online, "offline": messages.Down, "error": messages.Down}

// keepTimes carries over since when a status has held, across a reconnection.
func (s *southbound) keepTimes(old *southbound) {
	for backend, m := range s.byBackend {
		if was := old.byBackend[backend]; was != nil && was.status == m.status {
			m.since, m.seen, m.passed = was.since, was.seen, was.passed
		}
	}
}
