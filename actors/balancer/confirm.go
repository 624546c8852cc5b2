package balancer

import (
	"context"
	"fmt"
	"time"

	"ovnlb/actors/protocol"
	"ovnlb/messages"
)

// confirmTimeout is how long a deletion waits for Octavia's API.
const confirmTimeout = 3 * time.Second

// confirm keeps a request that Octavia has rolled back from removing anything. If the API cannot
// say, the request stands: it is a user's word of a moment ago, and must not depend on the API.
func (t *task) confirm(ctx context.Context, j *job) (protocol.Result, error) {
	if t.env.Commits.Committed(ctx, j.Sequence) {
		return protocol.Done{}, nil
	}
	barrier := protocol.BarrierStatus(t.self(), t.stored().Tree()[t.self()])
	if err := t.env.Agent.Report(ctx, barrier); err != nil {
		return nil, fmt.Errorf("waiting for Octavia to commit: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	snapshot, _ := t.env.API.StatusSnapshot(ctx, t.id)
	removed := j.removable
	if h := j.Operation.Head(); h.Verb == messages.Delete {
		removed = h.Subjects()
	}
	for _, object := range removed {
		if status, shown := snapshot.Statuses[object]; shown && status.Provisioning != messages.PendingDelete {
			return nil, errObsolete
		}
	}
	return protocol.Done{}, nil
}
