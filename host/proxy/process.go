package proxy

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
	"ovnlb/host/proxy/life"
	"ovnlb/messages"
)

// killPatience is how long a process may take to end once it has been killed.
const killPatience = 10 * time.Second

// findMaster first ends any check that an earlier run has left. If that were taken for the master, a second
// HAProxy would be started when it ends, and the first would go on serving an outdated configuration.
func findMaster(uid uint32) (*jail.Process, error) {
	if err := killAll(uid, "-c"); err != nil {
		return nil, err
	}
	return jail.Find(uid, master.Number, "")
}

// watch makes a process the actor's HAProxy, unless it is nil.
func (a *actor) watch(process *jail.Process) {
	if a.process = process; process == nil {
		return
	}
	self := a.self
	go func() {
		select {
		case <-process.Ended():
			self.Send(processEnded{process})
		case <-self.Context().Done():
		}
	}()
}

func (a *actor) forgetProcess() {
	for worker := range a.detained {
		a.releaseWorker(worker)
	}
	a.closeSession()
	a.process = nil
}

func (a *actor) releaseWorker(worker int) {
	if hold := a.detained[worker]; hold != nil {
		hold.Close()
		delete(a.detained, worker)
	}
}

func (a *actor) start(e life.Start) {
	d, cell := a.directory, a.host.jail(a.directory.uid, a.directory.path, e.Size)
	cell.Network = a.space
	a.beginThen(func(context.Context) func() life.Event {
		var process *jail.Process
		err := a.prepare(d, e.Files)
		if err == nil {
			process, err = cell.Start(a.host.config.Program, haproxy.Arguments()...)
		}
		if err == nil {
			if err = a.host.confine(a.id, e.Size, process); err != nil {
				process, err = nil, errors.Join(fmt.Errorf("setting its limits: %w", err), kill(process))
			}
		}
		return func() life.Event {
			a.watch(process)
			return life.Finished{Err: err}
		}
	})
}

func (a *actor) reload(e life.Reload) {
	d, process, space, client := a.directory, a.process, a.space, a.client()
	a.signal(syscall.SIGUSR2, e.Detain, func(ctx context.Context) (before life.Signalled, err error) {
		if before.Workers, err = client.Processes(ctx); err != nil {
			return before, fmt.Errorf("asking HAProxy before a reload: %w", err)
		}
		if e.KeepPersistence {
			before.Postponed, err = client.WouldForget(ctx, before.Workers.Current)
			if a.logError(err); before.Postponed {
				return before, nil
			}
		}
		for _, at := range e.NewAddresses {
			// If something listens there, it is a worker whose start an earlier run did not get to record.
			target := life.Target{Check: messages.Check{Type: messages.MonitorTCP}, Address: at}
			if space.InUse(at) && probeOnce(ctx, space, target, time.Second).State != messages.ProbePassing {
				return before, fmt.Errorf("HAProxy cannot bind %s yet, because a connection uses that port", at)
			}
		}
		process.TakeOutput() // What it has printed so far says nothing about this reload.
		return before, a.prepare(d, e.Files)
	})
}

func (a *actor) drain(e life.Drain) {
	a.signal(syscall.SIGUSR1, true, func(context.Context) (life.Signalled, error) {
		return life.Signalled{Workers: master.Processes{Current: e.Worker}}, nil
	})
}

// signal sends the master a signal that makes the current worker stop, unless ready fails or postpones it.
func (a *actor) signal(signal syscall.Signal, hold bool, ready func(context.Context) (life.Signalled, error)) {
	process, client := a.process, a.client()
	a.closeSession() // Only a worker that the machine knows to be detained may be kept from exiting.
	a.beginThen(func(ctx context.Context) func() life.Event {
		var held *master.Session
		result, err := ready(ctx)
		if err == nil && !result.Postponed {
			if hold {
				held, err = client.Connect(ctx, result.Workers.Current)
				a.logError(err) // Without the hold, only the last second's counts can be lost.
			}
			err = process.Signal(signal)
		}
		return func() life.Event {
			if result.Detained = held != nil; result.Detained {
				a.releaseWorker(result.Workers.Current)
				a.detained[result.Workers.Current] = held
			}
			return life.Finished{Result: result, Err: err}
		}
	})
}

func (a *actor) kill() {
	process := a.process
	a.beginThen(func(context.Context) func() life.Event {
		err := kill(process)
		return func() life.Event {
			if err == nil {
				a.forgetProcess()
			}
			return life.Finished{Err: err}
		}
	})
}

func kill(process *jail.Process) error {
	if err := process.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	select {
	case <-process.Ended():
		return nil
	case <-time.After(killPatience):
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

func killWorker(uid uint32, worker int) error {
	process, err := jail.Find(uid, worker, "")
	if process == nil {
		return err
	}
	return process.Signal(syscall.SIGKILL)
}
