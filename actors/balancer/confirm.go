package balancer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ovnlb/actors/protocol"
	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
)

// confirm keeps a request that Octavia has rolled back from removing anything. What is removed may not come
// back, so it waits for proof however long the API takes.
func (t *task) confirm(ctx context.Context, j *job) (protocol.Result, error) {
	if t.env.Commits.Committed(ctx, j.Sequence) {
		return protocol.Done{}, nil
	}
	barrier := protocol.BarrierStatus(t.self(), t.stored().Tree()[t.self()])
	if err := t.env.DriverAgent.Report(ctx, barrier); err != nil {
		return nil, fmt.Errorf("waiting for Octavia to commit: %w", err)
	}
	snapshot, err := t.env.API.StatusSnapshot(ctx, t.id)
	if errors.Is(err, messages.ErrNotFound) || errors.Is(err, messages.ErrRefused) || err == nil && !j.isPendingIn(snapshot) {
		return nil, errObsolete
	} else if err != nil {
		return nil, fmt.Errorf("asking whether Octavia has committed a deletion: %w", err)
	}
	return protocol.Done{}, nil
}

// isPendingIn reports whether Octavia is deleting what the request removes. A batch may also remove members
// that only the rows have.
func (j *job) isPendingIn(snapshot messages.StatusSnapshot) bool {
	if h := j.Operation.Head(); h.Verb == messages.Delete {
		return snapshot.Statuses[h.Target].Provisioning == messages.PendingDelete
	}
	return snapshot.Status().Provisioning.Pending() && !slices.ContainsFunc(j.removable, func(object messages.Object) bool {
		status, shown := snapshot.Statuses[object]
		return shown && status.Provisioning != messages.PendingDelete
	})
}

// markUnlessCommitted notes in the draft what would have to be undone if Octavia rolled the request back.
func (t *task) markUnlessCommitted(ctx context.Context, d *draft, j *job, before intent.Intent) {
	j.committed = j.committed || j.removes() || t.env.Commits.Committed(ctx, j.Sequence)
	// A later attempt must not mark again what a comparison has confirmed meanwhile.
	if !j.committed && d.goal.Stamps() != d.state.Stamps() {
		d.goal = lb.Mark(d.goal, d.state.Unconfirmed().With(before, j.Operation))
	}
}
