package explain

import (
	"fmt"
	"math"
	"slices"

	"ovnlb/messages"
)

// Activity is what a load balancer's proxies have recently sent to its members.
type Activity struct {
	// Members is by id, and leaves out the idle ones.
	Members map[string]messages.Activity
	// Answered counts the proxies that it sums, and Missing has the hosts of the others.
	Answered int
	Missing  []string
}

// Recent is one member's part of that.
type Recent struct {
	messages.Activity
	// Seconds is how far back it reaches.
	Seconds int `json:"seconds"`
	// HTTP is false if the requests are connections, and the response time is that of connecting.
	HTTP bool `json:"http"`
	// StandsOut says in what ways the member does badly.
	StandsOut []string `json:"stands_out,omitempty"`
	// Missing has the hosts of the proxies whose figures it lacks. Unknown means that it lacks those of all.
	Missing []string `json:"missing,omitempty"`
	Unknown bool     `json:"unknown,omitzero"`
}

const (
	// A member is judged, and others are compared with it, only from so many requests or errors.
	enough = 5
	// A member stands out if it fails manyErrors of its requests, or someErrors and errorFactor times the others' share.
	manyErrors, someErrors, errorFactor = 0.1, 0.02, 5
	// It is slow if it takes slowFactor times as long as the others, and slowMargin milliseconds longer.
	slowFactor, slowMargin = 3, 100
)

// Judge returns, by id, the figures of each member that HAProxy serves, and compares the members of each pool.
func Judge(lb messages.LoadBalancer, activity Activity) map[string]*Recent {
	judged := map[string]*Recent{}
	for _, pool := range lb.Pools {
		if !pool.Proxied() || pool.Forwarded() {
			continue
		}
		var shares, times []float64
		for _, member := range pool.Members {
			if own := activity.Members[member.ID]; own.Requests >= enough {
				shares = append(shares, errorShare(own))
				if errorShare(own) < manyErrors { // Errors come quickly, and would make a healthy member look slow.
					times = append(times, own.Milliseconds)
				}
			}
		}
		slices.Sort(shares)
		slices.Sort(times)
		http := speaksHTTP(lb, pool)
		for _, member := range pool.Members {
			recent := &Recent{
				Activity: activity.Members[member.ID], Seconds: int(messages.ActivityWindow.Seconds()), HTTP: http,
				Missing: activity.Missing, Unknown: activity.Answered == 0,
			}
			recent.compare(shares, times)
			recent.Milliseconds, judged[member.ID] = math.Round(recent.Milliseconds), recent
		}
	}
	return judged
}

func speaksHTTP(lb messages.LoadBalancer, pool messages.Pool) bool {
	return pool.Settings.Application == messages.HTTP || slices.ContainsFunc(lb.Listeners, func(l messages.Listener) bool {
		return l.Uses(pool.ID) && (l.Settings.Application == messages.HTTP || l.Settings.Application == messages.TerminatedHTTPS)
	})
}

func errorShare(a messages.Activity) float64 { return float64(a.Errors) / float64(max(a.Requests, 1)) }

func (r *Recent) compare(shares, times []float64) {
	unit, verb := "connections", "connect"
	if r.HTTP {
		unit, verb = "requests", "answer"
	}
	share := errorShare(r.Activity)
	others, compared := typical(shares, share)
	if r.Errors >= enough && (share >= manyErrors || compared && share >= max(someErrors, errorFactor*others)) {
		text := fmt.Sprintf("%.0f%% of its %s fail", 100*share, unit)
		if compared && others >= manyErrors {
			text += fmt.Sprintf(", but so do %.0f%% of the other members', so look at what they have in common", 100*others)
		} else if compared {
			text += fmt.Sprintf(", against %.0f%% for the other members", 100*others)
		}
		r.StandsOut = append(r.StandsOut, text)
	}
	others, compared = typical(times, r.Milliseconds)
	if compared && r.Requests >= enough && r.Milliseconds >= max(slowFactor*others, others+slowMargin) {
		r.StandsOut = append(r.StandsOut,
			fmt.Sprintf("it is slow: it takes %.0f ms to %s, against %.0f ms for the other members", r.Milliseconds, verb, others))
	}
}

// typical returns the lower median of sorted values, without the member's own.
func typical(sorted []float64, own float64) (value float64, ok bool) {
	position, among := slices.BinarySearch(sorted, own)
	count := len(sorted)
	if among {
		count--
	}
	if count == 0 {
		return 0, false
	}
	middle := (count - 1) / 2
	if among && middle >= position {
		middle++
	}
	return sorted[middle], true
}
