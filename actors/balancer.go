package actors

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"ovnlb/actors/journal"
	"ovnlb/messages"
	"ovnlb/ovn/lb"
)

const (
	// maxCrashes is how often one piece of work may crash its actor before it is given up.
	maxCrashes = 5
	// Retries slow down to these intervals: one where a user is waiting, one where nobody is.
	maxUrgentRetry  = 3 * time.Second
	maxRoutineRetry = time.Minute
)

// job is an accepted request, from the journal until Octavia has taken its status.
type job struct {
	journal.Entry
	outcome lb.Outcome
	crashes int
	// answered is set if Octavia may have taken its status, and so have begun other operations.
	answered bool
	// stamps is how it left the rows, if this process applied it.
	stamps string
	// removable is what a batch would have removed from the rows when it was accepted.
	removable []messages.Object
	// unprobed lists the subnets in which it ends probing. Once it is committed, the rows no longer tell.
	unprobed []string
}

func newJob(entry journal.Entry) *job { return &job{Entry: entry, outcome: lb.Outcome{}} }

// balancer is the one writer of a load balancer's rows in this daemon.
type balancer struct {
	*System
	worker *worker
	id     string

	mu       sync.Mutex
	incoming int    // requests on their way into the journal
	latest   uint64 // the sequence number of the last one
	queue    []*job // requests to apply, in order
	suspects []*job // requests of unknown fate, which only Octavia can settle
	syncs    []*syncJob
	woken    bool
	verifyAt time.Time // when to compare with Octavia; zero for no need
	// condemned lets the next comparison remove rows and these ports, if Octavia does not know them.
	condemned  bool
	strayPorts []string
	flagged    bool // in the journal
	outbox     outbox
	bell       chan struct{} // tells it of new work while it waits for Octavia

	// Only the actor touches the rest.
	unreported   map[messages.Object]bool // whose operating status it has changed in the rows
	rows         int                      // as last seen
	written      *draft                   // by a request, until its echo has been followed
	topology     *lb.Topology
	sighting     sighting
	requestRetry backoff
	following    duty
	recovering   duty
	probing      backoff
	probeAt      time.Time // before which Neutron is not asked for probe ports again
}

// duty tracks the failures of one kind of background work.
type duty struct {
	retry   backoff
	crashes int
}

func newBalancer(s *System, id string) *balancer {
	b := &balancer{System: s, id: id}
	b.worker = newWorker(s.supervisor, "balancer", id, b.pass)
	return b
}

// pass does the most urgent first. A request that must wait does not keep the rest from running.
func (b *balancer) pass(ctx context.Context) error {
	err := errors.Join(b.carryOutRequests(ctx), b.followIfWoken(ctx), b.recoverIfDue(ctx))
	b.rest()
	return err
}

// accept queues a request. The caller holds the mutex, as for distrust and doubt.
func (b *balancer) accept(j *job) {
	b.flagged, b.latest = true, max(b.latest, j.Sequence)
	if j.Request.Verb == messages.Failover { // which is nothing but a recovery
		b.distrust(j)
	} else {
		b.queue = append(b.queue, j)
	}
}

// distrust leaves requests to a recovery, which starts at once.
func (b *balancer) distrust(jobs ...*job) {
	b.suspects = append(b.suspects, jobs...)
	b.doubt(0)
}

// doubt asks for a comparison with Octavia within the delay.
func (b *balancer) doubt(delay time.Duration) {
	if when := time.Now().Add(delay); b.verifyAt.IsZero() || when.Before(b.verifyAt) {
		b.verifyAt = when
	}
}

// locked runs a change of the shared state.
func (b *balancer) locked(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

// hasRequest reports whether a request is about to be applied.
func (b *balancer) hasRequest() (has bool) {
	b.locked(func() { has = b.incoming > 0 || len(b.queue) > 0 })
	return has
}

// finish takes requests out of the journal. The caller holds the mutex.
func (b *balancer) finish(result string, jobs ...*job) {
	for _, j := range jobs {
		b.Journal.Remove(j.Sequence)
		b.unfinished.Add(-1)
		b.metrics.requests.WithLabelValues(j.Request.Name(), result).Observe(time.Since(j.Accepted).Seconds())
	}
}

// owesNothing reports whether all work is done and reported. The caller holds the mutex.
func (b *balancer) owesNothing() bool {
	return b.incoming+len(b.queue)+len(b.suspects)+len(b.syncs)+len(b.unreported) == 0 && b.outbox.empty() && b.verifyAt.IsZero()
}

// rest clears the journal's flag when nothing is owed, and retires once the rows are gone too.
func (b *balancer) rest() {
	done := false
	b.locked(func() {
		if done = b.owesNothing(); done && b.flagged {
			b.flagged = false
			b.Journal.Unflag(b.id)
		}
		if done {
			b.outbox.dismissReporter()
		}
	})
	if !done || b.rows > 0 {
		return
	}
	b.System.mu.Lock()
	defer b.System.mu.Unlock()
	b.locked(func() {
		if b.owesNothing() && !b.woken && !b.flagged && b.balancers[b.id] == b {
			delete(b.balancers, b.id)
			b.worker.retire()
		}
	})
}

// jobs lists every unfinished request, oldest first.
func (b *balancer) jobs() (jobs []*job) {
	b.locked(func() {
		jobs = slices.Concat(b.suspects, b.queue)
		for _, r := range b.outbox.reports {
			jobs = append(jobs, r.jobs...)
		}
	})
	slices.SortFunc(jobs, func(x, y *job) int { return x.Accepted.Compare(y.Accepted) })
	return jobs
}

// counting runs work, and leaves the counter raised only if it panics.
func counting(crashes *int, work func() error) error {
	*crashes++
	err := work()
	*crashes = 0
	return err
}
