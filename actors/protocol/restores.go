package protocol

import "time"

// restoring is what says that Northbound has lost rows, or has gone back to a backup. That is told
// from a restore of Octavia's database, in which the rows are the newer side and must be kept, by the
// rows' generation: it only ever rises, unless Northbound goes back.
type restoring struct {
	// highest is the latest generation that this daemon has seen or written.
	highest int64
	// behind means that the rows are older than that, so whatever Octavia has dropped from them may go.
	behind bool
	// lost means that the rows have vanished.
	lost bool
}

func (m *Machine) noteGeneration(found Followed) {
	r := &m.comparison.restoring
	if m.removalsKept() && (found.Rows.Generation > r.highest || found.Lost) { // as after a sync on another controller
		m.scheduleCompare(m.now.Add(m.config.SettleTime))
	}
	r.highest = max(r.highest, found.Remembered, found.Rows.Generation)
	r.lost = !found.Rows.Exist && (r.lost || found.Lost)
	// A request raises the generation of old rows too. Any other rise means that they have been repaired.
	r.behind = found.Rows.Exist && (found.Rows.Generation < r.highest || r.behind && m.flagged)
}

// compareSlot lets the holder of the Northbound lock rebuild many load balancers at once, without
// taking the slots that users' requests need.
func (m *Machine) compareSlot() Slot {
	switch r := m.comparison.restoring; {
	case len(m.requests.unresolved) > 0:
		return UrgentCompareSlot
	case m.following.locks.North && (r.behind || r.lost):
		return RestoreSlot
	}
	return CompareSlot
}

// keeps reports whether the rows are to lose nothing that no user is known to have asked to remove. Octavia's
// copy is not enough for that, since its database may have been emptied or restored.
func (m *Machine) keeps() bool {
	r := m.comparison.run
	return r.reading.Octavia.Assumed || r.goal != Overhaul && !m.comparison.restoring.behind
}

// keptSweeps is after how many sweep intervals rows that hold more than Octavia are compared again.
const keptSweeps = 4

// noteKept is for a comparison that has reached its conclusion.
func (m *Machine) noteKept(kept bool) {
	if m.comparison.keptUntil = (time.Time{}); kept {
		m.comparison.keptUntil = m.now.Add(keptSweeps * m.config.SweepInterval)
	}
}

func (m *Machine) removalsKept() bool { return !m.comparison.keptUntil.IsZero() }
