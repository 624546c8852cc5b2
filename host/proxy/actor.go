package proxy

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

const (
	// pollInterval is how often a proxy at rest is looked at, and quickPoll one that is about to change.
	pollInterval = time.Second
	quickPoll    = 100 * time.Millisecond
	// retryDelay follows a step that failed.
	retryDelay = 2 * time.Second
	// trafficInterval is how often changed counters are saved and reported.
	trafficInterval = 2 * time.Second

	ledgerFile = "traffic.json"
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

// actor runs one proxy. Nobody waits for it, so it may block on HAProxy and on Open vSwitch. Whatever
// wakes it, it takes the same steps: look at HAProxy, wire, plan, start or reload, and report.
type actor struct {
	*Host
	self *supervisor.Ref
	id   string
	// forgotten asks for the order again.
	forgotten func()

	order Order
	// orderErr is why the order's specification has not been taken.
	orderErr error
	// directory is nil until there is a specification, and after the removal.
	directory *directory
	record    record
	ledger    ledger
	// unreported means that the ledger has changed since reportedAt.
	unreported bool
	reportedAt time.Time
	// reported and wasUp say whether this actor has ever reported a state, and one that was up.
	reported, wasUp bool

	auditor
	planner
	network
	runner
	health
	lookout
}

// step asks the actor to take its steps. Orders that come in a burst so lead to one reload.
type step struct{}

// Producer makes a proxy's actor, which calls forgotten when it has no order: after a crash, and
// after it has removed the proxy.
func (h *Host) Producer(id string, forgotten func()) supervisor.Producer {
	var last *actor
	return func(self *supervisor.Ref) supervisor.Actor {
		if last != nil {
			last.abandon()
		}
		last = &actor{Host: h, self: self, id: id, forgotten: forgotten}
		return last
	}
}

// abandon gives up what an actor holds open. The proxy itself goes on.
func (a *actor) abandon() {
	a.release()
	a.stopPinging()
	if a.space != nil {
		a.space.Close()
	}
}

func (a *actor) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started:
		if message.Restarted {
			a.forgotten()
		}
	case Order:
		a.order, a.orderTaken, a.wiredAt = message, false, time.Time{}
		a.self.Nudge(step{})
	case step, supervisor.Tick:
		a.step()
	case messages.Receipt:
		if a.directory != nil && a.ledger.acknowledge(message) {
			a.unreported = true
			a.failed(a.reportTraffic())
		}
	case supervisor.TaskEnded[*survey]:
		if message.Panic != nil {
			panic(message.Panic)
		}
		if a.surveyed(message.Task) {
			a.self.Nudge(step{})
		}
	case supervisor.TaskEnded[*timing]:
		if message.Panic != nil {
			panic(message.Panic)
		}
		a.measured(message.Task)
	case pingDue:
		a.ping(message.member)
	case supervisor.TaskEnded[*ping]:
		if message.Panic != nil {
			panic(message.Panic)
		}
		a.pinged(message.Task)
	}
}

func (a *actor) failed(err error) {
	if err != nil && a.self.Context().Err() == nil {
		a.self.Failed(err)
	}
}

func (a *actor) step() {
	if a.self.Context().Err() != nil {
		return
	}
	began := time.Now()
	if a.order.Remove {
		if err := a.remove(); err != nil {
			a.self.Rest(fmt.Errorf("removing the proxy: %w", err))
			a.self.SetTimer(began.Add(retryDelay))
		}
		return
	}
	// A proxy that cannot take its order, as on a full tmpfs, goes on with the one before.
	if a.orderErr = a.takeOrder(); a.orderErr != nil && (a.directory == nil || a.record.Wanted == nil) {
		a.self.Rest(a.orderErr)
		a.reports.SetProxy(messages.ProxyState{ID: a.id, Problem: a.orderErr.Error()})
		a.self.SetTimer(began.Add(retryDelay))
		return
	}
	if a.record.Wanted == nil {
		return
	}
	a.observe()
	if !a.record.Wanted.Retiring {
		a.audit()
		a.wire()
		a.askForSecrets()
		if !a.awaitingLostSecret() {
			a.plan()
		}
		a.converge()
	} else if a.process != nil {
		a.wire()
		a.retire()
	}
	a.survey()
	if a.self.Context().Err() != nil { // What failed just now failed because the agent is stopping.
		return
	}
	if time.Since(a.reportedAt) >= trafficInterval-quickPoll || a.process == nil {
		a.failed(a.reportTraffic())
	}
	a.report()
	a.self.SetTimer(a.nextStep(began))
}

// nextStep keeps to whole tenths of a second, since waking the process costs more than a step does.
func (a *actor) nextStep(began time.Time) time.Time {
	if time.Since(a.loadedAt) < firstChecks || len(a.held) > 0 && time.Since(a.loadedAt) < 2*firstChecks {
		return time.Now().Add(quickPoll)
	}
	return began.Add(pollInterval + quickPoll/2).Truncate(quickPoll)
}

// takeOrder loads what an earlier run has left, and saves a new specification.
func (a *actor) takeOrder() error {
	if a.problem != nil && a.order.Proxy == nil {
		return nil
	} else if a.problem != nil {
		return fmt.Errorf("this host cannot run proxies: %w", a.problem)
	}
	if a.directory == nil {
		if err := a.open(); err != nil || a.directory == nil {
			return err
		}
	}
	if a.orderTaken || a.order.Proxy == nil {
		return nil
	}
	if err := a.takeSpecification(*a.order.Proxy); err != nil {
		return err
	}
	a.orderTaken = true
	return nil
}

func (a *actor) path() string { return filepath.Join(a.config.Directory, a.directoryName(a.id)) }

func (a *actor) open() error {
	found, err := openDirectory(a.path())
	if err == nil && found == nil && a.order.Proxy != nil {
		found, err = makeDirectory(a.path())
	}
	if err != nil || found == nil {
		return err
	}
	a.failed(a.loadRecord(found))
	if a.ledger = newLedger(rand.Text()); found.load(ledgerFile, &a.ledger) != nil {
		a.ledger = newLedger(rand.Text())
	}
	if err := a.adopt(found.uid); err != nil {
		return err
	}
	a.directory, a.unreported, a.stale = found, true, true
	a.recallMembers()
	return nil
}

// reportTraffic saves the totals first, so that no later run can report less.
func (a *actor) reportTraffic() error {
	if !a.unreported {
		return nil
	}
	if err := a.directory.saveSealed(ledgerFile, a.ledger); err != nil {
		return fmt.Errorf("saving the statistics: %w", err)
	}
	for _, traffic := range a.ledger.traffic(a.id) {
		a.reports.SetTraffic(traffic)
	}
	a.unreported, a.reportedAt = false, time.Now()
	return nil
}

// remove takes the directory last. That frees the user, and until then lets a later run find the rest.
func (a *actor) remove() error {
	found, err := openDirectory(a.path())
	if err == nil && found != nil && a.process == nil {
		err = a.adopt(found.uid)
	}
	if err == nil && a.process != nil {
		err = kill(a.process)
	}
	if err != nil {
		return err
	}
	a.abandon()
	*a = actor{Host: a.Host, self: a.self, id: a.id, forgotten: a.forgotten, order: a.order}
	// The keys go even if Open vSwitch is out of reach.
	if found != nil {
		err = found.removeSecrets()
	}
	a.reports.SetProxy(messages.ProxyState{ID: a.id, Removed: true})
	if err := cmp.Or(err, a.unwire()); err != nil {
		return err
	}
	if err := os.RemoveAll(a.path()); err != nil {
		return err
	}
	if found != nil {
		a.self.Did("removed the proxy")
	}
	a.self.Enter(supervisor.Idle)
	a.order = Order{}
	a.forgotten()
	return nil
}
