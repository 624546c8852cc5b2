package proxy

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/host/exporter"
	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
	"ovnlb/host/logs"
	"ovnlb/host/namespace"
	"ovnlb/host/proxy/life"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

// Order is all that a proxy's actor is told. Each one replaces the one before.
type Order struct {
	// Proxy is nil while no daemon says what the proxy should be. It then goes on as it was.
	Proxy  *messages.Proxy
	Remove bool
	// Plugged has the proxy's interfaces by device, if SwitchKnown is set. A change in them so makes a new order.
	Plugged     map[string]vswitch.Interface
	SwitchKnown bool
}

// actor runs one proxy. It decides nothing and waits for nothing: it passes each message to its state machine,
// and carries out the effects. Work on the tmpfs is done at once, and all other work runs as a task.
type actor struct {
	host    *Host
	self    *supervisor.Ref
	id      string
	machine *life.Machine
	// forgotten asks for the order again.
	forgotten func()
	order     Order
	meters    *supervisor.Directory
	// state is the last that the machine has reported.
	state        messages.ProxyState
	certificates []messages.Certificate

	// These are the things that effects work on. Each pointer is nil while there is no such thing.
	directory           *directory
	process, keepalived *jail.Process
	amphora             *netip.Addr // as in holder
	exporter            *exporter.Server
	logs                *logs.Source
	// session serves the polls of the current worker, and those in detained keep stopping workers from exiting.
	session  *master.Session
	detained map[int]*master.Session
	space    *namespace.Namespace
	bound    []namespace.Device

	tasks      map[*task]context.CancelFunc
	running    sync.WaitGroup
	cancelPlan context.CancelFunc
}

// takeOrder makes the actor pass on its latest order. Of a burst of orders, the machine so gets only the last.
type takeOrder struct{}

// processEnded names the process, because the actor may have started another one by the time it reads this.
type processEnded struct{ process *jail.Process }

// task is slow work. It must not touch the actor, so it ends with a function that the actor runs in its place.
type task struct{ finish func() life.Event }

// Producer makes a proxy's actor, which calls forgotten when it has no order: after a crash, and
// after it has removed the proxy.
func (h *Host) Producer(id string, meters *supervisor.Directory, forgotten func()) supervisor.Producer {
	var last *actor
	return func(self *supervisor.Ref) supervisor.Actor {
		if last != nil { // A task of the crashed actor could otherwise start an HAProxy that nobody knows of.
			last.letGo()
			last.running.Wait()
			h.loads.Release(self)
		}
		last = &actor{
			host: h, self: self, id: id, forgotten: forgotten, meters: meters,
			machine: life.New(life.Config{
				ProxyID: id, Host: h.name, Limits: h.config.Limits, Problem: h.problem,
			}),
			detained: map[int]*master.Session{}, tasks: map[*task]context.CancelFunc{},
		}
		return last
	}
}

func (a *actor) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started:
		if message.Restarted {
			a.forgotten()
		}
	case Order:
		a.order = message
		a.self.Nudge(takeOrder{})
	case takeOrder:
		a.step(life.Ordered{Proxy: a.order.Proxy, Remove: a.order.Remove})
	case messages.Receipt:
		a.step(life.Receipted{Receipt: message})
	case supervisor.Tick:
		a.step(life.Tick{})
	case supervisor.Granted:
		a.step(life.Granted{})
	case processEnded:
		if message.process == a.process {
			a.step(life.Exited{Output: a.process.TakeOutput()})
		}
	case supervisor.TaskEnded[*task]:
		if message.Panic != nil {
			panic(message.Panic)
		}
		if _, own := a.tasks[message.Task]; own { // It may be from before a crash.
			delete(a.tasks, message.Task)
			a.step(message.Task.finish())
		}
	}
}

// step goes on until no effect has an immediate answer.
func (a *actor) step(event life.Event) {
	for events := []life.Event{event}; len(events) > 0; events = events[1:] {
		for _, effect := range a.machine.Step(time.Now(), events[0]) {
			if answer := a.carryOut(effect); answer != nil {
				events = append(events, answer)
			}
		}
	}
}

// carryOut returns the effect's answer if that is there at once.
func (a *actor) carryOut(effect life.Effect) life.Event {
	switch e := effect.(type) {
	case life.Open:
		a.open(e)
	case life.SyncFiles:
		result, err := a.directory.sync(e)
		a.describeSecrets(e.Needed)
		return life.Finished{Result: result, Err: err}
	case life.VerifyFiles:
		return life.Finished{Err: a.directory.verify(e.Files.Secrets, haproxy.ConfigFile, enclosed(e.Files.Config))}
	case life.SaveMembers:
		a.logError(a.directory.save(membersFile, e.Members))
	case life.SaveTraffic:
		a.meters.Nudge(a.id, served{})
		return a.saveTraffic(e)
	case life.Measure:
		return life.Measured{Usage: a.host.usage(a.id)}
	case life.MakePlan:
		a.makePlan(e)
	case life.CancelPlan:
		a.cancelPlan()
	case life.AcquireSlot:
		if a.host.loads.Acquire(a.self) {
			return life.Granted{}
		}
	case life.ReleaseSlot:
		a.host.loads.Release(a.self)
	case life.Start:
		a.start(e)
	case life.Reload:
		a.reload(e)
	case life.Drain:
		a.drain(e)
	case life.Kill:
		a.kill()
	case life.KillWorker:
		a.logError(killWorker(a.directory.uid, e.Worker))
	case life.ReleaseWorker:
		a.releaseWorker(e.Worker)
	case life.ListWorkers:
		a.listWorkers()
	case life.ReadWorker:
		a.readWorker(e)
	case life.PollWorker:
		a.pollWorker(e)
	case life.PollLoad:
		a.pollLoad(e)
	case life.SetHealth:
		a.setHealth(e)
	case life.Tune:
		a.tune(e)
	case life.Update:
		a.update(e)
	case life.Wire:
		a.wire(e)
	case life.Forward:
		a.forward(e)
	case life.Hold:
		a.hold(e)
	case life.OpenSockets:
		a.openSockets(e)
		a.meters.Nudge(a.id, audited{})
	case life.Announce:
		a.announce()
	case life.ProbeMember:
		a.probeMember(e)
	case life.ProbeReachability:
		a.probeReachability(e)
	case life.MeasureLatency:
		a.measureLatency(e)
	case life.Shutdown:
		a.shutDown()
	case life.Remove:
		a.remove()
	case life.Forget:
		a.meters.Nudge(a.id, removed{})
		a.forgotten()
	case life.SetTimer:
		a.self.SetTimer(e.At)
	case life.ReportProxy:
		a.reportProxy(e.State)
	case life.ReportMember:
		a.host.reports.SetMember(e.Result)
	case life.Enter:
		a.self.Enter(e.State)
	case life.Log:
		a.self.Did("%s", e.Text)
	case life.LogError:
		a.self.Failed(e.Err)
	case life.Count:
		a.host.metrics.counters[e.Metric].Inc()
	}
	return nil
}

// beginThen runs work as a task, and then the function that the work has returned in the actor.
func (a *actor) beginThen(work func(context.Context) func() life.Event) context.CancelFunc {
	t := &task{}
	a.running.Add(1)
	a.tasks[t] = supervisor.Go(a.self, t, func(ctx context.Context) {
		defer a.running.Done()
		t.finish = work(ctx)
	})
	return a.tasks[t]
}

// begin runs work that leaves nothing for the actor to keep.
func (a *actor) begin(work func(context.Context) life.Event) context.CancelFunc {
	return a.beginThen(func(ctx context.Context) func() life.Event {
		event := work(ctx)
		return func() life.Event { return event }
	})
}

// letGo gives up the actor's tasks and what it holds open. The proxy itself goes on.
func (a *actor) letGo() {
	for _, cancel := range a.tasks {
		cancel()
	}
	a.forgetProcess()
	a.closeSockets()
	if a.space != nil {
		a.space.Close()
	}
	a.directory, a.space, a.bound, a.keepalived, a.amphora = nil, nil, nil, nil, nil
}

// logError may be called by a task too.
func (a *actor) logError(err error) {
	if err != nil && a.self.Context().Err() == nil {
		a.self.Failed(err)
	}
}
