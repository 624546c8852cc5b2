package protocol

// Reason says why work is postponed. Any Failure can be one too.
type Reason string

const (
	RequestArriving   Reason = "a request has arrived"
	OctaviaChanged    Reason = "Octavia changed between two readings"
	CreateUncommitted Reason = "Octavia may not have committed the load balancer yet"
	OperationUnderWay Reason = "an operation is pending, which another controller may be finishing"
	StatusRefused     Reason = "Octavia keeps refusing the status"
	JustReconnected   Reason = "an operation is pending, and its controller may only just have reconnected"
)

// Status describes a machine to an operator.
type Status struct {
	// Postponed says what is waiting and why. It is empty if nothing is.
	Postponed string
	// Retrying means that work has failed and will be tried again. Queueing means that it waits for a slot.
	Retrying, Queueing bool
	// These say the same of the first report, or that it is being sent.
	ReportRetrying, ReportQueueing, Reporting bool
	// Idle means that all work is done and reported.
	Idle bool
	// Flagged means that the journal has a flag, which may be removed once the machine is idle.
	Flagged bool
	// RemovalsKept means that the rows keep something that Octavia lacks.
	RemovalsKept bool
}

func (m *Machine) Status() Status {
	r, f, o, c := &m.requests, &m.following, &m.outbox, &m.comparison
	compareFailed := c.postponed != "" && !c.postponed.passesByItself() && c.run.phase == notRunning
	return Status{
		Postponed:      m.postponed(),
		Retrying:       r.failure != "" || f.failure != "" || compareFailed,
		Queueing:       r.slot.queueing() || f.slot.queueing() || c.slot.queueing() || m.turn.slot.queueing(),
		ReportRetrying: o.failure != "", ReportQueueing: o.slot.queueing(), Reporting: o.sending,
		Idle: !r.waiting() && len(r.unresolved)+len(o.reports)+len(c.syncs) == 0 &&
			!f.changed && !f.differs && f.task == 0 && m.probing.task == 0 && c.due.IsZero() && !c.restoring.behind && c.run.phase == notRunning,
		Flagged: m.flagged, RemovalsKept: m.removalsKept(),
	}
}

// passesByItself tells another's work in progress from a failure.
func (r Reason) passesByItself() bool {
	switch r {
	case RequestArriving, OctaviaChanged, CreateUncommitted, OperationUnderWay, JustReconnected,
		Reason(RowsChanged), Reason(Inconsistent), Reason(OnTrial):
		return true
	}
	return false
}

// postponed names the most urgent work that is waiting.
func (m *Machine) postponed() string {
	const full = "the daemon is busy with other load balancers"
	switch {
	case m.requests.failure != "":
		return "a request, because " + string(m.requests.failure)
	case m.requests.slot.queueing():
		return "a request, because " + full
	case m.outbox.failure != "":
		return "a status, because the last attempt's outcome was: " + string(m.outbox.failure)
	case m.turn.slot.queueing():
		return "a status, because other deletions of the project come first"
	case m.outbox.slot.queueing():
		return "a status, because " + full
	case m.following.failure != "":
		return "following a change, because " + string(m.following.failure)
	case m.following.slot.queueing():
		return "following a change, because " + full
	case m.comparison.slot.queueing():
		return "the comparison with Octavia, because " + full
	case m.comparison.postponed != "":
		return "the comparison with Octavia, because " + string(m.comparison.postponed)
	case m.removalsKept():
		return "a removal, because OVN serves more than Octavia knows of, and removals wait for a sync"
	case !m.contest.until.IsZero():
		return "a write, because another daemon keeps undoing it: their versions differ"
	case m.probing.missing && m.probing.retry.delay > 0:
		return "probing, because Neutron has not made a probe port"
	}
	return ""
}
