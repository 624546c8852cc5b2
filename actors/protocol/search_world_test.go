//go:build !race

package protocol

// world is one state of the search.
type world struct {
	daemons [2]daemon
	octavia octavia
	row     row
	// open is the operation whose transaction is open, and asked is the last that has begun.
	open, asked operation
	// ages says how long ago each operation that is in a journal was accepted.
	ages [3]int8
	// These have a bit for each operation.
	rolledBack, takenOver uint8
	faults, parts         int8
	// forgotten means that Octavia has lost the member, or the whole load balancer, after the row was confirmed.
	forgotten bool
	// excuse is an admitted race whose cause has occurred. Any harm that follows is put down to it,
	// but the end must still be right.
	excuse harm
}

// harm is what must never happen.
type harm int8

const (
	lateStatus harm = iota + 1
	leftPending
	notInOVN
	destroyed
	lostWithOctavia
	noRest

	// docs/guarantees.md admits these.
	statusOfRolledBack
	slowStatus
	slowTakeover
	deletionTakenBack
)

func (h harm) String() string {
	return map[harm]string{
		lateStatus:         "a status arrives after a later operation has begun",
		leftPending:        "Octavia shows a request done, but its member is still pending",
		notInOVN:           "Octavia shows a request done, but the row does not have it",
		destroyed:          "the row loses something that Octavia still has",
		lostWithOctavia:    "the row loses what had served, because Octavia has forgotten it",
		noRest:             "faults stop, but something stays pending, wrong, held or busy",
		statusOfRolledBack: "the status of a rolled-back request releases the next",
		slowStatus:         "a status that was under way for long releases a later operation",
		slowTakeover:       "a takeover's status is under way for longer than settle_time, while another daemon takes over",
		deletionTakenBack:  "a late status takes a deletion back",
	}[h]
}

// move is one atomic thing that can happen to a daemon, or to the world. It reports whether it could.
type move struct {
	name string
	kind moveKind
	do   func(s *search, w *world, d *daemon) bool
}

type moveKind int

const (
	// progress is bound to happen. The order of the moves below is a fair schedule for it.
	progress moveKind = iota
	choice
	fault
)

var moves = []move{
	{"returns", progress, (*search).comeBack},
	{"sees Octavia commit", progress, (*search).commit},
	{"confirms a deletion", progress, func(s *search, w *world, d *daemon) bool { return s.confirm(w, d, true) }},
	{"applies a request", progress, (*search).apply},
	{"has a status written", progress, func(s *search, w *world, d *daemon) bool { return s.deliver(w, d, Acknowledged) }},
	{"checks that Octavia is waiting", progress, (*search).check},
	{"reads the row", progress, (*search).readRow},
	{"reads Octavia", progress, (*search).readOctavia},
	{"passes the barrier", progress, (*search).passBarrier},
	{"repairs", progress, (*search).repair},
	{"renews its report", progress, (*search).renew},
	{"sees a second pass", progress, (*search).tick},

	{"accepts the next request", choice, (*search).ask},
	{"has a record overtake the commit", choice, (*search).overtake},
	{"has a part of its report written", choice, (*search).deliverPart},

	{"sees Octavia roll back", fault, (*search).rollBack},
	{"crashes", fault, (*search).crash},
	{"is lost with its journal", fault, (*search).lose},
	{"freezes while the clock runs on", fault, (*search).freeze},
	{"has a status written, but misses the reply", fault, func(s *search, w *world, d *daemon) bool { return s.deliver(w, d, Unknown) }},
	{"has a status vanish", fault, func(s *search, _ *world, d *daemon) bool { return s.failDelivery(d, Unknown) }},
	{"finds the status socket closed", fault, func(s *search, _ *world, d *daemon) bool { return s.failDelivery(d, NotSent) }},
	{"finds Octavia's API down", fault, (*search).failAPI},
	{"sees Octavia restored without the member", fault, func(s *search, w *world, d *daemon) bool { return s.forget(w, d, graph{exists: true}) }},
	{"sees Octavia emptied", fault, func(s *search, w *world, d *daemon) bool { return s.forget(w, d, graph{}) }},
}

func (s *search) forget(w *world, d *daemon, left graph) bool {
	if !s.restores || d != &w.daemons[0] || w.open != 0 || w.octavia.pending != 0 || !w.octavia.member || !w.row.member || w.row.unconfirmed {
		return false
	}
	w.octavia.graph, w.forgotten = left, true
	return true
}

func (s *search) ask(w *world, d *daemon) bool {
	op := w.asked + 1
	switch {
	case int(op) > len(s.script), d.life != running, w.open != 0, w.octavia.pending != 0:
		return false
	case op == 1 && d != &w.daemons[0]: // the two are alike
		return false
	case s.script.is(op, updateMember, deleteMember) && !w.octavia.member, !w.octavia.exists:
		return false
	}
	w.asked, w.open, d.flagged = op, op, true
	d.journal |= bit(op)
	s.tell(d, input{kind: accepted, ops: bit(op)})
	return true
}

func (s *search) commit(w *world, d *daemon) bool {
	if w.open == 0 || d != &w.daemons[0] {
		return false
	}
	if s.script.is(w.open, createMember, updateMember) {
		w.octavia.graph = s.script.apply(w.open, w.octavia.graph)
	}
	w.octavia.pending, w.octavia.changed, w.open = w.open, 0, 0
	return true
}

func (s *search) rollBack(w *world, d *daemon) bool {
	if w.open == 0 || d != &w.daemons[0] {
		return false
	}
	w.rolledBack, w.open = w.rolledBack|bit(w.open), 0
	return true
}

// waitsForLock reports whether a status for the load balancer has to wait for an open transaction.
func (s *search) waitsForLock(w *world) bool { return w.open != 0 && !s.noBarrier }

func (s *search) confirm(w *world, d *daemon, apiAnswers bool) bool {
	if d.life != running || d.request.task != confirming || s.waitsForLock(w) {
		return false
	}
	in := input{kind: requestDone}
	switch {
	case !apiAnswers && !s.noProof:
		in.failure = Outage
	case apiAnswers && !s.script.is(w.octavia.pending, s.script.verb(d.request.op)):
		in.failure = Obsolete
	}
	s.endRequest(d, in)
	return true
}

// apply is one move, because a request whose guard fails is planned again.
func (s *search) apply(w *world, d *daemon) bool {
	if d.life != running || d.request.task != applying {
		return false
	}
	op := d.request.op
	if d.request.deadline < 0 || !w.row.exists && !w.octavia.exists {
		s.endRequest(d, input{kind: requestDone, failure: Obsolete})
		return true
	}
	next := w.row.with(s.script.apply(op, w.row.graph))
	next.unconfirmed = next.member && (next.unconfirmed || !w.row.member)
	s.write(w, next)
	s.endRequest(d, input{kind: requestApplied, ops: bit(op), row: row{graph: next.graph}, committed: s.committed(w)})
	return true
}

func (s *search) write(w *world, next row) {
	wanted := s.script.wanted(w.octavia)
	if wanted.member && w.row.member && !next.member || wanted.exists && w.row.exists && !next.exists {
		s.forbid(w, destroyed)
	}
	if w.forgotten && w.row.member && !next.member {
		s.harm = lostWithOctavia
	}
	if w.row = next; !next.exists {
		w.row = row{}
	}
}

// overtake is the member's record going in at once, since Octavia has not locked that row yet.
func (s *search) overtake(w *world, d *daemon) bool {
	if op := d.delivery.op; d.life != running || d.delivery.early || op != w.open || !s.script.is(op, updateMember, deleteMember) {
		return false
	}
	d.delivery.early = true
	return true
}

// check is the most that a daemon could do before it sends a status.
func (s *search) check(w *world, d *daemon) bool {
	if !s.checksFirst || d.life != running || d.delivery.op == 0 || d.delivery.checked || w.open != 0 {
		return false
	}
	if d.delivery.checked = true; !s.script.is(w.octavia.pending, s.script.verb(d.delivery.op)) {
		s.endDelivery(d, Unknown)
	}
	return true
}

func (s *search) deliver(w *world, d *daemon, result Outcome) bool {
	op := d.delivery.op
	switch {
	case d.life != running || !d.delivery.sending, op != 0 && (w.open != 0 || s.checksFirst && !d.delivery.checked):
		return false
	case op == 0 && s.waitsForLock(w):
		return false
	case op != 0:
		s.judge(w, d)
		// Octavia writes it blindly.
		if w.octavia.pending = 0; s.script.is(op, deleteMember, deleteBalancer) {
			w.octavia.graph = s.script.apply(op, w.octavia.graph)
		}
	}
	w.octavia.changed = 0
	s.endDelivery(d, result)
	return true
}

// deliverPart releases some children, and leaves the load balancer locked.
func (s *search) deliverPart(w *world, d *daemon) bool {
	op := d.delivery.op
	if w.parts == s.parts || d.life != running || op == 0 || w.open != 0 {
		return false
	}
	if w.asked > op { // Until then a slow part does no harm, and must not excuse the parts that follow it.
		s.judge(w, d)
	}
	w.parts, w.octavia.changed, d.delivery = w.parts+1, 0, daemon{}.delivery
	s.tell(d, input{kind: deliveredPart, ops: bit(op)})
	return true
}

// committed is the row that a write has left. Only a renewal needs it, and it would multiply the states of other searches.
func (s *search) committed(w *world) row {
	if s.parts == 0 {
		return row{}
	}
	return w.row
}

func (s *search) renew(w *world, d *daemon) bool {
	if d.life != running || !d.renewal.running {
		return false
	}
	in := input{kind: renewalDone, failure: Obsolete}
	if w.row.exists && w.row.generation == d.renewal.generation && w.row.takeovers == d.renewal.takeovers || s.blindRenewal {
		w.row.takeovers, in.failure = w.row.takeovers+1, ""
	}
	d.renewal = daemon{}.renewal
	s.tell(d, in)
	return true
}

// judge looks at a status that is about to be written.
func (s *search) judge(w *world, d *daemon) {
	op, pending := d.delivery.op, w.octavia.pending
	later := w.asked > op && (pending != 0 || !w.octavia.exists)
	switch {
	case w.rolledBack&bit(op) != 0 && later:
		w.excuse = statusOfRolledBack
	case d.delivery.waited > freshFor:
		w.excuse = slowStatus
	case d.delivery.waited > 0 && w.takenOver&bit(op) != 0:
		w.excuse = slowTakeover
	}
	switch {
	case later && s.checksFirst && s.script.is(pending, deleteMember):
		s.harm = deletionTakenBack
	case later:
		s.forbid(w, lateStatus)
	case op != pending:
	case d.delivery.early:
		s.forbid(w, leftPending)
	case w.row.graph != s.script.wanted(w.octavia) && w.rolledBack == 0:
		s.forbid(w, notInOVN)
	}
}

func (s *search) failDelivery(d *daemon, result Outcome) bool {
	if d.life != running || !d.delivery.sending || d.delivery.early {
		return false
	}
	s.endDelivery(d, result)
	return true
}

func (s *search) readRow(w *world, d *daemon) bool {
	if d.life != running || d.comparison.task != readingRow {
		return false
	}
	d.comparison.task, d.comparison.row = readingOctavia, w.row
	return true
}

func (s *search) readOctavia(w *world, d *daemon) bool {
	c := &d.comparison
	if d.life != running || c.task != readingOctavia {
		return false
	}
	c.octavia, c.vipPort = w.octavia, w.forgotten
	c.octavia.changed = 0
	s.endComparison(d, input{kind: comparisonRead, ops: c.own, row: c.row, octavia: w.octavia, connected: d.connected})
	return true
}

func (s *search) failAPI(w *world, d *daemon) bool {
	if d.life != running || d.comparison.task != readingOctavia {
		return s.confirm(w, d, false)
	}
	s.endComparison(d, input{kind: comparisonDone, failure: Outage})
	return true
}

func (s *search) passBarrier(w *world, d *daemon) bool {
	if d.life != running || d.comparison.task != passingBarrier || s.waitsForLock(w) {
		return false
	}
	w.octavia.changed = 0
	s.endComparison(d, input{kind: comparisonDone})
	return true
}

func (s *search) repair(w *world, d *daemon) bool {
	c := d.comparison
	if d.life != running || c.task != writingRepair {
		return false
	}
	if c.row != w.row && !s.noGuard {
		s.endComparison(d, input{kind: comparisonDone, failure: RowsChanged})
		return true
	}
	next := c.row.with(c.planned)
	next.unconfirmed = next.member && !c.row.member && !s.script.is(c.octavia.pending, createMember)
	if c.octavia.pending != 0 && !c.claimed {
		next.takeovers, w.takenOver = next.takeovers+1, w.takenOver|bit(c.octavia.pending)
	}
	s.write(w, next)
	d.flagged = true
	s.endComparison(d, input{kind: comparisonRepaired, octavia: octavia{pending: c.octavia.pending}, committed: s.committed(w)})
	return true
}

func (s *search) crash(_ *world, d *daemon) bool {
	if d.life != running {
		return false
	}
	*d = daemon{life: down, journal: d.journal, flagged: d.flagged}
	return true
}

func (s *search) lose(_ *world, d *daemon) bool {
	if d.life != running || d.journal == 0 && !d.flagged {
		return false
	}
	*d = daemon{life: down}
	return true
}

func (s *search) freeze(_ *world, d *daemon) bool {
	if !d.busy() {
		return false
	}
	d.life = frozen
	return true
}

func (s *search) comeBack(w *world, d *daemon) bool {
	was := d.life
	d.life = running
	if was == frozen {
		s.tell(d, input{kind: timerChecked})
	} else if was == down && (d.flagged || d.journal != 0) {
		s.tell(d, input{kind: resumed, ops: d.journal, ages: w.ages})
	}
	return was != running
}

// freshFor is searchConfig.FreshFor in seconds.
const freshFor = 2

// tick lets a second pass once all that runs has come to a halt. Both daemons sweep, as if the lock
// kept moving, so that they race for every takeover.
func (s *search) tick(w *world, d *daemon) bool {
	if d != &w.daemons[0] || w.open != 0 || w.daemons[0].busy() || w.daemons[1].busy() {
		return false
	}
	w.octavia.changed = min(w.octavia.changed+1, longAgo)
	for i := range w.ages {
		w.ages[i] = min(w.ages[i]+1, freshFor+1)
	}
	for i := range w.daemons {
		d := &w.daemons[i]
		if d.life == down {
			continue
		}
		d.connected = min(d.connected+1, freshFor)
		if d.request.task == applying {
			d.request.deadline = max(d.request.deadline-1, -1)
		}
		if d.delivery.op != 0 {
			d.delivery.waited = min(d.delivery.waited+1, freshFor+1)
		}
		s.tell(d, input{kind: secondPassed})
		if d.life == running {
			s.tell(d, input{kind: timerChecked})
			if w.octavia.pending != 0 || w.row.graph != w.octavia.graph || w.row.unconfirmed {
				s.tell(d, input{kind: swept, octavia: octavia{graph: graph{exists: w.octavia.exists}}})
			}
		}
	}
	return true
}

// forgetIrrelevant makes states equal that nothing can tell apart.
func (w *world) forgetIrrelevant() {
	if w.octavia.pending == 0 {
		w.octavia.changed = 0
	}
	for i := range w.ages {
		if (w.daemons[0].journal|w.daemons[1].journal)&bit(operation(i+1)) == 0 {
			w.ages[i] = 0
		}
	}
}

// atRest is how every run must end.
func (s *search) atRest(w *world) bool {
	for _, d := range w.daemons {
		if !s.byID[d.machine].Status().Idle || d.journal != 0 || d.flagged || d.slots != 0 {
			return false
		}
	}
	return w.octavia.pending == 0 && w.row.graph == w.octavia.graph && !w.row.unconfirmed
}
