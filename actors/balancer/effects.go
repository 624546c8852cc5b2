package balancer

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"ovnlb/actors/protocol"
	"ovnlb/actors/reporter"
	"ovnlb/messages"
)

// step gives the machine an event, and carries out the effects. Those that need no I/O answer at
// once, and their answers are the next events.
func (b *balancer) step(event protocol.Event) {
	for events := []protocol.Event{event}; len(events) > 0; events = events[1:] {
		effects := b.machine.Step(time.Now(), events[0])
		b.logStep(events[0], effects)
		for _, effect := range effects {
			if answer := b.carryOut(effect); answer != nil {
				events = append(events, answer)
			}
		}
	}
}

func (b *balancer) carryOut(effect protocol.Effect) protocol.Event {
	switch e := effect.(type) {
	case protocol.Confirm:
		j := b.jobs[e.Sequence]
		b.start(e.Task, "asking Octavia", func(ctx context.Context, t *task) (protocol.Result, error) { return t.confirm(ctx, j) })
	case protocol.Apply:
		j := b.jobs[e.Sequence]
		b.start(e.Task, "committing", func(ctx context.Context, t *task) (protocol.Result, error) { return t.apply(ctx, j, e) })
	case protocol.PlanFollow:
		return b.planFollow(e.Task)
	case protocol.Follow:
		f := b.follower
		b.follower.planned = nil
		b.start(e.Task, "following", func(_ context.Context, t *task) (protocol.Result, error) { return t.follow(f) })
	case protocol.EnsureProbePorts:
		b.start(e.Task, askingNeutron, func(ctx context.Context, t *task) (protocol.Result, error) { return t.replaceProbePorts(ctx) })
	case protocol.Read:
		b.read(e)
	case protocol.Barrier:
		b.compare(e.Task, func(ctx context.Context, t *task, c *comparison) (protocol.Result, error) {
			if c.octavia.returned { // No request comes to us any more, and the barrier would replace the amphora's status with OFFLINE.
				return protocol.Done{}, nil
			}
			return protocol.Done{}, t.env.DriverAgent.Report(ctx, e.Statuses)
		})
	case protocol.Plan:
		b.compare(e.Task, func(ctx context.Context, t *task, c *comparison) (protocol.Result, error) { return t.plan(ctx, c, e) })
	case protocol.Repair:
		b.compare(e.Task, func(ctx context.Context, t *task, c *comparison) (protocol.Result, error) { return t.repair(ctx, c) })
	case protocol.Cancel:
		b.tasks[e.Task].cancel()
		delete(b.tasks, e.Task)
	case protocol.Withhold:
		b.self.Failed(fmt.Errorf("another daemon keeps undoing a write, which now waits until %s: "+
			"give all controllers the same version", e.Until.Format(time.TimeOnly)))
		b.env.Metrics.Withheld.Inc()
	case protocol.Deliver:
		b.deliver(e)
	case protocol.Renew:
		b.start(e.Task, "committing", func(_ context.Context, t *task) (protocol.Result, error) { return t.renew(e.Rows) })
	case protocol.Forget:
		b.forget(e)
	case protocol.AnswerSync:
		b.answerSync(e)
	case protocol.Acquire:
		if b.acquire(e.Slot) {
			return protocol.Granted(e)
		}
	case protocol.Release:
		b.release(e.Slot)
	case protocol.SetTimer:
		b.self.SetTimer(e.At)
	}
	return nil
}

func (b *balancer) read(e protocol.Read) {
	if !e.Again {
		b.comparison = &comparison{strayPorts: b.strayPorts, dispensable: b.dispensable, octaviaEmpty: b.octaviaEmpty, awaited: b.awaited}
		if e.Sync != 0 {
			b.comparison = &comparison{strayPorts: b.syncs[e.Sync].StrayPorts}
		}
	}
	var operations []messages.Operation
	for _, sequence := range e.Requests {
		j := b.jobs[sequence]
		operations, b.comparison.accepted = append(operations, j.Operation), j.Accepted
		if j.Operation.Head().Verb == messages.Failover {
			b.comparison.failover = j.Accepted
		}
	}
	b.compare(e.Task, func(ctx context.Context, t *task, c *comparison) (protocol.Result, error) {
		return t.read(ctx, c, e, operations)
	})
}

// compare starts one step of the comparison, which has it to itself until it ends.
func (b *balancer) compare(number protocol.Task, step func(context.Context, *task, *comparison) (protocol.Result, error)) {
	c := b.comparison
	b.start(number, "asking Octavia", func(ctx context.Context, t *task) (protocol.Result, error) {
		c.err = errCrashed // stands if it does
		result, err := step(ctx, t, c)
		c.err = err
		if err != nil {
			return nil, fmt.Errorf("comparing with Octavia: %w", err)
		}
		return result, nil
	})
}

func (b *balancer) deliver(e protocol.Deliver) {
	if b.reporter == nil {
		b.reporter = b.env.Reporters.Ensure(b.id)
	}
	b.deliveries++
	b.reporter.Send(reporter.Deliver{Deliver: e, Number: b.deliveries, ReplyTo: b.self})
}

func (b *balancer) forget(e protocol.Forget) {
	j := b.jobs[e.Sequence]
	delete(b.jobs, e.Sequence)
	b.env.Journal.Remove(e.Sequence)
	b.env.Metrics.Requests.WithLabelValues(j.Operation.Head().Name(), string(e.Ending)).Observe(time.Since(j.Accepted).Seconds())
	b.env.Unfinished.Remove(b.id, e.Sequence)
}

func (b *balancer) answerSync(e protocol.AnswerSync) {
	sync, waiting := b.syncs[e.ID]
	delete(b.syncs, e.ID)
	switch {
	case !waiting:
	case e.Busy:
		sync.Answer <- messages.SyncResult{Outcome: messages.SyncBusy}
	case e.Failed:
		sync.Answer <- messages.SyncResult{Outcome: messages.SyncFailed, Error: b.comparison.failure().Error()}
	default:
		sync.Answer <- b.comparison.result
	}
}

func (b *balancer) logStep(event protocol.Event, effects []protocol.Effect) {
	line := b.self.Log(zerolog.DebugLevel)
	if !line.Enabled() {
		return
	}
	names := make([]string, len(effects))
	for i, effect := range effects {
		names[i] = typeName(effect)
	}
	switch e := event.(type) { //nolint:gochecksumtype // the others say all by their name
	case protocol.Delivered:
		line.Str("outcome", string(e.Outcome))
	case protocol.Finished:
		if failure, failed := e.Result.(protocol.Failure); failed {
			line.Str("failure", string(failure))
		} else {
			line.Str("result", typeName(e.Result))
		}
	}
	if postponed := b.machine.Status().Postponed; postponed != "" {
		line.Str("postponed", postponed)
	}
	line.Str("event", typeName(event)).Strs("effects", names).Msg("transition")
}

func typeName(value any) string { return strings.TrimPrefix(fmt.Sprintf("%T", value), "protocol.") }
