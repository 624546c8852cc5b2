//go:build !race

package protocol

import (
	"fmt"
	"math"
	"math/bits"
	"time"
)

// daemon is the search's stand-in for the balancer actor: the real machine, a journal, and tasks
// that are under way.
type daemon struct {
	machine machineID
	life    life
	// connected is how long ago it started.
	connected int8

	// journal has a bit for each operation.
	journal uint8
	flagged bool
	slots   int8
	// deleted means that it has been asked to delete the member since it was last idle.
	deleted bool

	request struct {
		task task
		op   operation
		// deadline is in how many seconds it is too late to commit.
		deadline int8
	}
	comparison struct {
		task task
		// own has a bit for each request that the reading is about.
		own     uint8
		row     row
		octavia octavia
		claimed bool
		planned graph
		// vipPort means that Octavia has only forgotten the load balancer, so Neutron still has its port.
		vipPort bool
	}
	renewal struct {
		running bool
		// generation and takeovers are what the row must still have.
		generation, takeovers int8
	}
	delivery struct {
		sending bool
		op      operation
		// early means that the member's record went in before Octavia's commit.
		early bool
		// checked means that Octavia has been asked, and seemed to be waiting for it.
		checked bool
		// waited is for how many seconds it has been under way.
		waited int8
	}
}

type life int8

const (
	running life = iota
	frozen
	down
)

type task int8

const (
	noTask task = iota
	confirming
	applying
	readingRow
	readingOctavia
	passingBarrier
	writingRepair
)

func (d *daemon) busy() bool {
	return d.life == running && (d.request.task != noTask || d.comparison.task != noTask || d.delivery.sending || d.renewal.running)
}

// input is an event in a comparable form, so that the machine takes each step only once.
type input struct {
	kind inputKind
	// ops has a bit for each operation that it is about, and ages says how long ago they were accepted.
	ops       uint8
	ages      [3]int8
	failure   Failure
	outcome   Outcome
	slot      Slot
	planned   Planned
	row       row
	committed row
	octavia   octavia
	connected int8
}

type inputKind int8

const (
	accepted inputKind = iota
	resumed
	swept
	granted
	unflagged
	secondPassed
	timerChecked
	delivered
	deliveredPart
	renewalDone
	requestDone
	requestApplied
	comparisonDone
	comparisonRead
	comparisonPlanned
	comparisonRepaired
)

func bit(op operation) uint8 { return 1 << op }

func first(ops uint8) operation { return operation(bits.TrailingZeros8(ops)) }

func (s *search) events(m *Machine, in input) []Event {
	var requests []Request
	var sequences []uint64
	for op := operation(1); int(op) <= len(s.script); op++ {
		if in.ops&bit(op) != 0 {
			requests, sequences = append(requests, s.script.request(op, in.ages[op-1])), append(sequences, uint64(op))
		}
	}
	var result Result = Done{}
	if in.failure != "" {
		result = in.failure
	}
	stamps := fmt.Sprint(in.row.graph)
	switch in.kind {
	case accepted:
		return []Event{Accepting{}, Accepted{requests[0]}}
	case resumed:
		return []Event{Resumed{requests}}
	case swept:
		return []Event{Compare{Unlisted: !in.octavia.exists}}
	case granted:
		return []Event{Granted{in.slot}}
	case unflagged:
		return []Event{Unflagged{}}
	case delivered:
		return []Event{Delivered{in.outcome}}
	case deliveredPart:
		return []Event{DeliveredPart{s.script.statuses(first(in.ops))}}
	case renewalDone:
		return []Event{Finished{m.outbox.renewal, result}}
	case requestDone:
		return []Event{Finished{m.requests.task, result}}
	case requestApplied:
		return []Event{Finished{m.requests.task, Applied{Statuses: s.script.statuses(first(in.ops)), Stamps: stamps, Rows: in.committed.rows()}}}
	case comparisonRead:
		result = Reading{
			Rows: Rows{
				Exist: in.row.exists, Created: ago(longAgo), Stamps: stamps, Takeovers: int(in.row.takeovers),
				ConnectedSince: ago(in.connected),
			},
			Octavia: s.script.view(in.octavia, sequences),
		}
	case comparisonPlanned:
		result = in.planned
	case comparisonRepaired:
		result = Repaired{Statuses: s.script.statuses(in.octavia.pending), Rows: in.committed.rows()}
	case timerChecked:
		if !m.timer.IsZero() && !m.timer.After(present) {
			return []Event{Tick{}}
		}
		return nil
	case secondPassed:
		return nil
	}
	return []Event{Finished{m.comparison.run.task, result}}
}

type transition struct {
	from machineID
	in   input
}

type outcome struct {
	to      machineID
	effects []Effect
	idle    bool
}

// step runs the real machine, or remembers what it did.
func (s *search) step(t transition) outcome {
	o, known := s.outcomes[t]
	if known {
		return o
	}
	seconds := 0
	if t.in.kind == secondPassed {
		seconds = 1
	}
	m := aged(s.byID[t.from], seconds)
	for _, event := range s.events(m, t.in) {
		o.effects = append(o.effects, m.Step(present, event)...)
	}
	if s.noExpiry {
		for i := range m.outbox.reports {
			m.outbox.reports[i].expires, m.outbox.reports[i].upTo = present.Add(time.Hour), math.MaxUint64
		}
	}
	o.to, o.idle = s.intern(m), m.Status().Idle
	s.outcomes[t] = o
	return o
}

// tell gives a daemon an event, and starts what the machine asks for. What needs no I/O ends at once.
func (s *search) tell(d *daemon, in input) {
	for op := range operation(len(s.script)) {
		d.deleted = d.deleted || (in.kind == accepted || in.kind == resumed) && in.ops&bit(op+1) != 0 && s.script.is(op+1, deleteMember)
	}
	o := s.step(transition{d.machine, in})
	d.machine = o.to
	var answers []input
	for _, effect := range o.effects {
		switch e := effect.(type) { //nolint:gochecksumtype // the world has no health, and no syncs
		case Acquire:
			d.slots++
			answers = append(answers, input{kind: granted, slot: e.Slot})
		case Release:
			d.slots--
		case Confirm:
			d.request.task, d.request.op = confirming, operation(e.Sequence)
		case Apply:
			d.request.task, d.request.op = applying, operation(e.Sequence)
			d.request.deadline = int8(e.Deadline.Sub(present) / time.Second)
		case Read:
			d.comparison.task, d.comparison.own, d.comparison.octavia = readingOctavia, 0, octavia{}
			if !e.Again {
				d.comparison.task, d.comparison.row = readingRow, row{}
			}
			for _, sequence := range e.Requests {
				d.comparison.own |= bit(operation(sequence))
			}
		case Barrier:
			d.comparison.task, d.comparison.octavia = passingBarrier, octavia{}
		case Plan:
			answers = append(answers, input{kind: comparisonPlanned, planned: s.plan(d, e)})
		case Repair:
			d.comparison.task = writingRepair
		case Cancel:
			d.comparison.task = noTask
		case Deliver:
			d.delivery.sending, d.delivery.op = true, ends(e.Statuses)
		case Renew:
			d.renewal.running, d.renewal.generation, d.renewal.takeovers = true, int8(e.Rows.Generation), int8(e.Rows.Takeovers)
		case Forget:
			d.journal &^= bit(operation(e.Sequence))
		}
	}
	for _, answer := range answers {
		s.tell(d, answer)
	}
	if d.comparison.task == noTask {
		d.comparison = daemon{}.comparison
	}
	if o.idle && d.flagged {
		d.flagged, d.deleted = false, false
		s.tell(d, input{kind: unflagged})
	}
}

// plan stands in for the balancer's. A lost load balancer is removed whole or not at all, as the machine decides.
func (s *search) plan(d *daemon, e Plan) Planned {
	c := &d.comparison
	c.claimed, c.planned = e.Claimed, s.script.wanted(c.octavia)
	asked := c.row.unconfirmed || d.deleted || s.script.is(c.octavia.pending, deleteMember, deleteBalancer)
	loses := !s.noKeeping && (c.row.exists && !c.octavia.exists && c.vipPort || c.octavia.exists && c.row.member && !c.planned.member && !asked)
	if loses && e.Keep && c.octavia.exists {
		c.planned = c.row.graph
	}
	return Planned{Changes: c.octavia.pending != 0 || c.row.graph != c.planned, Loses: loses, Confirms: c.row.unconfirmed && c.octavia.exists}
}

// These end a task.

func (s *search) endRequest(d *daemon, in input) {
	d.request = daemon{}.request
	s.tell(d, in)
}

func (s *search) endComparison(d *daemon, in input) {
	d.comparison.task = noTask
	s.tell(d, in)
}

func (s *search) endDelivery(d *daemon, result Outcome) {
	d.delivery = daemon{}.delivery
	s.tell(d, input{kind: delivered, outcome: result})
}
