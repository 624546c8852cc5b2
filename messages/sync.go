package messages

// SyncOptions is the body of POST /v1/sync.
type SyncOptions struct {
	// Filters are passed to Octavia's listing.
	Filters       map[string]string `json:"filters,omitempty"`
	IDs           []string          `json:"ids,omitempty"`
	DryRun        bool              `json:"dry_run"`
	RemoveOrphans bool              `json:"remove_orphans"`
}

// SyncOutcome says what a sync did with one load balancer, or in a dry run what it would do.
type SyncOutcome string

const (
	SyncUnchanged SyncOutcome = "unchanged"
	SyncChanged   SyncOutcome = "changed"
	SyncBusy      SyncOutcome = "busy"
	SyncFailed    SyncOutcome = "failed"
	SyncOrphan    SyncOutcome = "orphan"
	SyncRemoved   SyncOutcome = "removed"
)

// SyncOutcomes lists them all, in the order of a summary.
var SyncOutcomes = []SyncOutcome{SyncUnchanged, SyncChanged, SyncBusy, SyncFailed, SyncOrphan, SyncRemoved}

// SyncResult is one line of the answer.
type SyncResult struct {
	ID      string      `json:"id"`
	Outcome SyncOutcome `json:"outcome"`
	Diff    []string    `json:"diff,omitempty"`
	Error   string      `json:"error,omitzero"`
	Done    int         `json:"done"`
	Total   int         `json:"total"`
}
