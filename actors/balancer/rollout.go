package balancer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"ovnlb/actors/ports"
	"ovnlb/actors/protocol"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

// rolloutPause is the longest that a request waits for a fact to change, since time alone can end its wait too.
const rolloutPause = 500 * time.Millisecond

var errAwaitingProxies = errors.New(string(protocol.ProxiesBehind))

// conclude returns the outcome with the objects marked that the proxies have not taken, or
// errAwaitingProxies while they still may.
func (t *task) conclude(goal lb.Goal, outcome intent.Outcome, asked time.Time, failover bool) (intent.Outcome, error) {
	rollout := proxies.Rollout{
		Stored: stored.Decode(t.id, goal.Rows), Failover: failover,
		Waited: time.Since(asked), Patience: 2 * t.env.Protocol.PendingGrace,
	}
	t.env.OVN.Read(func(view ovn.View) {
		rollout.Deployment, rollout.FreesPorts = view.Deployment(t.id), len(ports.UnusedProxyPorts(view, view.AgentProject(), t.id, false)) > 0
	})
	done, failed := rollout.Conclude(outcome)
	if !done {
		return nil, errAwaitingProxies
	}
	outcome = maps.Clone(outcome)
	for object, reason := range failed {
		outcome.Mark(messages.Failed, object)
		t.trace.Failed(fmt.Errorf("%s %s is in ERROR: %s", object.Kind, object.ID, reason))
	}
	return outcome, nil
}

// servedLate reports whether the proxies have taken something only after its request may have given up on them.
func (t *task) servedLate(d *draft) bool {
	waited := time.Since(time.UnixMilli(d.state.Generation()))
	return waited >= min(proxies.CatchUpTime, t.env.Protocol.PendingGrace) && proxies.ServesMore(d.stored, d.goal.State)
}

// awaitFacts returns when the cache's facts are newer than a draft's, or when a short time has passed.
func (t *task) awaitFacts(ctx context.Context, seen uint64) error {
	t.enter("waiting for the proxies")
	pause := time.After(rolloutPause)
	for now := seen; now == seen; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-pause:
			return nil
		case <-t.woken:
		}
		t.env.OVN.Read(func(view ovn.View) { now = view.Revision() })
	}
	return nil
}

// releaseProxyPorts deletes, ahead of the status, the ports that a change has left unused. A user may
// delete the subnet as soon as the status is in. After a failure the placer deletes them.
func (t *task) releaseProxyPorts(ctx context.Context, deleted bool) {
	if err := t.env.Ports.DeleteUnusedProxyPorts(ctx, t.trace, t.id, deleted); err != nil {
		t.trace.Failed(err)
	}
}
