package link

import "ovnlb/messages"

// maxBacklog bounds the receipts and secrets that wait for a stalled agent. Both are sent again when needed.
const maxBacklog = 10_000

// outbox says what may have to be sent next, and what the agent has yet to answer.
type outbox struct {
	// position is that of the last order. Its term is this daemon's, and is zero while it may give none.
	position messages.Position
	// taken is the last position that the agent has reported, which may be another daemon's.
	taken messages.Position

	// due lists the work that may differ from what the agent holds.
	due   []messages.WorkID
	isDue map[messages.WorkID]bool
	// inFlight lists the work that has been sent and not answered, oldest first.
	inFlight   []flight
	isInFlight map[messages.WorkID]bool
	// backlog holds the orders that are about no piece of work.
	backlog []messages.AgentOrder
}

type flight struct {
	work     messages.WorkID
	sequence uint64
}

// clear keeps the position, so that nothing that an earlier connection still carries can pass for new.
func (o *outbox) clear() { *o = outbox{position: o.position, taken: o.taken} }

func (o *outbox) outranked() bool { return o.taken.Term > o.position.Term }

// markDue leaves alone what is in flight, since the answer makes that due again.
func (o *outbox) markDue(work messages.WorkID) {
	if o.position.Term != 0 && !o.isDue[work] && !o.isInFlight[work] {
		o.due = append(o.due, work)
		put(&o.isDue, work, true)
	}
}

func (o *outbox) takeDue() (work messages.WorkID) {
	work, o.due = o.due[0], o.due[1:]
	delete(o.isDue, work)
	return work
}

func (o *outbox) add(order messages.AgentOrder) {
	if o.position.Term != 0 && len(o.backlog) < maxBacklog {
		o.backlog = append(o.backlog, order)
	}
}

func (o *outbox) nextPosition() messages.Position {
	o.position.Sequence++
	return o.position
}

func (o *outbox) sent(work messages.WorkID) {
	o.inFlight = append(o.inFlight, flight{work, o.position.Sequence})
	put(&o.isInFlight, work, true)
}

// acknowledge makes the answered work due again. If its order was lost or ignored, the agent's
// holding still differs, and the work is sent once more.
func (o *outbox) acknowledge(taken messages.Position) {
	if o.taken = taken; taken.Term != o.position.Term {
		return
	}
	// An earlier link for this agent may have counted further in the same term.
	o.position.Sequence = max(o.position.Sequence, taken.Sequence)
	for len(o.inFlight) > 0 && o.inFlight[0].sequence <= taken.Sequence {
		work := o.inFlight[0].work
		o.inFlight = o.inFlight[1:]
		delete(o.isInFlight, work)
		o.markDue(work)
	}
}
