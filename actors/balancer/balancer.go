// Package balancer is the actor of one load balancer, and the only writer of its rows in a daemon. It also
// gives the orders for its proxies and probes.
// Its Receive never blocks: it steps the protocol, and starts tasks for whatever needs I/O.
package balancer

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"ovnlb/actors/deployment"
	"ovnlb/actors/protocol"
	"ovnlb/actors/reporter"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/stored"
)

// maxDispensable bounds what a balancer that is never idle remembers of earlier requests.
const maxDispensable = 1000

var errHeld = errors.New("OVN goes on serving what Octavia does not know, as after a restore of Octavia's database: " +
	"`ovnlb sync --dry-run` lists it, and `ovnlb sync` removes it")

type balancer struct {
	env  *Environment
	self *supervisor.Ref
	id   string

	machine *protocol.Machine
	// broken is set while a message is being handled, and so stays set if that panics.
	broken bool

	jobs       map[uint64]*job // by sequence number, as in the journal
	syncs      map[uint64]messages.Sync
	tasks      map[protocol.Task]*task
	comparison *comparison
	strayPorts []string
	follower   follower
	// dispensable holds what may go without a mark in the rows. That is mainly what this daemon's requests have asked
	// to remove since it was last idle, since a repair that overlapped one of them may have put the object back.
	dispensable []messages.Object
	// octaviaEmpty means that the listing which lacked the load balancer had no other either.
	octaviaEmpty bool
	// removalsKept is as the metric last counted it.
	removalsKept bool
	// projectID is empty until it is needed. slots has the limiters that are held or waited for.
	projectID string
	slots     map[protocol.Slot]*supervisor.Limiter
	turn      *turn
	// awaited is the VIP's network, while a comparison waits for its switch.
	awaited string

	// deployment is nil while host agents do nothing for the load balancer. It has a timer of its own.
	deployment      *deployment.Machine
	deploymentTimer *time.Timer

	reporter   *supervisor.Ref
	deliveries int
}

// Producer hands each incarnation the work of the one before, so a crash loses none.
func Producer(env *Environment, loadBalancerID string) supervisor.Producer {
	var b *balancer
	return func(self *supervisor.Ref) supervisor.Actor {
		if b == nil {
			b = &balancer{env: env, self: self, id: loadBalancerID}
			b.reset()
		} else {
			b = new(*b)
		}
		return b
	}
}

func (b *balancer) Receive(message any) {
	if _, started := message.(supervisor.Started); started && b.broken {
		b.startOver()
	}
	b.broken = true
	var crash *supervisor.Panic
	switch m := message.(type) {
	case messages.Accepting:
		b.step(protocol.Accepting{})
	case messages.NotAccepted:
		b.step(protocol.NotAccepted{})
	case messages.Accepted:
		b.step(protocol.Accepted{Request: b.addJob(m)})
	case messages.Resumed:
		b.resume(m.Requests)
	case messages.HealthChanged, messages.FloatingIPChanged:
		b.factsChanged()
	case messages.TopologyChanged:
		b.deploy()
		b.factsChanged()
	case messages.AgentsChanged:
		if b.deploy() {
			b.factsChanged()
		}
	case messages.HostReport:
		b.hear(m)
	case supervisor.TaskEnded[*strayCheck]:
		crash = m.Panic
		b.strayChecked(m.Task)
	case messages.Compare:
		b.awaited = ""
		b.redeployLater()
		if m.Unlisted {
			b.strayPorts, b.octaviaEmpty = m.StrayPorts, m.Empty
		}
		b.step(protocol.Compare{Unlisted: m.Unlisted, Rowless: m.Rowless})
	case messages.Sync:
		b.syncs = with(b.syncs, m.ID, m)
		b.step(protocol.Sync{ID: m.ID, DryRun: m.Options.DryRun, RemoveOrphans: m.Options.RemoveOrphans})
	case messages.SyncAbandoned:
		delete(b.syncs, m.ID)
		b.step(protocol.SyncAbandoned(m))
	case supervisor.Granted:
		b.granted(m.Limiter)
	case *turn:
		b.turnCame(m)
	case supervisor.TaskEnded[*turn]:
		crash = m.Panic
	case supervisor.Tick:
		b.step(protocol.Tick{})
	case reporter.Delivered:
		if m.Number == b.deliveries && len(m.Rest) > 0 {
			b.step(protocol.DeliveredPart{Rest: m.Rest})
		} else if m.Number == b.deliveries {
			b.step(protocol.Delivered{Outcome: m.Outcome})
		}
	case supervisor.TaskEnded[*task]:
		crash = m.Panic
		b.taskEnded(m.Task, m.Panic != nil)
	}
	b.rest()
	b.broken = false
	if crash != nil {
		panic(crash) // the machine has counted it, and the supervisor is to know too
	}
}

func (b *balancer) factsChanged() {
	b.follower.planned = nil
	for _, t := range b.tasks {
		t.wake()
	}
	b.step(protocol.FactsChanged{})
}

func (b *balancer) reset() {
	config := b.env.Protocol
	config.LoadBalancerID, config.Jitter = b.id, rand.Float64()/2
	b.machine = protocol.New(config)
}

// startOver follows a panic that may have left the machine half changed. It goes on from the
// journal's requests, as a restarted daemon does.
func (b *balancer) startOver() {
	for _, t := range b.tasks {
		t.cancel()
	}
	for slot := range b.slots {
		b.release(slot)
	}
	for id := range b.syncs {
		b.answerSync(protocol.AnswerSync{ID: id, Busy: true})
	}
	var requests []messages.Request
	for _, sequence := range slices.Sorted(maps.Keys(b.jobs)) {
		requests = append(requests, b.jobs[sequence].Request)
	}
	b.tasks, b.comparison, b.follower = nil, nil, follower{}
	b.deliveries++
	b.reset()
	b.resume(requests)
	b.step(protocol.FactsChanged{})
	b.redeployLater()
}

func (b *balancer) resume(requests []messages.Request) {
	var resumed protocol.Resumed
	for _, request := range requests {
		resumed.Requests = append(resumed.Requests, b.addJob(messages.Accepted{Request: request}))
		// Release 0.1.0 has left no marks. So soon, no other daemon can have finished the request either.
		if request.Operation.Head().Verb == messages.Create && time.Since(request.Accepted) < b.env.Protocol.FreshFor() {
			b.dispensable = append(b.dispensable, request.Operation.Subjects()...)
		}
	}
	b.step(resumed)
}

func (b *balancer) addJob(accepted messages.Accepted) protocol.Request {
	j := &job{Request: accepted.Request, removable: accepted.Removable, outcome: intent.Outcome{}}
	b.jobs, b.awaited = with(b.jobs, accepted.Sequence, j), ""
	h := accepted.Operation.Head()
	if j.removes() {
		b.learnProject()
		b.dispensable = append(b.dispensable[max(0, len(b.dispensable)-maxDispensable):], j.removable...)
	}
	if h.Verb == messages.Delete {
		b.dispensable = append(b.dispensable, accepted.Operation.Subjects()...)
	}
	return protocol.Request{Sequence: accepted.Sequence, Accepted: accepted.Accepted, Verb: h.Verb, Kind: h.Target.Kind, Removes: j.removes()}
}

// with adds to a map that is made only when needed, since most balancers are idle most of the time.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// rest publishes the state. When nothing is owed it clears the journal's flag and lets the reporter
// go, and it retires once the rows are gone too.
func (b *balancer) rest() {
	status := b.machine.Status()
	b.publish(status)
	if !status.Idle || status.RemovalsKept { // With the flag in place, a restarted daemon finds at once what is kept.
		return
	}
	// A request is announced before it writes its flag, so with no mail there is no new flag to erase.
	if status.Flagged && !b.self.IfNoMail(func() { b.env.Journal.Unflag(b.id) }) {
		return
	}
	if status.Flagged {
		b.step(protocol.Unflagged{})
	}
	if b.reporter != nil && b.env.Reporters.Retire(b.id) {
		b.reporter = nil
	}
	b.jobs, b.syncs, b.tasks, b.comparison, b.strayPorts, b.dispensable = nil, nil, nil, nil, nil, nil
	b.follower.written = nil
	if b.follower.rows == 0 && b.reporter == nil && b.deployment == nil && !b.hasRows() {
		b.env.Balancers.Retire(b.id)
	}
}

func (b *balancer) hasRows() (has bool) {
	b.env.OVN.Read(func(view ovn.View) { has = view.Stored(b.id).Origin != stored.Absent })
	return has
}

func (b *balancer) publish(status protocol.Status) {
	b.self.Postpone(status.Postponed)
	if status.RemovalsKept != b.removalsKept {
		b.removalsKept = status.RemovalsKept
		b.countHeld()
	}
	state := stateOf(status.Retrying, status.Queueing)
	for _, t := range b.tasks {
		state = *t.activity.Load()
	}
	b.self.Enter(state)
	if b.reporter != nil && !status.Reporting {
		b.reporter.Enter(stateOf(status.ReportRetrying, status.ReportQueueing))
	} else if status.ReportQueueing {
		b.reporter = b.env.Reporters.Ensure(b.id)
		b.reporter.Enter(supervisor.Queueing)
	}
}

func (b *balancer) countHeld() {
	if !b.removalsKept {
		b.env.Metrics.RemovalsKept.Add(-1)
		return
	}
	b.env.Metrics.RemovalsKept.Add(1)
	b.self.Failed(errHeld)
}

func stateOf(retrying, queueing bool) string {
	switch {
	case queueing:
		return supervisor.Queueing
	case retrying:
		return supervisor.Waiting
	}
	return supervisor.Idle
}
