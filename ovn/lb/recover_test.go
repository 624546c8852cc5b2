package lb

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

var (
	theLB       = messages.Object{Kind: messages.KindLoadBalancer, ID: "lb"}
	theListener = messages.Object{Kind: messages.KindListener, ID: "l"}
	thePool     = messages.Object{Kind: messages.KindPool, ID: "p"}
	theMonitor  = messages.Object{Kind: messages.KindMonitor, ID: "hm"}
	m1          = messages.Object{Kind: messages.KindMember, ID: "m1"}
	m2          = messages.Object{Kind: messages.KindMember, ID: "m2"}
)

// locking is Octavia's state during an operation on an object under the pool, or on the pool.
func locking(object messages.Object, status messages.Provisioning) messages.Statuses {
	statuses := messages.Statuses{}
	for _, parent := range []messages.Object{theLB, theListener, thePool} {
		statuses[parent] = messages.Status{Provisioning: messages.PendingUpdate}
	}
	statuses[object] = messages.Status{Provisioning: status}
	return statuses
}

func TestRecoveringAPoolsDeletionReportsItsChildren(t *testing.T) {
	intent, outcome := Recover(Intent{}, octavias(), locking(thePool, messages.PendingDelete), false)
	assert.Empty(t, intent.Pools)
	assert.Empty(t, intent.Listeners[0].PoolID)
	assert.Equal(t, Outcome{
		theLB: messages.Active, theListener: messages.Active,
		thePool: messages.Deleted, theMonitor: messages.Deleted, m1: messages.Deleted, m2: messages.Deleted,
	}, outcome)
}

func TestFailedObjectsStayOutUntilRetried(t *testing.T) {
	statuses := messages.Statuses{m1: {Provisioning: messages.Failed}, m2: {Provisioning: messages.Failed}}
	stored := Intent{LoadBalancer: web(member("m1", "a", 11))}
	intent, outcome := Recover(stored, octavias(), statuses, false)
	assert.Equal(t, stored.Pools[0].Members, intent.Pools[0].Members)
	assert.Empty(t, outcome)

	intent, outcome = Recover(stored, octavias(), statuses, true)
	assert.Len(t, intent.Pools[0].Members, 2)
	assert.Equal(t, Outcome{m1: messages.Active, m2: messages.Active}, outcome)
}

func TestAFailureReleasesEveryParent(t *testing.T) {
	expected := Outcome{theLB: messages.Active, theListener: messages.Active, thePool: messages.Active, m1: messages.Failed}
	assert.Equal(t, expected, Failure(Intent{LoadBalancer: octavias()}, memberRequest(messages.Update, "p", member("m1", "a", 11))))
	assert.Equal(t, expected, Abandon(locking(m1, messages.PendingUpdate)))
	assert.Equal(t, expected, Abandon(locking(m1, messages.PendingDelete)))
}

func TestARequestClaimsOnlyWhatItLocked(t *testing.T) {
	update := memberRequest(messages.Update, "p", member("m1", "a", 11))
	claim := func(r messages.Operation, statuses messages.Statuses) messages.Match {
		return MatchOf(r, octavias(), Pending(statuses))
	}
	assert.Equal(t, messages.ExactMatch, claim(update, locking(m1, messages.PendingUpdate)))
	assert.Equal(t, messages.LikelyMatch, claim(update, locking(m1, messages.Active)))
	assert.Equal(t, messages.NoMatch, claim(update, locking(m1, messages.PendingDelete)))
	assert.Equal(t, messages.NoMatch, claim(update, locking(m2, messages.PendingUpdate)))
	assert.Equal(t, messages.ExactMatch, claim(batch(member("m1", "a", 11)), locking(m2, messages.PendingDelete)))

	overlapped := locking(m1, messages.PendingCreate)
	overlapped[m2] = messages.Status{Provisioning: messages.PendingUpdate}
	assert.Equal(t, messages.ExactMatch, claim(memberRequest(messages.Create, "p", member("m1", "a", 11)), overlapped))
}
