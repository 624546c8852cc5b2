package life

import (
	"time"

	"ovnlb/host/cgroup"
	"ovnlb/host/forward"
	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
	"ovnlb/host/probe"
	"ovnlb/messages"
)

// Event is something that has happened to the proxy.
//
//sumtype:decl
type Event interface{ isEvent() }

type (
	// Ordered replaces the order before it. It also comes when the proxy's interfaces in Open vSwitch have changed.
	Ordered struct {
		// Proxy is nil while no daemon says what the proxy should be. It then goes on as it was.
		Proxy  *messages.Proxy
		Remove bool
	}
	// Receipted says how much of a listener's traffic Octavia has.
	Receipted struct{ Receipt messages.Receipt }
	// Tick answers SetTimer.
	Tick struct{}
	// Granted answers AcquireSlot.
	Granted struct{}
	// Exited says that HAProxy's master has ended, and what it has printed last.
	Exited struct{ Output string }
	// Finished ends an exclusive effect. It has a Result, even with an error, if that effect names one.
	Finished struct {
		Result any
		Err    error
	}
	// Wired answers Wire.
	Wired struct {
		// Namespace is its inode if it has just been opened, and Created says whether it had to be made.
		Namespace uint64
		Created   bool
		// Bound and Unbound have the ids of ports. Of any other port nothing new is known.
		Bound, Unbound []string
		// MadeDevice means that a device was missing, and KeptPort that a port stays only for the earlier workers.
		MadeDevice, KeptPort bool
		Err                  error
	}
	// Planned answers MakePlan.
	Planned struct {
		Plan haproxy.Plan
		Err  error
	}
	// TrafficSaved answers SaveTraffic.
	TrafficSaved struct{ Err error }
	// Measured answers Measure.
	Measured struct{ Usage cgroup.Usage }
	// Forwarded answers Forward.
	Forwarded struct {
		Reading forward.Reading
		Err     error
	}
	// Held answers Hold.
	Held struct {
		Holds bool
		Err   error
	}
	// MemberProbed answers ProbeMember.
	MemberProbed struct {
		Probe    int
		MemberID string
		Outcome  probe.Outcome
	}
	// ReachabilityProbed answers ProbeReachability, with one reply for each of its targets.
	ReachabilityProbed struct {
		Probe   int
		Replies []Reply
	}
	// LatencyMeasured answers MeasureLatency.
	LatencyMeasured struct{ Reply Reply }
)

// Reply is the outcome of probing a gateway or a peer. Took is zero unless the probe has passed.
type Reply struct {
	Target Target
	State  messages.ProbeState
	Took   time.Duration
}

// The results of exclusive effects.
type (
	// Opened is what an earlier run has left. A file that is lost or damaged gives an empty value.
	Opened struct {
		Exists  bool
		Record  Record
		Ledger  Ledger
		Members map[string]messages.ProbeResult
		// Running means that there is an HAProxy to pick up.
		Running bool
	}
	// FilesSynced lists the needed secrets that the directory lacks, and says whether it has gained any.
	FilesSynced struct {
		Missing []messages.SecretID
		Gained  bool
	}
	// Answer has those of its fields that were asked for. After an error it says how the asked process is.
	Answer struct {
		Workers master.Processes
		Info    master.Info
		Stats   master.Stats
		// Memory is the bytes that all of HAProxy's processes have. It is measured only while there are earlier workers.
		Memory int
		// Overdue means that the wait ran out, as opposed to a connection that failed at once.
		Overdue  bool
		Activity jail.Activity
	}
	// Signalled describes HAProxy just before it was told to reload or to stop.
	Signalled struct {
		Workers master.Processes
		// Detained means that the current worker cannot exit before ReleaseWorker.
		Detained bool
		// Postponed means that no signal was sent, because a reload would have lost the clients' persistence.
		Postponed bool
	}
	// LoadPolled says how far a start or a reload has got.
	LoadPolled struct {
		Workers master.Processes
		// Digest is that of the new worker's configuration, once it answers and the previous one has stopped listening.
		Digest     string
		Output     string
		Activities map[int]jail.Activity
	}
)

func (Ordered) isEvent()            {}
func (Receipted) isEvent()          {}
func (Tick) isEvent()               {}
func (Granted) isEvent()            {}
func (Exited) isEvent()             {}
func (Finished) isEvent()           {}
func (Wired) isEvent()              {}
func (Planned) isEvent()            {}
func (TrafficSaved) isEvent()       {}
func (Measured) isEvent()           {}
func (MemberProbed) isEvent()       {}
func (Forwarded) isEvent()          {}
func (Held) isEvent()               {}
func (ReachabilityProbed) isEvent() {}
func (LatencyMeasured) isEvent()    {}
