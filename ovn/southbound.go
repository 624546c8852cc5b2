package ovn

import (
	"cmp"
	"net/netip"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/ovsdb"
)

var southboundTables = []ovsdb.Table{{
	Name:     "Service_Monitor",
	Columns:  []string{"logical_port", "ip", "port", "protocol", "status"},
	Optional: []string{"type"},
}}

// southbound caches the Service_Monitor table.
type southbound struct {
	monitors  map[rowID]*monitor
	byBackend map[digest]*monitor
}

type monitor struct {
	lb.Probe
	portID, kind string
	address      netip.Addr
	port         uint16
	protocol     messages.Protocol
}

func newSouthbound() *southbound {
	return &southbound{monitors: map[rowID]*monitor{}, byBackend: map[digest]*monitor{}}
}

func (m *monitor) backend() lb.Backend {
	return lb.Backend{PortID: m.portID, Endpoint: netip.AddrPortFrom(m.address, m.port), Protocol: cmp.Or(m.protocol, messages.TCP)}
}

// apply returns the backends whose verdict may have changed.
func (s *southbound) apply(changes ovsdb.Changes) (backends []lb.Backend, err error) {
	now := time.Now()
	err = changes(func(c *ovsdb.Change) {
		m := entry(s.monitors, rowIDOf(c.UUID))
		if old := m.backend(); s.byBackend[digestOf(old)] == m {
			delete(s.byBackend, digestOf(old))
			backends = append(backends, old)
		}
		if c.Deleted {
			delete(s.monitors, rowIDOf(c.UUID))
			return
		}
		m.patch(c, now)
		if m.kind == "" || m.kind == "load-balancer" {
			s.byBackend[digestOf(m.backend())] = m
			backends = append(backends, m.backend())
		}
	})
	return backends, err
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
			m.Verdict, m.Since = verdicts[c.String()], now
		}
	}
}

var verdicts = map[string]messages.Operating{"online": messages.Online, "offline": messages.Down, "error": messages.Down}

// keepTimes carries over since when a verdict has held, across a reconnection.
func (s *southbound) keepTimes(old *southbound) {
	for backend, m := range s.byBackend {
		if was := old.byBackend[backend]; was != nil && was.Verdict == m.Verdict {
			m.Since = was.Since
		}
	}
}
