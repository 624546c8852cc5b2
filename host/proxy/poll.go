package proxy

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
)

// observe asks HAProxy how it is, and ends one that is frozen.
func (a *actor) observe() {
	if a.process != nil && !a.ended() {
		began, known := time.Now(), a.workers.Current
		silent, err := a.poll()
		if err == nil {
			a.answering, a.silence = true, silence{}
		} else if a.self.Context().Err() == nil && !a.ended() {
			a.answering, a.silence = false, a.missed(a.silence, silent, began, err)
		}
		if a.silence.frozen() {
			a.metrics.froze.Inc()
			a.self.Failed(fmt.Errorf("HAProxy is frozen, and is replaced: %w", err))
			a.stop()
		} else if now := a.workers.Current; known != 0 && now != 0 && now != known && !a.draining {
			a.failed(a.vetWorker())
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

// missed adds a poll that a process has not answered to its silence.
func (a *actor) missed(before silence, process int, began time.Time, err error) silence {
	activity, now := a.process.Activities()[process], time.Now()
	// A worker is at rest while a starved master has yet to pass the question on.
	activity.Runnable = activity.Runnable || errors.Is(err, master.ErrBusy) && !activity.Blocked
	if overdue := now.Add(-master.Patience); began.Before(overdue) { // Until then the answer was on its way.
		began = overdue
	}
	if before.process != process { // The processor time of one says nothing about the other's.
		before.process, before.seen.Ran = process, activity.Ran
	}
	return before.add(began, now, activity)
}

// poll returns, with an error, the number of the process that has not answered.
func (a *actor) poll() (silent int, err error) {
	workers, err := a.client().Processes(a.self.Context())
	if err != nil {
		return master.Number, err
	}
	if workers.Current == 0 && (a.draining || a.record.Wanted.Retiring) { // Only earlier workers are left.
		a.draining = true
	} else if workers.Current == 0 {
		return master.Number, errors.New("it has no worker")
	} else if err := a.pollWorker(workers.Current); err != nil {
		return workers.Current, err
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
	return 0, nil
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
		} else if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, master.ErrBusy) { // It has not just exited.
			if a.oldSilence[worker] = a.missed(a.oldSilence[worker], worker, began, err); a.oldSilence[worker].frozen() {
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
	process, err := jail.Find(a.directory.uid, worker, "")
	if process != nil {
		a.self.Did("an earlier worker is frozen, and is killed")
		err = process.Signal(syscall.SIGKILL)
	}
	delete(a.oldSilence, worker)
	a.failed(err)
}
