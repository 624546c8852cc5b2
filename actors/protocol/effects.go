package protocol

import (
	"time"

	"ovnlb/messages"
)

// Effect is something for the balancer to do.
//
//sumtype:decl
type Effect interface{ isEffect() }

// Task numbers a piece of I/O, from 1. Each ends with one Finished event.
type Task int

// Slot names a limiter. Each kind of work has its own, so that background work cannot hold up a user.
type Slot string

const (
	NoSlot            Slot = ""
	FollowSlot        Slot = "follow"
	CompareSlot       Slot = "compare"
	UrgentCompareSlot Slot = "urgent compare"
	RestoreSlot       Slot = "restore"
	ConfirmSlot       Slot = "confirm"
	ReportSlot        Slot = "report"
	UrgentReportSlot  Slot = "urgent report"
	// DeletionSlot is the only one of the load balancer's project.
	DeletionSlot Slot = "deletion"
)

// Ending says how a request ended. The words are a metric's labels.
type Ending string

const (
	EndedDone      Ending = "done"
	EndedFailed    Ending = "failed"
	EndedRecovered Ending = "recovered"
)

// Assumption says when a reading may do without Octavia's API, and take the last request for what is pending.
type Assumption string

const (
	AssumeNever    Assumption = ""
	AssumeIfDenied Assumption = "if denied"
	AssumeIfFailed Assumption = "if failed"
)

// Goal says what a comparison plans.
type Goal string

const (
	// Restore makes the rows match Octavia's copy, and releases what is pending.
	Restore Goal = "restore"
	// Overhaul also adopts foreign rows, drops inherited attachments and retries failed objects.
	Overhaul Goal = "overhaul"
	// Abandon ends what is pending in ERROR, and releases its parents.
	Abandon Goal = "abandon"
	// RemoveOrphan removes what is left of a load balancer that Octavia does not know.
	RemoveOrphan Goal = "remove orphan"
)

type (
	// Confirm succeeds only on proof that Octavia has committed a request that removes something. It fails
	// with Obsolete if Octavia's API shows otherwise.
	Confirm struct {
		Task     Task
		Sequence uint64
	}
	// Apply carries out a request, and gives Applied. It must not commit after the deadline.
	Apply struct {
		Task     Task
		Sequence uint64
		Deadline time.Time
		// GiveUp asks only for the statuses of a failure.
		GiveUp bool
	}
	// PlanFollow compares the rows with the cached facts, without I/O, and gives Followed.
	PlanFollow struct{ Task Task }
	// Follow writes what the facts call for, and gives Followed.
	Follow struct{ Task Task }
	// EnsureProbePorts asks Neutron for the missing ones.
	EnsureProbePorts struct{ Task Task }

	// Read gives a Reading. If Again is set, it keeps the rows of the last one.
	Read struct {
		Task  Task
		Again bool
		// Sync is the ID of the sync that it is for, if any.
		Sync     uint64
		Requests []uint64
		Assume   Assumption
	}
	// Barrier returns once any open transaction of Octavia's API on this load balancer has ended.
	Barrier struct {
		Task     Task
		Statuses messages.Statuses
	}
	// Plan works from the last Reading, and gives Planned. A dry run does not even make probe ports.
	Plan struct {
		Task   Task
		Goal   Goal
		DryRun bool
		// Keep leaves in the rows whatever they would lose unasked.
		Keep bool
		// Claimed means that the rows already count this daemon's takeover of what is pending.
		Claimed bool
	}
	// Repair carries out the last plan, guarded on the rows of the Reading, and gives Repaired.
	Repair struct{ Task Task }
	// Withhold says that a write is left out, because another daemon keeps undoing it.
	Withhold struct{ Until time.Time }
	// Cancel says that the result of a task is no longer wanted.
	Cancel struct{ Task Task }

	// Deliver has the reporter send statuses to Octavia.
	Deliver struct {
		Statuses messages.Statuses
		// Refresh asks for the operating statuses that the rows hold at the moment of sending.
		Refresh bool
		// Barrier means that they only wait for the API's transaction, and need not be sent if that has ended.
		Barrier bool
	}
	// Renew counts a takeover in the rows, which makes other daemons leave the operation to this one for
	// longer. It fails with Obsolete unless the rows still have this generation and this count.
	Renew struct {
		Task Task
		Rows Rows
	}
	// Forget takes a request out of the journal.
	Forget struct {
		Sequence uint64
		Ending   Ending
	}
	// AnswerSync ends a sync. With Busy or Failed unset, the last plan or repair is its result.
	AnswerSync struct {
		ID           uint64
		Busy, Failed bool
	}
	Acquire  struct{ Slot Slot }
	Release  struct{ Slot Slot }
	SetTimer struct{ At time.Time }
)

func (Confirm) isEffect()          {}
func (Withhold) isEffect()         {}
func (Apply) isEffect()            {}
func (PlanFollow) isEffect()       {}
func (Follow) isEffect()           {}
func (EnsureProbePorts) isEffect() {}
func (Read) isEffect()             {}
func (Barrier) isEffect()          {}
func (Plan) isEffect()             {}
func (Repair) isEffect()           {}
func (Cancel) isEffect()           {}
func (Deliver) isEffect()          {}
func (Renew) isEffect()            {}
func (Forget) isEffect()           {}
func (AnswerSync) isEffect()       {}
func (Acquire) isEffect()          {}
func (Release) isEffect()          {}
func (SetTimer) isEffect()         {}
