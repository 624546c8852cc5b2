package balancer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"ovnlb/actors/protocol"
	"ovnlb/actors/supervisor"
)

// turn is a balancer's place in the line in which all daemons report a project's deletions. It is also the message
// that says that the turn has come.
type turn struct{ end context.CancelFunc }

// requestTurn waits for less than any status stays fresh. A collision costs only a retry, so a daemon that
// keeps the turn for long must not keep the others from deleting.
func (b *balancer) requestTurn() {
	if b.turn != nil {
		return
	}
	t, self, env := &turn{}, b.self, b.env
	name, begin := fmt.Sprint("ovnlb_deletions_", deletionLine(b.projectID)), sync.OnceFunc(func() { self.Send(t) })
	b.turn, t.end = t, supervisor.Go(self, t, func(ctx context.Context) {
		defer time.AfterFunc(env.Protocol.PendingGrace/16, begin).Stop()
		env.OVN.TakeTurn(ctx, name, begin)
		<-ctx.Done()
	})
}

func (b *balancer) turnCame(t *turn) {
	if t == b.turn {
		b.step(protocol.Granted{Slot: protocol.DeletionSlot})
	}
}

func (b *balancer) endTurn() {
	if b.turn != nil {
		b.turn.end()
		b.turn = nil
	}
}
