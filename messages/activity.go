package messages

import "time"

// ActivityWindow is how far back a proxy's account of its members reaches.
const ActivityWindow = 2 * time.Minute

// ProxyActivity answers an order's Ask.
type ProxyActivity struct {
	ProxyID string `json:"proxy"`
	// Unknown means that HAProxy has not answered, so that no member being listed does not mean that none had requests.
	Unknown bool `json:"unknown,omitzero"`
	// Members is by id, and leaves out the idle ones.
	Members map[string]Activity `json:"members,omitempty"`
}

// Activity is what a member has been sent within the ActivityWindow.
type Activity struct {
	// Requests counts connections, for a member that the proxy does not speak HTTP to.
	Requests uint64 `json:"requests"`
	// Errors counts the answers with a 5xx status, those that were broken off or timed out, and the failures to connect.
	Errors uint64 `json:"errors"`
	// Queued and Active count the requests that are now waiting for the member, and that it is now serving.
	Queued uint64 `json:"queued"`
	Active uint64 `json:"active"`
	// Milliseconds is the mean time until the headers of the answer, or without HTTP until the connection was made.
	Milliseconds float64 `json:"response_ms"`
}

// Plus sums two accounts of one member.
func (a Activity) Plus(b Activity) Activity {
	sum := Activity{Requests: a.Requests + b.Requests, Errors: a.Errors + b.Errors, Queued: a.Queued + b.Queued, Active: a.Active + b.Active}
	if sum.Requests > 0 {
		sum.Milliseconds = (a.Milliseconds*float64(a.Requests) + b.Milliseconds*float64(b.Requests)) / float64(sum.Requests)
	}
	return sum
}
