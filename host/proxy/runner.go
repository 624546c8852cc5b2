package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
	"ovnlb/messages"
)

const (
	// restartGap keeps an HAProxy that dies at once from being started again without a pause.
	restartGap = time.Second
	// learnLimit is a little more than a worker waits for its predecessor's tables, and then for a peer's.
	learnLimit = 12 * time.Second
)

// runner is the part of the actor that keeps HAProxy running with the right configuration.
type runner struct {
	// process is the master, or nil.
	process *jail.Process
	workers master.Processes
	// running is the digest of the current worker's configuration, or empty if that is not known.
	running string
	// draining means that the current worker has been told to stop.
	draining bool
	// held keeps workers that are stopping from exiting before their last counts are in.
	held map[int]io.Closer
	// answering is false from the first poll that fails, and before the first that succeeds.
	answering bool
	silence   silence
	// oldSilence is that of each earlier worker.
	oldSilence          map[int]silence
	failure             failure
	startedAt, loadedAt time.Time
}

func (a *actor) client() master.Client {
	working := func(process int) bool { return answerIsComing(a.process.Activities(), process) }
	return master.Client{Directory: a.directory.path, UID: a.directory.uid, Working: working}
}

// adopt first ends any check that an earlier run has left. If that were taken for the master, a second
// HAProxy would be started when it ends, and the first would go on serving an outdated configuration.
func (a *actor) adopt(uid uint32) error {
	if err := killAll(uid, "-c"); err != nil {
		return err
	}
	process, err := jail.Find(uid, master.Number, "")
	if process != nil {
		a.follow(process)
		a.self.Did("picked up the running HAProxy")
	}
	return err
}

func (a *actor) follow(process *jail.Process) {
	a.process, a.held, a.oldSilence = process, map[int]io.Closer{}, map[int]silence{}
	self := a.self
	go func() {
		select {
		case <-process.Ended():
			self.Nudge(step{})
		case <-self.Context().Done():
		}
	}()
}

func (a *actor) ended() bool {
	select {
	case <-a.process.Ended():
		return true
	default:
		return false
	}
}

func kill(process *jail.Process) error {
	if err := process.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	select {
	case <-process.Ended():
		return nil
	case <-time.After(10 * time.Second):
		return errors.New("HAProxy does not end, though it has been killed")
	}
}

// killAll ends those of a user's jails whose program has this argument, or all of them if it is empty.
func killAll(uid uint32, argument string) error {
	for {
		process, err := jail.Find(uid, master.Number, argument)
		if process == nil {
			return err
		}
		if err := kill(process); err != nil {
			return err
		}
	}
}

// stop ends HAProxy at once. If that fails, the next poll finds it silent and tries again.
func (a *actor) stop() {
	if err := kill(a.process); err != nil {
		a.failed(err)
		return
	}
	a.release()
	a.runner = runner{failure: a.failure, startedAt: a.startedAt}
}

func (a *actor) release() {
	for _, hold := range a.held {
		hold.Close()
	}
}

func (a *actor) settled() bool { return a.process == nil || a.answering && len(a.workers.Old) == 0 }

// converge starts or reloads HAProxy, unless it runs the configuration that it should.
func (a *actor) converge() {
	plan := a.record.Next
	// An HAProxy that is not running starts with what it served before, if the next plan has just failed.
	if plan == nil || a.awaitingPorts() || a.process == nil && a.failure.plan == plan && a.record.Serving != nil {
		plan = a.record.Serving
	}
	config, err := a.render(plan)
	if plan == nil || a.process != nil && !a.answering {
		return
	}
	if err == nil && (config.Digest != a.running || a.draining) {
		if a.failure.holdsBack(plan, a.record.Serving, time.Now()) || a.space == nil || a.learning() {
			return
		}
		if err = a.load(plan, config); err == nil {
			err = a.vetWorker()
		}
	}
	if err == nil && config.Digest == a.running {
		a.monitor(config)
		if plan == a.record.Next {
			err = a.promote(config)
		}
	}
	if err != nil {
		a.failure = a.failure.add(plan, a.record.Serving, err, time.Now())
	} else if a.record.Next == nil {
		a.failure = failure{}
	}
}

// learning holds a reload back for the few seconds in which it would lose the clients' persistence.
func (a *actor) learning() bool {
	if a.process == nil || a.draining || time.Since(a.loadedAt) > learnLimit {
		return false
	}
	wouldForget, err := a.client().WouldForget(a.self.Context(), a.workers.Current)
	a.failed(err)
	return wouldForget
}

func (a *actor) load(plan *haproxy.Plan, config haproxy.Config) error {
	if a.process == nil {
		a.report() // The daemons hear at once that it is down, however long the start takes.
		time.Sleep(restartGap - time.Since(a.startedAt))
	}
	if err := a.loading.Acquire(a.self.Context(), 1); err != nil {
		return err
	}
	defer a.loading.Release(1)
	if err := a.prepareFiles(plan, config); err != nil {
		return err
	}
	if a.process == nil {
		return a.start(config)
	}
	if err := a.checkListeningPorts(); err != nil {
		return err
	}
	a.self.Enter("reloading")
	err := a.signalAndHold(syscall.SIGUSR2)
	if err = cmp.Or(err, a.awaitWorker(config)); err != nil {
		a.metrics.reloadFailed.Inc()
		return fmt.Errorf("reloading HAProxy: %w", err)
	}
	a.metrics.reloaded.Inc()
	a.self.Did("reloaded HAProxy")
	return nil
}

// prepareFiles goes on without the counts and the members' states if they cannot be saved, as on a full tmpfs.
func (a *actor) prepareFiles(plan *haproxy.Plan, config haproxy.Config) error {
	if plan == a.record.Next { // The next run would otherwise go back to a plan that blocks less.
		if err := a.saveRecord(); err != nil {
			return err
		}
	}
	a.failed(a.reportTraffic()) // The ledger should not remember a worker whose number a new one could get.
	installErr := a.install(enclosed(config), haproxy.ConfigFile)
	if err := a.verify(plan, config); err != nil {
		return cmp.Or(installErr, err)
	}
	a.failed(installErr)
	return nil
}

func (a *actor) start(config haproxy.Config) error {
	a.self.Enter("starting")
	cell := a.jail(a.directory.uid, a.directory.path)
	cell.Network, a.startedAt = a.space, time.Now()
	process, err := cell.Start(a.config.Program, haproxy.Arguments()...)
	if err != nil {
		return err
	}
	a.follow(process)
	if err := a.awaitWorker(config); err != nil {
		if a.self.Context().Err() == nil {
			a.stop()
		}
		return fmt.Errorf("starting HAProxy: %w", err)
	}
	a.self.Did("started HAProxy as user %d", a.directory.uid)
	return nil
}

// signalAndHold sends a signal that makes the current worker stop.
func (a *actor) signalAndHold(signal syscall.Signal) error {
	if !a.draining && a.held[a.workers.Current] == nil {
		hold, err := a.client().Hold(a.self.Context(), a.workers.Current)
		if err == nil {
			a.held[a.workers.Current] = hold
		}
		a.failed(err) // Without it, only the last second's counts can be lost.
	}
	a.process.TakeOutput()
	return a.process.Signal(signal)
}

// awaitWorker waits until a new worker has taken over, or the master has given up.
func (a *actor) awaitWorker(config haproxy.Config) error {
	ctx, before, began := a.self.Context(), a.workers, time.Now()
	quiet := silence{seenAt: began}
	for pause := 10 * time.Millisecond; ; pause = max(pause, min(time.Since(began)/10, pollInterval)) {
		select {
		case <-a.process.Ended():
			return errors.New(haproxy.Alert(a.process.TakeOutput()))
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		if time.Since(quiet.seenAt) >= pollInterval {
			loading := a.process.Activities()
			for _, worker := range append(slices.Clone(before.Old), before.Current) {
				delete(loading, worker) // Its traffic says nothing about the new worker.
			}
			if quiet = quiet.add(began, time.Now(), together(loading)); quiet.loadHasStalled(began) {
				return errors.New("no new worker has answered")
			}
		}
		now, err := a.client().Processes(ctx)
		if err == nil && now.Failed && now.Reloads > before.Reloads {
			a.workers = now
			return errors.New(cmp.Or(haproxy.Alert(a.process.TakeOutput()), "the master could not load it"))
		}
		if err != nil || now.Current == before.Current || now.Current == 0 {
			continue
		}
		if slices.Contains(now.Old, before.Current) { // Until it stops, it takes new connections too.
			if info, err := a.client().Info(ctx, before.Current); err == nil && !info.Stopping {
				continue
			}
		}
		if info, err := a.client().Info(ctx, now.Current); err == nil && info.Digest == config.Digest {
			a.workers, a.running, a.draining, a.answering, a.loadedAt = now, info.Digest, false, true, time.Now()
			return nil
		}
	}
}

// retire lets HAProxy finish its connections, and starts none.
func (a *actor) retire() {
	switch {
	case a.process == nil:
	case time.Since(a.record.RetiringSince) > messages.RetireGrace:
		a.self.Did("cut off the connections that outlasted the grace period")
		a.stop()
		a.observe()
	case a.answering && !a.draining:
		a.failed(a.signalAndHold(syscall.SIGUSR1))
		a.draining, a.loadedAt = true, time.Now()
		a.self.Did("told HAProxy to finish its connections")
	case a.answering:
		a.letGoIfIdle(a.workers.Current)
	}
}
