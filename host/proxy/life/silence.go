package life

import (
	"cmp"
	"time"

	"ovnlb/host/haproxy/master"
	"ovnlb/host/jail"
)

const (
	// An HAProxy is frozen once it has missed this many polls in a row, and has done no work for frozenLimit.
	frozenPolls = 2
	frozenLimit = 5 * time.Second
	// blockedLimit takes the place of frozenLimit while it waits in the kernel, as for a slow disk.
	blockedLimit = time.Minute
	// A process that runs for less than one part in idleShare of the time is only serving its timers.
	idleShare = 100

	// An HAProxy that reads a configuration may rest for loadPatience, and may take loadLimit in all.
	loadPatience = 30 * time.Second
	loadLimit    = 10 * time.Minute
)

// silence follows a process for as long as it does not answer. Killing one that is only slow would cut
// its connections, and give a host that is short of processor time a start to carry out as well.
type silence struct {
	// process is its number in the jail.
	process, polls int
	// idleSince is when it was last seen to work, or else when it fell silent.
	idleSince time.Time
	// seen is how it was at seenAt.
	seen   jail.Activity
	seenAt time.Time
}

// add takes in one more question that has had no answer, and how the process is now.
func (s silence) add(asked, now time.Time, activity jail.Activity) silence {
	var ran time.Duration
	if s.polls > 0 {
		ran = max(activity.Ran-s.seen.Ran, 0)
	}
	idleSince := cmp.Or(s.idleSince, asked)
	if activity.Runnable && !activity.Stopped || ran > now.Sub(s.seenAt)/idleShare {
		idleSince = now
	}
	return silence{s.process, s.polls + 1, idleSince, activity, now}
}

func (s silence) idleFor(limit time.Duration) bool {
	if s.seen.Blocked && !s.seen.Stopped {
		limit = max(limit, blockedLimit)
	}
	return s.polls >= frozenPolls && s.seenAt.Sub(s.idleSince) >= limit
}

// frozen leaves a worker in an endless loop to HAProxy's own watchdog, which can tell it from one that is busy.
func (s silence) frozen() bool { return s.idleFor(frozenLimit) }

// LoadWatch follows an HAProxy that reads a configuration, whether to check it or to serve it.
type LoadWatch struct {
	began   time.Time
	silence silence
}

func WatchLoad(began time.Time) LoadWatch { return LoadWatch{began, silence{seenAt: began}} }

// Add takes in how the processes that do the reading are now.
func (w LoadWatch) Add(now time.Time, activities map[int]jail.Activity) LoadWatch {
	return LoadWatch{w.began, w.silence.add(w.began, now, together(activities))}
}

// Stalled reports whether to give up on them.
func (w LoadWatch) Stalled() bool {
	return w.silence.idleFor(loadPatience) || w.silence.seenAt.Sub(w.began) >= loadLimit
}

// together describes processes that share one piece of work, which goes on while any of them works.
func together(activities map[int]jail.Activity) (all jail.Activity) {
	for _, activity := range activities {
		all.Ran += activity.Ran
		all.Runnable = all.Runnable || activity.Runnable && !activity.Stopped
		all.Blocked = all.Blocked || activity.Blocked && !activity.Stopped
	}
	return all
}

// AnswerIsComing reports whether a question to a process is still being worked on. The master passes
// on each question to a worker, and its answer.
func AnswerIsComing(activities map[int]jail.Activity, asked int) bool {
	relay, addressee := activities[master.Number], activities[asked]
	return !relay.Stopped && !addressee.Stopped &&
		(relay.Runnable || relay.Blocked || addressee.Runnable || addressee.Blocked)
}
