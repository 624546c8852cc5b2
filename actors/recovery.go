package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ovnlb/messages"
)

// errBusy means that an operation is under way, here or elsewhere, so nothing can be concluded yet.
var errBusy = errors.New("an operation is under way")

// recovery is one comparison of a load balancer with Octavia, whose database is the final word.
type recovery struct {
	*balancer
	// suspects are the requests that it is to settle.
	suspects []*job
	// upTo is the last request that was accepted before it began.
	upTo uint64
	// thorough also adopts foreign rows, drops inherited attachments and retries failed objects.
	thorough  bool
	dryRun    bool
	mayRemove bool // rows that Octavia does not know, if they are recent
	purge     bool // those rows whatever their age
	// strayPorts are VIP ports to remove with them.
	strayPorts []string
	hopeless   bool // it keeps crashing, so it only releases what is pending

	// confirmed is set once the barrier has been passed, after the rows were read.
	confirmed bool
	result    messages.SyncResult
	settled   chan struct{}
}

// recoverIfDue runs a sync or a comparison, once no request is being applied or reported.
func (b *balancer) recoverIfDue(ctx context.Context) error {
	for {
		r, sync := b.nextRecovery()
		if r == nil {
			return nil
		}
		if sync == nil {
			return b.verify(ctx, r)
		}
		sync.run(ctx, r)
	}
}

func (b *balancer) nextRecovery() (r *recovery, sync *syncJob) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.syncs = slices.DeleteFunc(b.syncs, (*syncJob).abandoned)
	switch {
	case b.incoming > 0 || len(b.queue) > 0 || !b.outbox.empty(): // whose end is a poke
	case len(b.syncs) > 0:
		sync, b.syncs = b.syncs[0], b.syncs[1:]
		r = &recovery{balancer: b, upTo: b.latest, thorough: true, dryRun: sync.options.DryRun, purge: sync.options.RemoveOrphans, strayPorts: sync.strayPorts}
	case b.verifyAt.IsZero():
	case time.Now().Before(b.verifyAt):
		b.worker.pokeAt(b.verifyAt)
	default:
		r = &recovery{
			balancer: b, upTo: b.latest, suspects: slices.Clone(b.suspects), mayRemove: b.flagged || b.condemned, strayPorts: b.strayPorts,
			thorough: slices.ContainsFunc(b.suspects, func(j *job) bool { return j.Request.Verb == messages.Failover }),
			hopeless: b.recovering.crashes >= maxCrashes,
		}
	}
	return r, sync
}

// verify runs a comparison that nobody has asked for by name, and schedules the next if one is needed.
func (b *balancer) verify(ctx context.Context, r *recovery) error {
	if !b.role().connected { // the connection's return wakes everyone
		return nil
	}
	gate, limit := b.gates.verifying, maxRoutineRetry
	if len(r.suspects) > 0 {
		gate, limit = b.gates.rescuing, maxUrgentRetry
	}
	if !gate.enter(b.worker) {
		return nil
	}
	defer gate.leave()

	var due time.Time
	b.locked(func() { due = b.verifyAt })
	err := counting(&b.recovering.crashes, func() error { return r.run(ctx) })
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.verifyAt.Equal(due) {
		b.verifyAt = time.Time{}
	}
	// Without the API, or with a failure that will last, only the sweeper's next visit can help.
	lasting := errors.Is(err, messages.ErrDenied) || errors.Is(err, messages.ErrRefused)
	switch {
	case errors.Is(err, errBusy):
		b.doubt(b.config.SettleTime/4 + b.recovering.retry.next(min(limit, b.config.PendingGrace/4)))
		err = nil
	case err != nil && (!lasting || len(b.suspects) > 0):
		b.doubt(b.recovering.retry.next(limit))
	default:
		b.recovering.retry = backoff{}
		if r.mayRemove {
			b.condemned, b.strayPorts = false, nil
		}
		if len(b.suspects) > 0 {
			b.doubt(0)
		}
	}
	if !b.verifyAt.IsZero() {
		b.worker.pokeAt(b.verifyAt)
	}
	if err != nil {
		return fmt.Errorf("comparing with Octavia: %w", err)
	}
	return nil
}

// run looks at the rows, then at Octavia. Before it acts it passes the barrier and looks again:
// the rows may be ahead because of a request that Octavia has yet to commit.
func (r *recovery) run(ctx context.Context) error {
	if err := r.OVN.Refresh(); err != nil {
		return err
	}
	rows, err := r.newDraft()
	if err != nil {
		return err
	}
	var earlier *account
	for {
		seen, err := r.look(ctx, rows.stored)
		if err != nil {
			return err
		}
		if earlier != nil && !seen.agrees(*earlier) {
			return errBusy
		}
		// A request's own transaction may be open too, so nothing counts before the barrier.
		if err = errUnconfirmed; r.confirmed || len(r.suspects) == 0 {
			d := *rows
			err = r.decide(ctx, &d, seen)
		} else {
			r.sight(seen, rows.state)
		}
		if !errors.Is(err, errUnconfirmed) {
			return err
		}
		if err := r.awaitCommit(ctx, seen.Status().Operating); err != nil {
			return err
		}
		if r.confirmed = true; len(r.suspects) == 0 || len(seen.pending) > 0 {
			earlier = &seen
		}
	}
}

// errUnconfirmed is how a decision asks for the barrier and a second look.
var errUnconfirmed = errors.New("not confirmed")

// conclude ends the suspects, with the report if there is one, and asks for one more comparison:
// what was just done may have raced with another daemon.
func (r *recovery) conclude(statuses messages.Statuses) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.balancer.suspects = slices.DeleteFunc(r.balancer.suspects, func(j *job) bool { return slices.Contains(r.suspects, j) })
	if len(statuses) == 0 {
		r.finish(resultRecovered, r.suspects...)
	} else {
		r.settled = make(chan struct{})
		r.post(&report{
			statuses: statuses, jobs: r.suspects, result: resultRecovered, settled: r.settled,
			expires: time.Now().Add(r.config.freshFor() / 4), upTo: r.upTo,
		})
	}
	r.suspects = nil
	r.verifyAt = time.Now().Add(r.config.SettleTime)
}
