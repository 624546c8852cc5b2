package life

import (
	"time"

	"ovnlb/host/cgroup"
	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

const (
	measureInterval = 2 * time.Second
	// measureFor is how long after its last client a proxy is still measured. One that is idle is at no limit.
	measureFor = 10 * time.Second
	// limitMemory is how long a proxy is said to be at a limit after it was last seen there.
	limitMemory = 15 * time.Second
	// A proxy counts as at a limit from this share of it. HAProxy's allocations fail at three quarters of its memory.
	limitShare = 0.7
)

// strain follows what the proxy uses of its cgroup's limits.
type strain struct {
	last       cgroup.Usage
	measuredAt time.Time
	// These are when it was last at each.
	cpuAt, memoryAt, packetsAt time.Time
	measuring                  bool
}

func (m *Machine) limits() haproxy.Limits { return m.config.Limits.For(m.record.Wanted.Size) }

// advanceMeasuring needs no timer of its own, since the probes of the gateway wake the machine as often.
func (m *Machine) advanceMeasuring() {
	s, p := &m.strain, m.process
	if p == nil || s.measuring || m.since(s.measuredAt) < measureInterval-2*quickPoll {
		return
	}
	late := m.awaited != nil && m.since(p.poll.askedAt) >= measureInterval
	if s.measuring = late || !p.answering || m.since(m.traffic.activeAt) < measureFor || len(m.atLimit()) > 0; s.measuring {
		m.emit(Measure{})
	}
}

func (m *Machine) measured(usage cgroup.Usage) {
	s, limits := &m.strain, m.limits()
	first := s.measuredAt.IsZero()
	if !first && (usage.CPU-s.last.CPU).Seconds() > limitShare*limits.CPUs*m.since(s.measuredAt).Seconds() {
		s.cpuAt = m.now
	}
	if float64(usage.Memory) > limitShare*float64(limits.MemoryMiB<<20) || !first && usage.Kills > s.last.Kills {
		s.memoryAt = m.now
	}
	s.last, s.measuredAt, s.measuring = usage, m.now, false
}

func (m *Machine) atLimit() (limits []messages.Limit) {
	if m.since(m.strain.cpuAt) < limitMemory {
		limits = append(limits, messages.LimitCPU)
	}
	if m.since(m.strain.memoryAt) < limitMemory {
		limits = append(limits, messages.LimitMemory)
	}
	if m.since(m.strain.packetsAt) < limitMemory {
		limits = append(limits, messages.LimitPackets)
	}
	return limits
}
