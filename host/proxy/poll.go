package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
)

const (
	// An HAProxy is replaced after this many polls in a row without an answer, over at least frozenLimit.
	frozenPolls = 2
	frozenLimit = 5 * time.Second
	// stallLimit is how late the agent may be before a timeout counts as its own fault.
	stallLimit = time.Second
)

// silence counts the polls in a row that a process has not answered.
type silence struct {
	polls int
	since time.Time
}

func (s silence) add(began time.Time) silence { return silence{s.polls + 1, cmp.Or(s.since, began)} }
func (s silence) frozen() bool                { return s.polls >= frozenPolls && time.Since(s.since) >= frozenLimit }

// observe asks HAProxy how it is, and ends one that has stopped answering.
func (a *actor) observe() {
	if a.process != nil && !a.ended() {
		began := time.Now()
		err := a.poll()
		switch {
		case err == nil:
			a.answering, a.silence = true, silence{}
		case time.Since(began) > 2*master.Patience+stallLimit || a.self.Context().Err() != nil || a.ended():
		case a.silence.add(began).frozen():
			a.metrics.froze.Inc()
			a.self.Failed(fmt.Errorf("HAProxy is frozen, and is replaced: %w", err))
			a.stop()
		default:
			a.answering, a.silence = false, a.silence.add(began)
		}
	}
	if a.process != nil && a.ended() {
		if !a.draining {
			a.metrics.died.Inc()
			a.self.Failed(fmt.Errorf("HAProxy has exited: %s", haproxy.Alert(a.process.TakeOutput())))
		}
		a.stop()
	}
	if a.process == nil && a.ledger.keepOnly() {
		a.unreported = true
	}
}

func (a *actor) poll() error {
	workers, err := a.client().Processes(a.self.Context())
	if err != nil {
		return err
	}
	if workers.Current == 0 && (a.draining || a.record.Wanted.Retiring) { // Only earlier workers are left.
		a.draining = true
	} else if err := a.pollWorker(workers.Current); err != nil {
		return err
	}
	a.workers = workers
	a.pollOldWorkers()
	present := append(slices.Clone(workers.Old), workers.Current)
	a.unreported = a.ledger.keepOnly(present...) || a.unreported
	for worker, hold := range a.held {
		if !slices.Contains(present, worker) || worker == workers.Current && !a.draining {
			hold.Close()
			delete(a.held, worker)
		}
	}
	return nil
}

func (a *actor) pollWorker(worker int) error {
	if worker != a.workers.Current || a.running == "" {
		info, err := a.client().Info(a.self.Context(), worker)
		if err != nil {
			return err
		}
		a.workers.Current, a.running, a.draining = worker, info.Digest, info.Stopping
	}
	stats, err := a.client().Stats(a.self.Context(), worker, len(a.monitored) > 0)
	if err == nil {
		a.unreported = a.ledger.add(worker, stats.Listeners) || a.unreported
		a.readChecks(stats)
	}
	return err
}

// pollOldWorkers stops at the first that is silent, so that they cannot hold up the actor for long.
func (a *actor) pollOldWorkers() {
	for _, worker := range a.workers.Old {
		began := time.Now()
		stats, err := a.client().Stats(a.self.Context(), worker, false)
		if err == nil {
			delete(a.oldSilence, worker)
			a.unreported = a.ledger.add(worker, stats.Listeners) || a.unreported
			a.letGoIfIdle(worker)
		} else if time.Since(began) >= master.Patience { // One that has just exited fails at once.
			if a.oldSilence[worker] = a.oldSilence[worker].add(began); a.oldSilence[worker].frozen() {
				a.killWorker(worker)
			}
			return
		}
	}
}

// letGoIfIdle looks twice, because a worker may take one more connection before it hears that it is to stop.
func (a *actor) letGoIfIdle(worker int) {
	hold := a.held[worker]
	if hold == nil || a.ledger.active(worker) > 0 {
		return
	}
	if info, err := a.client().Info(a.self.Context(), worker); err != nil || !info.Stopping {
		return
	}
	stats, err := a.client().Stats(a.self.Context(), worker, false)
	a.unreported = a.ledger.add(worker, stats.Listeners) || a.unreported
	if err == nil && a.ledger.active(worker) == 0 {
		a.failed(a.reportTraffic())
		hold.Close()
		delete(a.held, worker)
	}
}

func (a *actor) killWorker(worker int) {
	process, err := jail.Find(a.directory.uid, worker)
	if process != nil {
		a.self.Did("an earlier worker is frozen, and is killed")
		err = process.Signal(syscall.SIGKILL)
	}
	delete(a.oldSilence, worker)
	a.failed(err)
}
