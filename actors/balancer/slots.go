package balancer

import (
	"cmp"
	"hash/crc32"

	"ovnlb/actors/protocol"
	"ovnlb/actors/supervisor"
	"ovnlb/ovn"
)

const deletionLines = 256

// Limiters size the work that a daemon's balancers may do at once.
type Limiters struct {
	bySlot map[protocol.Slot]*supervisor.Limiter
	// Projects share these by a hash of their ids, so that their number costs no memory.
	deletions [deletionLines]*supervisor.Limiter
}

func NewLimiters() *Limiters {
	l := &Limiters{bySlot: map[protocol.Slot]*supervisor.Limiter{
		protocol.FollowSlot:        supervisor.NewLimiter(32),
		protocol.CompareSlot:       supervisor.NewLimiter(2),
		protocol.UrgentCompareSlot: supervisor.NewLimiter(8),
		protocol.RestoreSlot:       supervisor.NewLimiter(8),
		// The driver agent forks at most 50 processes for statuses.
		protocol.ConfirmSlot:      supervisor.NewLimiter(8),
		protocol.UrgentReportSlot: supervisor.NewLimiter(32),
		// Reports of health share a few exchanges, which this many can fill.
		protocol.ReportSlot: supervisor.NewLimiter(256),
	}}
	for i := range l.deletions {
		l.deletions[i] = supervisor.NewLimiter(1)
	}
	return l
}

func (l *Limiters) of(slot protocol.Slot, projectID string) *supervisor.Limiter {
	if slot == protocol.DeletionSlot {
		return l.deletions[deletionLine(projectID)]
	}
	return l.bySlot[slot]
}

func deletionLine(projectID string) uint32 {
	return crc32.ChecksumIEEE([]byte(projectID)) % deletionLines
}

func (b *balancer) acquire(slot protocol.Slot) bool {
	limiter := b.env.Limiters.of(slot, b.projectID)
	b.slots = with(b.slots, slot, limiter)
	return limiter.Acquire(b.self) && b.mayUse(slot)
}

func (b *balancer) release(slot protocol.Slot) {
	if slot == protocol.DeletionSlot {
		b.endTurn()
	}
	b.slots[slot].Release(b.self)
	if delete(b.slots, slot); len(b.slots) == 0 {
		b.slots = nil
	}
}

func (b *balancer) granted(limiter *supervisor.Limiter) {
	for slot, own := range b.slots {
		if own == limiter && b.mayUse(slot) {
			b.step(protocol.Granted{Slot: slot})
			return
		}
	}
}

// mayUse takes a slot that this daemon has granted. For a deletion, the other daemons have yet to agree.
func (b *balancer) mayUse(slot protocol.Slot) bool {
	if slot == protocol.DeletionSlot {
		b.requestTurn()
	}
	return slot != protocol.DeletionSlot
}

// learnProject must come before a deletion, which takes the VIP port away.
func (b *balancer) learnProject() {
	b.env.OVN.Read(func(view ovn.View) {
		if vips := view.Stored(b.id).Intent.VIPs; len(vips) > 0 {
			port, _ := view.Port(vips[0].PortID)
			b.projectID = cmp.Or(b.projectID, port.ProjectID)
		}
	})
}
