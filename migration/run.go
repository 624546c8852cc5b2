package migration

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ovnlb/messages"
)

// Database is Octavia's. Each change fails unless the load balancer has the given lock.
type Database interface {
	Describe(ctx context.Context, id string, recorded []messages.Amphora) (messages.Source, error)
	Change(ctx context.Context, name string, m messages.Migration) error
	Holder(ctx context.Context, id string) (amphoraID string, _ error)
}

// Daemon is any one.
type Daemon interface {
	Post(ctx context.Context, path string, body, answer any) error
}

// Event is a step that has been taken, or the end of the work on a load balancer.
type Event struct {
	ID    string         `json:"id"`
	Name  string         `json:"name"`
	Step  Action         `json:"step,omitzero"`
	Phase messages.Phase `json:"phase,omitzero"`
	// Outcome is set in the last event.
	Outcome Outcome `json:"outcome,omitzero"`
	Reason  string  `json:"reason,omitzero"`
}

type Outcome string

const (
	Moved     Outcome = "moved"
	Undone    Outcome = "undone"
	Finished  Outcome = "finished"
	Unchanged Outcome = "unchanged"
	// Skipped ones could not be worked on, and are as they were.
	Skipped Outcome = "skipped"
	Failed  Outcome = "failed"
)

var successes = map[Goal]Outcome{Start: Moved, Undo: Undone, Finish: Finished}

// Runner takes the steps that Next decides.
type Runner struct {
	Goal Goal
	Options
	Database Database
	Daemon   Daemon
	// Poll is the time between two looks while it waits.
	Poll time.Duration
	// Tell is called for one event at a time.
	Tell func(Event)
}

// Run works on so many at once. After a failure it lets those end that have begun, and begins no other.
func (r Runner) Run(ctx context.Context, ids []string, atOnce int) {
	var running errgroup.Group
	var mu sync.Mutex
	failed, tell := false, r.Tell
	r.Tell = func(event Event) {
		mu.Lock()
		defer mu.Unlock()
		failed = failed || event.Outcome == Failed
		tell(event)
	}
	running.SetLimit(atOnce)
	for _, id := range ids {
		running.Go(func() error {
			mu.Lock()
			stopped := failed || ctx.Err() != nil
			if mu.Unlock(); !stopped {
				j := &job{runner: r, id: id, Situation: Situation{Goal: r.Goal, Options: r.Options, Lock: rand.Text()}}
				outcome, reason := j.run(ctx)
				r.Tell(Event{ID: id, Name: j.Source.Name, Outcome: outcome, Reason: reason})
			}
			return nil
		})
	}
	_ = running.Wait() // No part fails.
}

// job is the work on one load balancer.
type job struct {
	Situation
	runner Runner
	id     string
	// acted means that it has changed something, and cause is why it has gone back.
	acted bool
	cause string
	// failovers counts the requests for one, and refusal is Octavia's answer to the last, if that has failed.
	failovers int
	refusal   error
}

// failoverAttempts allows for a tenant's requests, which can come between the unlocking and the failover.
const failoverAttempts = 3

var errBlocked, errIgnored = errors.New("not ready"), errors.New("the old ones are still in use")

func (j *job) run(ctx context.Context) (Outcome, string) {
	for since, awaited := time.Now(), ""; ; {
		if err := j.look(ctx); err != nil {
			return j.fail(cmp.Or(context.Cause(ctx), err))
		}
		j.Waited = time.Since(since)
		step := Next(j.Situation)
		if step.Action == Done || step.Action == Skip || step.Action == Fail {
			return j.end(step)
		}
		err := j.take(ctx, step)
		switch {
		case errors.Is(err, errBlocked):
			return Skipped, err.Error()
		case err != nil && step.Action == Apply && j.Goal == Start && j.Standing.Migration.Phase == messages.Preparing && ctx.Err() == nil:
			step = Step{Action: GoBack, Reason: err.Error()}
			j.goBack(step.Reason)
			j.Applied = true // The way back needs nothing of this phase.
		case err != nil && step.Action == Discard && j.locked(): // The proxies serve, so the tenant need not wait for the remedy.
			return j.fail(errors.Join(err, j.change(ctx, "unlock")))
		case err != nil:
			return j.fail(cmp.Or(context.Cause(ctx), err))
		}
		if step.Action != Wait {
			since, j.acted = time.Now(), true
		}
		if step.Action != Wait || step.Reason != awaited {
			j.runner.Tell(Event{ID: j.id, Name: j.Source.Name, Step: step.Action, Phase: step.Phase, Reason: step.Reason})
		}
		awaited = step.Reason
	}
}

func (j *job) end(step Step) (Outcome, string) {
	switch {
	case step.Action == Done && j.Goal == Start && j.runner.Goal == Undo:
		return Failed, fmt.Sprintf("it stays with ovnlb, because its amphorae need a failover and have had none: %v", cmp.Or(j.refusal, errIgnored))
	case step.Action == Done && j.cause != "":
		return Failed, "it has gone back to its old provider, because " + j.cause
	case step.Action == Done && j.FailedOver && j.refusal == nil:
		return Undone, "its amphorae have been rebuilt"
	case step.Action == Done && j.acted:
		return successes[j.Goal], ""
	case step.Action == Done:
		return Unchanged, step.Reason
	case step.Action == Skip && j.cause == "":
		return Skipped, step.Reason
	}
	return j.fail(errors.New(step.Reason))
}

func (j *job) fail(err error) (Outcome, string) {
	reason := err.Error()
	if j.cause != "" {
		reason += ", on its way back because " + j.cause
	}
	if phase := j.Standing.Migration.Phase; phase != "" {
		reason += fmt.Sprintf("; it is left %s, so run `ovnlb migrate %s %s`", phase, j.Goal, j.id)
	}
	return Failed, reason
}

func (j *job) look(ctx context.Context) error {
	var standing messages.Standing
	if err := j.post(ctx, "standing", struct{}{}, &standing); err != nil {
		return err
	}
	mine := j.Standing.Migration.Lock == j.Lock
	if j.Standing = standing; mine && standing.Migration.Phase != "" && standing.Migration.Lock != j.Lock {
		j.Standing.Migration.Phase = ""
		return errors.New("another command has taken this migration over")
	}
	source, err := j.runner.Database.Describe(ctx, j.id, standing.Migration.Amphorae)
	if err != nil {
		return err
	}
	if j.Earlier == nil {
		j.Earlier, j.Rises, j.Source = source.Traffic, map[string]int{}, source
	}
	for id, traffic := range source.Traffic {
		if traffic.AmphoraTotal > j.Source.Traffic[id].AmphoraTotal {
			j.Rises[id]++
		}
	}
	if j.Source = source; j.Goal == Undo && standing.Migration.Phase == messages.Rebuilding && !j.switched() && !j.busy() {
		return j.askHolder(ctx, &j.Source)
	}
	return nil
}

// askHolder asks a pair which has the VIP. OVN may not know after a failover, and cannot while it drops their claims to it.
func (j *job) askHolder(ctx context.Context, source *messages.Source) error {
	if len(source.Amphorae) < 2 || source.Asked {
		return nil
	}
	holder, err := j.runner.Database.Holder(ctx, j.id)
	source.Asked = err == nil
	for i, amphora := range source.Amphorae {
		source.Amphorae[i].Holds = amphora.ID == holder
	}
	return err
}

func (j *job) post(ctx context.Context, route string, body, answer any) error {
	return j.runner.Daemon.Post(ctx, "/v1/migrations/"+j.id+"/"+route, body, answer)
}

func (j *job) ask(ctx context.Context, route string) error {
	return j.post(ctx, route, struct{}{}, &struct{}{})
}

func (j *job) change(ctx context.Context, name string) error {
	m := j.Standing.Migration
	m.LoadBalancerID, m.Lock = j.id, j.Source.Lock
	if name == "lock" {
		m.Lock = j.Lock
	}
	return j.runner.Database.Change(ctx, name, m)
}

func (j *job) record(ctx context.Context, m messages.Migration) error {
	if m.Phase != "" {
		m.Lock, m.Since = j.Lock, time.Now().UTC().Truncate(time.Second)
	}
	err := j.post(ctx, "record", messages.RecordRequest{Old: j.Standing.Migration, New: m}, &struct{}{})
	if err == nil {
		j.Standing.Migration, j.Applied = m, false
	}
	return err
}

func (j *job) goBack(cause string) { j.Goal, j.Grace, j.cause = Undo, 0, cause }

func (j *job) take(ctx context.Context, step Step) (err error) {
	switch step.Action {
	case Wait:
		return pause(ctx, j.runner.Poll)
	case GoBack:
		j.goBack(step.Reason)
	case Stay:
		j.Goal, j.Watch = Start, 0
	case Begin, Enter:
		return j.enter(ctx, step)
	case Forget:
		return j.record(ctx, messages.Migration{})
	case Lock: // The record comes first, so that no daemon takes the lock for a stuck request.
		if j.Applied = false; j.Standing.Migration.Lock != j.Lock {
			err = j.record(ctx, j.Standing.Migration)
		}
		return j.then(ctx, err, "lock")
	case Apply:
		err = j.ask(ctx, "apply")
		j.Applied = err == nil
	case FailOver:
		if j.failovers++; j.Source.Lock != "" {
			err = j.change(ctx, "unlock")
		}
		if err == nil { // The next look shows whether it has begun.
			j.refusal = j.ask(ctx, "failover")
		}
		j.FailedOver = j.refusal == nil || j.failovers == failoverAttempts
	case Discard:
		j.Discarded = true
		if err = j.change(ctx, "delete_machines"); err == nil {
			err = j.ask(ctx, "clear")
		}
		return j.then(ctx, err, "forget_amphorae")
	default:
		return j.change(ctx, strings.ReplaceAll(string(step.Action), " ", "_"))
	}
	return err
}

func (j *job) then(ctx context.Context, err error, change string) error {
	if err != nil {
		return err
	}
	return j.change(ctx, change)
}

// enter looks at the amphorae again wherever they may have changed, or the VIP may have moved between them.
func (j *job) enter(ctx context.Context, step Step) error {
	m := j.Standing.Migration
	if err := pause(ctx, step.Delay); err != nil {
		return err
	}
	if step.Action == Begin && j.deleted() {
		return j.record(ctx, remainsOf(j.Source))
	}
	again := []messages.Phase{messages.Diverting, messages.Returning, messages.Restoring}
	if step.Action == Begin || m.FromAmphora() && (m.Phase == messages.Rebuilding || slices.Contains(again, step.Phase)) {
		source, lost := j.Source, step.Phase == messages.Moved
		if lost { // What the amphorae were given is no longer known.
			source.Provider, source.Digest = "amphora", ""
		}
		if err := j.askHolder(ctx, &source); err != nil {
			return err
		}
		var surveys []messages.Survey
		request := messages.SurveyRequest{Sources: []messages.Source{source}, Admit: true}
		if err := j.runner.Daemon.Post(ctx, "/v1/migrations/survey", request, &surveys); err != nil {
			return err
		}
		if m = surveys[0].Migration; len(surveys[0].Blockers) > 0 && (!lost && source.Lock == "" || m.VIPPortID == "" && m.FromAmphora()) {
			return fmt.Errorf("%w: %s", errBlocked, strings.Join(surveys[0].Blockers, "; "))
		}
	}
	if m.Phase == messages.Preparing { // The tenant could still make changes until the lock was taken.
		m.Digest = j.Source.Digest
	}
	m.Phase = step.Phase
	return j.record(ctx, m)
}

// remainsOf stands in for the lost record of a load balancer that has been deleted.
func remainsOf(source messages.Source) messages.Migration {
	m := messages.Migration{LoadBalancerID: source.ID, Name: source.Name, ProjectID: source.ProjectID, From: "amphora", Phase: messages.Finishing}
	for _, amphora := range source.Amphorae {
		m.Amphorae = append(m.Amphorae, messages.Amphora{ID: amphora.ID, ComputeID: amphora.ComputeID, PortID: amphora.PortID})
	}
	return m
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
