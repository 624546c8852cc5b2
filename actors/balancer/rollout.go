package balancer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ovnlb/actors/ports"
	"ovnlb/actors/protocol"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

// rolloutPause is the longest that a request waits for a fact to change, since time alone can end its wait too.
const rolloutPause = 500 * time.Millisecond

var (
	errAwaitingProxies = errors.New(string(protocol.ProxiesBehind))
	errOnTrial         = errors.New(string(protocol.OnTrial))

	activities = map[error]string{errAwaitingProxies: "waiting for the proxies", errOnTrial: "waiting for the first probes"}
)

// conclude returns the outcome with the objects marked that the proxies have not taken. It gives errAwaitingProxies
// while they still may, and errOnTrial while a monitor of the outcome is not in force yet.
func (t *task) conclude(d *draft, outcome intent.Outcome, asked time.Time, failover bool) (intent.Outcome, error) {
	waited, patience := time.Since(asked), 2*t.env.Protocol.PendingGrace
	if waited < patience && slices.ContainsFunc(d.goal.OnTrial, func(monitor messages.Object) bool { return outcome[monitor] == messages.Active }) {
		return nil, errOnTrial
	}
	if !d.intent.NeedsProxies() {
		return outcome, nil
	}
	rollout := proxies.Rollout{Stored: stored.Decode(t.id, d.goal.Rows), Failover: failover, Waited: waited, Patience: patience}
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
