package protocol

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
	r.highest = max(r.highest, found.Remembered, found.Rows.Generation)
	r.lost = !found.Rows.Exist && (r.lost || found.Lost)
	// A request raises the generation of old rows too. Any other rise means that they have been repaired.
	r.behind = found.Rows.Exist && (found.Rows.Generation < r.highest || r.behind && m.flagged)
}

// compareSlot lets the holder of the Northbound lock rebuild many load balancers at once, without
// taking the slots that users' requests need.
func (m *Machine) compareSlot() Slot {
	switch r := m.comparison.restoring; {
	case len(m.requests.unconfirmed) > 0:
		return UrgentCompareSlot
	case m.following.locks.North && (r.behind || r.lost):
		return RestoreSlot
	}
	return CompareSlot
}

// limited reports whether a repair counts against the limit on unasked removals.
func (m *Machine) limited(plan Planned) bool {
	r := m.comparison.run
	if r.reading.Octavia.Gone {
		return plan.Loses && r.sync.ID == 0 && !r.reading.Rows.DeletedHere
	}
	return plan.Loses && !r.keep && r.goal != Rebuild && !m.comparison.restoring.behind
}
