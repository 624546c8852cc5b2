package life

import (
	"net/netip"
	"time"

	"ovnlb/host/forward"
	"ovnlb/host/haproxy"
	"ovnlb/host/keepalived"
	"ovnlb/messages"
)

// Effect is something for the proxy's actor to do.
//
//sumtype:decl
type Effect interface{ isEffect() }

// Exclusive effects use HAProxy or the files that it reads. One runs at a time, and each ends with a Finished event.
type (
	// Open reads the proxy's directory and finds its HAProxy. Its result is Opened.
	Open struct{ Create bool }
	// SyncFiles makes the directory hold these secrets and this record. Its result is FilesSynced.
	SyncFiles struct {
		Record  Record
		Secrets messages.Secrets
		Needed  []messages.SecretID
		// Keep, unless it is nil, has the names of the only secrets and lists of certificates that may stay.
		Keep map[string]bool
	}
	// VerifyFiles fails if a file of this configuration is lost or damaged.
	VerifyFiles struct{ Files Files }
	// ListWorkers asks the master. Its result is an Answer.
	ListWorkers struct{}
	// ReadWorker asks a worker to describe itself, if Info is set, and then for its counters. Its result is an Answer.
	ReadWorker struct {
		Worker        int
		Info, Servers bool
	}
	// PollWorker asks the current worker for its counters, without the master. Its result is an Answer.
	PollWorker struct {
		Worker  int
		Servers bool
	}
	// SetHealth marks servers as up or down.
	SetHealth struct {
		Worker  int
		Servers []ServerHealth
	}
	// Tune gives the current worker commands that change no plan.
	Tune struct {
		Worker   int
		Commands []haproxy.Command
	}
	// Update saves the record and installs a configuration, and then gives the current worker the commands that lead to it.
	Update struct {
		Worker   int
		Record   Record
		Files    Files
		Commands []haproxy.Command
	}
	// Start installs a configuration and runs HAProxy. It does not wait for a worker.
	Start struct {
		Files Files
		Size  messages.Size
	}
	// Reload installs a configuration and signals the master. Its result is Signalled.
	Reload struct {
		Files Files
		// Detain asks to keep the current worker from exiting before its last counts are in.
		Detain bool
		// KeepPersistence asks to postpone a reload that would forget clients.
		KeepPersistence bool
		// NewAddresses must be free. While HAProxy tries in vain to bind one, it refuses the clients of all listeners.
		NewAddresses []netip.AddrPort
	}
	// PollLoad looks for a worker other than Previous. Its result is LoadPolled.
	PollLoad struct {
		Previous   int
		Activities bool
	}
	// Drain detains the current worker, and tells HAProxy to finish its connections. Its result is Signalled.
	Drain struct{ Worker int }
	// Kill ends HAProxy at once, and releases every worker that is detained.
	Kill struct{}
	// Shutdown ends all of the proxy's processes and deletes its keys, whether or not the proxy is open.
	Shutdown struct{}
	// Remove takes away the ports, the namespace and the directory.
	Remove struct{}
)

// These effects run beside all others, and each has an event of its own.
type (
	// Wire makes the namespace, ports and routes match a specification.
	Wire struct {
		Proxy *messages.Proxy
		// KeepOldPorts means that a worker may still use a port which the specification no longer has.
		KeepOldPorts bool
	}
	// MakePlan finds out how much of a specification HAProxy takes.
	MakePlan struct {
		Wanted         *messages.Proxy
		Previous       haproxy.Plan
		ExpectsSecrets bool
		// Running is the Checked of a configuration that HAProxy has taken.
		Running string
	}
	// SaveTraffic saves the ledger before it sends the reports, so that no later run can report less.
	// It must be carried out before the next Step, which may change the ledger.
	SaveTraffic struct {
		Ledger  Ledger
		Reports []messages.Traffic
	}
	// Forward reads what the kernel has counted under these rules. It may first apply them, and end the flows that they strand.
	Forward struct {
		Rules              forward.Rules
		Apply, EndStranded bool
	}
	// Hold makes keepalived run for a proxy with some rank, or without a proxy ends it.
	Hold struct {
		Proxy *messages.Proxy
		Rank  keepalived.Rank
	}
	// ProbeMember is for one that HAProxy does not check.
	ProbeMember struct {
		Probe    int
		MemberID string
		Target   Target
		Timeout  time.Duration
	}
	// ProbeReachability probes the front gateways and the peers, all at once.
	ProbeReachability struct {
		Probe   int
		Targets []Target
		Timeout time.Duration
	}
	// MeasureLatency probes twice and keeps the quicker reply, since one that ends an outage is late too.
	MeasureLatency struct {
		Target  Target
		Timeout time.Duration
	}
	// Measure reads what the proxy's cgroup has used.
	Measure struct{}
	// AcquireSlot joins the line of the host's proxies that want to start or reload, which takes a processor each.
	AcquireSlot struct{}
	// SetTimer replaces the timer.
	SetTimer struct{ At time.Time }
)

// These effects have no answer.
type (
	// CancelPlan makes a MakePlan end soon.
	CancelPlan  struct{}
	ReleaseSlot struct{}
	// Announce tells the subnets of the bound ports about their addresses.
	Announce struct{}
	// OpenSockets makes the agent serve what this proxy's HAProxy asks of it.
	OpenSockets struct{ Proxy *messages.Proxy }
	// ReleaseWorker lets a worker exit, and KillWorker ends one.
	ReleaseWorker struct{ Worker int }
	KillWorker    struct{ Worker int }
	SaveMembers   struct {
		Members map[string]messages.ProbeResult
	}
	ReportProxy  struct{ State messages.ProxyState }
	ReportMember struct{ Result messages.ProbeResult }
	// Forget says that the proxy is gone, and that its actor has no order any more.
	Forget struct{}
	// Enter names the actor's state for operators.
	Enter    struct{ State string }
	Log      struct{ Text string }
	LogError struct{ Err error }
	Count    struct{ Metric Metric }
)

// Metric is something that the agent counts over all its proxies.
type Metric string

const (
	Reloaded     Metric = "reloaded"
	ReloadFailed Metric = "reload failed"
	Updated      Metric = "updated"
	WorkerEnded  Metric = "worker ended"
	Died         Metric = "died"
	Froze        Metric = "froze"
	Rejected     Metric = "rejected"
)

// Files is all that HAProxy reads for one plan.
type Files struct {
	Config  haproxy.Config
	Secrets []messages.SecretID
	// MembersUp has the members whose health is known.
	MembersUp map[string]bool
}

type ServerHealth struct {
	Backend, MemberID string
	Up                bool
}

// Target is where and how something is probed.
type Target struct {
	Check   messages.Check
	Address netip.AddrPort
}

func (Open) isEffect()              {}
func (SyncFiles) isEffect()         {}
func (VerifyFiles) isEffect()       {}
func (ListWorkers) isEffect()       {}
func (ReadWorker) isEffect()        {}
func (PollWorker) isEffect()        {}
func (SetHealth) isEffect()         {}
func (Tune) isEffect()              {}
func (Update) isEffect()            {}
func (Start) isEffect()             {}
func (Reload) isEffect()            {}
func (PollLoad) isEffect()          {}
func (Drain) isEffect()             {}
func (Kill) isEffect()              {}
func (Shutdown) isEffect()          {}
func (Remove) isEffect()            {}
func (Wire) isEffect()              {}
func (MakePlan) isEffect()          {}
func (SaveTraffic) isEffect()       {}
func (Measure) isEffect()           {}
func (ProbeMember) isEffect()       {}
func (Forward) isEffect()           {}
func (Hold) isEffect()              {}
func (OpenSockets) isEffect()       {}
func (ProbeReachability) isEffect() {}
func (MeasureLatency) isEffect()    {}
func (AcquireSlot) isEffect()       {}
func (SetTimer) isEffect()          {}
func (CancelPlan) isEffect()        {}
func (ReleaseSlot) isEffect()       {}
func (Announce) isEffect()          {}
func (ReleaseWorker) isEffect()     {}
func (KillWorker) isEffect()        {}
func (SaveMembers) isEffect()       {}
func (ReportProxy) isEffect()       {}
func (ReportMember) isEffect()      {}
func (Forget) isEffect()            {}
func (Enter) isEffect()             {}
func (Log) isEffect()               {}
func (LogError) isEffect()          {}
func (Count) isEffect()             {}
