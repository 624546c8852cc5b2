package protocol

import (
	"time"

	"ovnlb/messages"
)

// Event is something that has happened.
//
//sumtype:decl
type Event interface{ isEvent() }

// Request is what the protocol needs to know of an accepted operation.
type Request struct {
	Sequence uint64
	Accepted time.Time
	Verb     messages.Verb
	Kind     messages.Kind
	// Removes means that it deletes some object.
	Removes bool
}

type (
	// Accepting announces a request. Accepted or NotAccepted follows.
	Accepting   struct{}
	NotAccepted struct{}
	Accepted    struct{ Request }
	// Resumed brings the requests that an earlier run left, if any, and says that the journal has a flag.
	Resumed struct{ Requests []Request }
	// FactsChanged says that health, topology, a floating IP or the rows themselves may have changed.
	FactsChanged struct{}
	// Compare comes from the sweeper. Unlisted means that a whole listing lacked the load balancer,
	// and Rowless that the listing has it while OVN does not.
	Compare struct{ Unlisted, Rowless bool }
	// Sync is a comparison that an operator waits for. Its ID is not zero.
	Sync struct {
		ID                    uint64
		DryRun, RemoveOrphans bool
	}
	SyncAbandoned struct{ ID uint64 }
	// Granted answers Acquire.
	Granted struct{ Slot Slot }
	// Tick answers SetTimer.
	Tick struct{}
	// Unflagged says that the journal's flag has been removed.
	Unflagged struct{}
	// StatusesStored names objects whose operating status a task may have changed in the rows, without
	// a report of its own. Flagged means that the task has put a flag in the journal.
	StatusesStored struct {
		Objects []messages.Object
		Flagged bool
	}
	// Delivered answers Deliver.
	Delivered struct{ Outcome Outcome }
	// DeliveredPart answers Deliver if Octavia has taken as many statuses as fit one message. Rest holds the others.
	DeliveredPart struct{ Rest messages.Statuses }
	// Finished answers each effect that has a Task.
	Finished struct {
		Task   Task
		Result Result
	}
)

func (Accepting) isEvent()      {}
func (NotAccepted) isEvent()    {}
func (Accepted) isEvent()       {}
func (Resumed) isEvent()        {}
func (FactsChanged) isEvent()   {}
func (Compare) isEvent()        {}
func (Sync) isEvent()           {}
func (SyncAbandoned) isEvent()  {}
func (Granted) isEvent()        {}
func (Tick) isEvent()           {}
func (Unflagged) isEvent()      {}
func (StatusesStored) isEvent() {}
func (Delivered) isEvent()      {}
func (DeliveredPart) isEvent()  {}
func (Finished) isEvent()       {}

// Outcome is what became of one message for Octavia's status socket.
type Outcome string

const (
	Acknowledged Outcome = "acknowledged"
	// NotSent means that it certainly had no effect on the load balancer's own status.
	NotSent Outcome = "not sent"
	Refused Outcome = "refused"
	// Unknown means that Octavia may or may not have taken it.
	Unknown Outcome = "unknown"
)

// Result is how a task ended: with a Failure, or with the type that its effect names.
type Result interface{ isResult() }

// Failure says why a task did not do its work.
type Failure string

const (
	// Outage is any failure that may pass.
	Outage       Failure = "a service does not answer"
	Disconnected Failure = "the Northbound database is not connected"
	Denied       Failure = "a service denies access"
	// Impossible means that trying again cannot help.
	Impossible Failure = "it cannot succeed"
	// RowsChanged means that the guard failed.
	RowsChanged Failure = "someone else changed the rows"
	// Obsolete means that a request may no longer be what Octavia is waiting for.
	Obsolete Failure = "the request is out of date"
	// Inconsistent means that Octavia's API and its get socket did not describe the same moment.
	Inconsistent  Failure = "Octavia's API and its get socket disagree"
	OtherProvider Failure = "the load balancer is another provider's"
	// NoEvidence means that finishing a request would delete something, and only the API could confirm that.
	NoEvidence Failure = "only Octavia's API can confirm a deletion"
	// SwitchMissing means that Neutron has a network that Northbound has lost.
	SwitchMissing Failure = "Northbound has no switch for the VIP's network"
	OnTrial       Failure = "a new monitor is on trial"
	ProxiesBehind Failure = "the proxies have not taken the change yet"
	Panicked      Failure = "it crashed"
)

type (
	// Done is the result of a task that has nothing to tell.
	Done struct{}
	// Applied holds the statuses that a request owes Octavia.
	Applied struct {
		Statuses messages.Statuses
		// Rejected means that the request cannot succeed, and that the statuses say so.
		Rejected bool
		// Stamps identifies the intent that it left in the rows.
		Stamps string
		// Rows describes what it committed, and is zero if it committed nothing.
		Rows Rows
	}
	// Followed says what a look at the changed facts found.
	Followed struct {
		// Write means that the rows differ from what the facts call for.
		Write bool
		// Fingerprint identifies that difference, or with Write unset the one that has just been written.
		Fingerprint uint64
		// Suspect means that the rows may no longer hold what Octavia does, and Lost that they are all gone.
		Suspect, Lost     bool
		ProbePortsMissing bool
		Rows              Rows
		// Remembered is the generation that the journal has, if it was asked.
		Remembered int64
		// Failing identifies the members that the rows have as failed.
		Failing uint64
		Locks   Locks
	}
	// Reading is the rows, and then Octavia's view.
	Reading struct {
		Rows    Rows
		Octavia OctaviaView
	}
	// Planned says whether a comparison has found anything to write or report.
	Planned struct {
		Changes bool
		// Ports means that there are stray VIP ports among an orphan's remains.
		Ports bool
		// Loses means that Octavia lacks something that may have served, and that no user is known to have asked to remove.
		Loses bool
		// Confirms means that Octavia has the objects which the rows mark as unconfirmed.
		Confirms    bool
		Fingerprint uint64
	}
	// Repaired holds the statuses that Octavia has wrong, or is waiting for.
	Repaired struct {
		Statuses messages.Statuses
		// Rows describes what it committed, and is zero if it committed nothing.
		Rows Rows
	}
)

func (Failure) isResult()  {}
func (Done) isResult()     {}
func (Applied) isResult()  {}
func (Followed) isResult() {}
func (Reading) isResult()  {}
func (Planned) isResult()  {}
func (Repaired) isResult() {}

// Locks says which of the two this daemon holds.
type Locks struct{ North, South bool }

// Rows is what the protocol needs to know of the load balancer's rows.
type Rows struct {
	Exist bool
	// Created is when ovnlb made the first, or long ago if it did not.
	Created time.Time
	// Stamps changes with the intent, and Takeovers whenever a daemon takes an operation over.
	Stamps    string
	Takeovers int
	// Generation rises with the intent. It is a time in Unix milliseconds, or zero.
	Generation int64
	// DeletedHere means that the journal says that this daemon has deleted the load balancer.
	DeletedHere bool
	// ConnectedSince is when this daemon last connected to the Northbound database.
	ConnectedSince time.Time
}

// OctaviaView is what Octavia's API and its get socket agree on.
type OctaviaView struct {
	// Gone means that neither has the load balancer.
	Gone bool
	// Assumed means that the API gave no answer, and that the last request stands in for it.
	Assumed bool
	// Pending identifies the pending objects and their statuses. It is empty if there are none.
	Pending string
	// Locked means that the load balancer itself is pending.
	Locked bool
	// ChangedAt is in whole seconds. Every status renews it, even one of health.
	ChangedAt time.Time
	Operating messages.Operating
	// Matches says how well each request that Read named fits what is pending.
	Matches []messages.Match
}
