// Package migration is the command's side of moving a load balancer to the provider ovnlb. Next decides each step
// from what Octavia's database and a daemon show, and does no I/O. So a command that is run again goes on from wherever
// an earlier one has stopped.
package migration

import (
	"fmt"
	"slices"
	"time"

	"ovnlb/messages"
)

// Goal is what the operator has asked for.
type Goal string

const (
	Start  Goal = "start"
	Undo   Goal = "undo"
	Finish Goal = "finish"
)

// Action is a kind of step.
type Action string

const (
	// These three end the work on a load balancer. Skip leaves it as it was, and Fail as far as it has come.
	Done Action = "done"
	Skip Action = "skip"
	Fail Action = "fail"

	Wait Action = "wait"
	// GoBack turns a start into an undo, and Stay an undo into a start.
	GoBack Action = "go back"
	Stay   Action = "stay"
	// Begin surveys the load balancer and makes its record, and Forget removes that.
	Begin  Action = "begin"
	Forget Action = "forget"
	// Lock makes it PENDING_UPDATE, and takes it from any earlier command.
	Lock   Action = "lock"
	Unlock Action = "unlock"
	// Enter records a phase, and Apply has the daemon carry that out.
	Enter Action = "enter"
	Apply Action = "apply"
	// Switch changes the provider and parks the amphorae, and SwitchBack undoes that.
	Switch     Action = "switch"
	SwitchBack Action = "switch back"
	// FailOver unlocks it, and has Octavia rebuild its amphorae.
	FailOver Action = "fail over"
	// Discard removes the amphorae with all that they have.
	Discard Action = "discard"
)

type Step struct {
	Action Action
	// Phase is for Begin and Enter, and Delay comes before them.
	Phase messages.Phase
	Delay time.Duration
	// Reason is for the operator.
	Reason string
}

// Options are the operator's.
type Options struct {
	// Timeout bounds each wait for the cloud.
	Timeout time.Duration
	// Watch is how long a start looks for traffic at the proxies, and Grace how long open connections are waited for.
	Watch, Grace time.Duration
	// Idle is how long the connections through a distributed floating IP get to make themselves known to the gateway.
	Idle time.Duration
	// Force lets a finish cut them.
	Force bool
}

// Situation is what a command knows of one load balancer.
type Situation struct {
	Goal Goal
	Options
	Source   messages.Source
	Standing messages.Standing
	// Lock is this command's.
	Lock string
	// Applied means that this command has had the present phase carried out. The others say which steps it has taken.
	Applied, FailedOver, Discarded bool
	// Waited is the time since the last step that was not a wait.
	Waited time.Duration
	// Earlier is the traffic when this command first looked.
	Earlier map[string]messages.SourceTraffic
	// Rises counts, by listener, the heartbeats since then that have reported new connections.
	Rises map[string]int
}

const (
	// announcementTime lets the first announcements reach every chassis.
	announcementTime = 1500 * time.Millisecond
	// flushTime is how long the daemon takes to move a busy UDP flow.
	flushTime = 6 * time.Second
	// statisticsLag is how far the proxies' counts in Octavia can be behind.
	statisticsLag = 7 * time.Second
	// heartbeatInterval is a little more than the amphora's usual one.
	heartbeatInterval = 11 * time.Second
	heartbeatPatience = 3 * heartbeatInterval
	// failoverPatience is for Nova.
	failoverPatience = 20 * time.Minute
	// steadyTraffic is how many new connections show that a listener has clients all the time.
	steadyTraffic = 5
)

func Next(s Situation) Step {
	m := s.Standing.Migration
	if m.Phase == "" {
		return s.withoutRecord()
	}
	if step, ends := s.ending(); ends {
		if step.Action != Wait && s.locked() && m.Phase == messages.Moved {
			return Step{Action: Unlock}
		}
		return step
	}
	if s.Goal == Undo && m.Phase == messages.Rebuilding && !s.switched() && s.stale() {
		return s.rebuild()
	}
	if step, busy := s.takeLock(); busy {
		return step
	}
	if !s.Applied {
		return Step{Action: Apply}
	}
	switch s.Goal {
	case Start:
		return s.start()
	case Undo:
		return s.undo()
	default:
		return s.finish()
	}
}

func (s Situation) locked() bool  { return s.Source.Lock == s.Lock }
func (s Situation) deleted() bool { return s.Source.Provisioning == messages.Deleted }

func (s Situation) parked() bool {
	return slices.ContainsFunc(s.Source.Amphorae, func(a messages.SourceAmphora) bool { return a.Parked })
}

func (s Situation) switched() bool { return s.Source.Provider == messages.ProviderOVNLB || s.parked() }

// busy is true while somebody else's request is under way.
func (s Situation) busy() bool { return s.Source.Provisioning.Pending() && s.Source.Lock == "" }

func (s Situation) await(patience time.Duration, otherwise Action, format string, arguments ...any) Step {
	step := Step{Action: Wait, Reason: fmt.Sprintf(format, arguments...)}
	if s.Waited >= patience {
		step.Action = otherwise
	}
	return step
}

func enter(phase messages.Phase) Step { return Step{Action: Enter, Phase: phase} }

// withoutRecord also picks up a migration whose record was lost with the Northbound database.
func (s Situation) withoutRecord() Step {
	switch {
	case s.parked() && !s.deleted():
		return Step{Action: Begin, Phase: messages.Moved}
	case s.parked() && s.Goal == Finish:
		return Step{Action: Begin, Phase: messages.Finishing}
	case s.deleted() && s.Goal == Start:
		return Step{Action: Skip, Reason: "it does not exist"}
	case s.Source.Lock != "" && s.Waited < s.Timeout: // A tenant can write the tag too, but a request of its own will end.
		return Step{Action: Wait, Reason: "a request is under way"}
	case s.Source.Lock != "" && s.Source.Provider == messages.ProviderOVNLB:
		return Step{Action: Unlock}
	case s.Source.Lock != "":
		return Step{Action: Begin, Phase: messages.Preparing}
	case s.Goal != Start:
		return Step{Action: Done, Reason: "it is not being migrated"}
	case s.Source.Provider == messages.ProviderOVNLB:
		return Step{Action: Done, Reason: "it has the provider ovnlb already"}
	case s.busy():
		return s.await(s.Timeout, Skip, "a request is under way")
	}
	return Step{Action: Begin, Phase: messages.Preparing}
}

// ending finds what makes the goal needless, impossible or premature.
func (s Situation) ending() (_ Step, ends bool) {
	m := s.Standing.Migration
	skip := func(format string, arguments ...any) (Step, bool) {
		return Step{Action: Skip, Reason: fmt.Sprintf(format, arguments...)}, true
	}
	gone := m.Phase == messages.Finishing || m.FromAmphora() && len(s.Source.Amphorae) == 0 && m.Phase == messages.Moved
	switch open := s.sum(func(t messages.SourceTraffic) uint64 { return t.AmphoraOpen }); {
	case s.deleted() && s.Goal != Finish:
		return skip("it has been deleted: `ovnlb migrate finish` removes what is left")
	case s.deleted():
	case s.Goal == Start && (m.Phase == messages.Moved && s.Source.Lock == "" || m.Phase == messages.Finishing):
		return Step{Action: Done, Reason: "it has moved already"}, true
	case s.Goal == Start && !m.Phase.ProxiesServe() && !slices.Contains(forward, m.Phase):
		return skip("it is on its way back: complete that with `ovnlb migrate undo`")
	case s.Goal == Undo && gone:
		return skip("its amphorae are being removed: complete that with `ovnlb migrate finish`")
	case s.Goal == Finish && m.Phase != messages.Moved && m.Phase != messages.Finishing:
		return skip("it is %s: first run `ovnlb migrate start` or `undo` again, whichever was interrupted", m.Phase)
	case m.Phase != messages.Moved:
	case s.Goal == Undo && m.FromAmphora() && s.Source.HashesPorts:
		return skip("a pool now has the algorithm SOURCE_IP_PORT, which the amphora lacks")
	case s.Goal == Undo && !m.FromAmphora() && s.Standing.NeedsAgents:
		return skip("it now has listeners or monitors that the provider ovn lacks")
	case s.Goal == Finish && s.busy(): // It may be a deletion, which has taken the proxies away already.
		return s.await(s.Timeout, Skip, "a request is under way"), true
	case s.Goal == Finish && !gone && !s.Force && m.FromAmphora() && s.Standing.Awaited != "":
		return skip("its amphorae are still needed, because %s", s.Standing.Awaited)
	case s.Goal == Finish && !gone && !s.Force && open > 0:
		step := s.await(s.Grace, Skip, "its amphorae still have connections, %d in all", open)
		if step.Action == Skip {
			step.Reason += ": try later, or cut them with --force"
		}
		return step, true
	}
	return Step{}, false
}

var forward = []messages.Phase{messages.Preparing, messages.Diverting, messages.Announcing}

func (s Situation) sum(of func(messages.SourceTraffic) uint64) (count uint64) {
	for _, traffic := range s.Source.Traffic {
		count += of(traffic)
	}
	return count
}

func (s Situation) takeLock() (_ Step, busy bool) {
	m := s.Standing.Migration
	// The record is removed only after the lock, and its last step must not take the lock again.
	over := s.Applied && s.Source.Lock == "" && (m.Phase == messages.Withdrawing || m.Phase == messages.Finishing && len(s.Source.Amphorae) == 0)
	switch {
	case s.locked() || s.deleted() || over:
		return Step{}, false
	case s.busy() && m.Phase == messages.Rebuilding:
		return s.await(failoverPatience, Fail, "Octavia is working on its amphorae"), true
	case s.busy():
		return s.await(s.Timeout, Fail, "a request is under way"), true
	case s.Source.Provisioning == messages.Failed && m.Phase == messages.Moved:
		return Step{Action: Skip, Reason: "it is in ERROR: fail it over first"}, true
	}
	return Step{Action: Lock}, true
}

func (s Situation) finish() Step {
	switch m := s.Standing.Migration; {
	case m.Phase != messages.Finishing:
		return enter(messages.Finishing)
	case len(s.Source.Amphorae) > 0 || s.deleted() && m.FromAmphora() && !s.Discarded:
		return Step{Action: Discard}
	case s.locked():
		return Step{Action: Unlock}
	}
	return Step{Action: Forget}
}
