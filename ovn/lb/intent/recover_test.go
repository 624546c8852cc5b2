package intent_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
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
	wanted, outcome := intent.Recover(intent.Intent{}, Octavias(), locking(thePool, messages.PendingDelete), false)
	assert.Empty(t, wanted.Pools)
	assert.Empty(t, wanted.Listeners[0].PoolID)
	assert.Equal(t, intent.Outcome{
		theLB: messages.Active, theListener: messages.Active,
		thePool: messages.Deleted, theMonitor: messages.Deleted, m1: messages.Deleted, m2: messages.Deleted,
	}, outcome)
}

func TestFailedObjectsStayOutUntilRetried(t *testing.T) {
	statuses := messages.Statuses{m1: {Provisioning: messages.Failed}, m2: {Provisioning: messages.Failed}}
	stored := intent.Intent{LoadBalancer: Web(Member("m1", "a", 11))}
	wanted, outcome := intent.Recover(stored, Octavias(), statuses, false)
	assert.Equal(t, stored.Pools[0].Members, wanted.Pools[0].Members)
	assert.Empty(t, outcome)

	wanted, outcome = intent.Recover(stored, Octavias(), statuses, true)
	assert.Len(t, wanted.Pools[0].Members, 2)
	assert.Equal(t, intent.Outcome{m1: messages.Active, m2: messages.Active}, outcome)
}

func TestAFailureReleasesEveryParent(t *testing.T) {
	expected := intent.Outcome{theLB: messages.Active, theListener: messages.Active, thePool: messages.Active, m1: messages.Failed}
	assert.Equal(t, expected, intent.Failure(intent.Intent{LoadBalancer: Octavias()}, MemberRequest(messages.Update, "p", Member("m1", "a", 11))))
	assert.Equal(t, expected, intent.Abandon(locking(m1, messages.PendingUpdate)))
	assert.Equal(t, expected, intent.Abandon(locking(m1, messages.PendingDelete)))
}

func TestARequestClaimsOnlyWhatItLocked(t *testing.T) {
	update := MemberRequest(messages.Update, "p", Member("m1", "a", 11))
	claim := func(r messages.Operation, statuses messages.Statuses) messages.Match {
		return intent.MatchOf(r, Octavias(), intent.Pending(statuses))
	}
	assert.Equal(t, messages.ExactMatch, claim(update, locking(m1, messages.PendingUpdate)))
	assert.Equal(t, messages.LikelyMatch, claim(update, locking(m1, messages.Active)))
	assert.Equal(t, messages.NoMatch, claim(update, locking(m1, messages.PendingDelete)))
	assert.Equal(t, messages.NoMatch, claim(update, locking(m2, messages.PendingUpdate)))
	assert.Equal(t, messages.ExactMatch, claim(Batch(Member("m1", "a", 11)), locking(m2, messages.PendingDelete)))

	overlapped := locking(m1, messages.PendingCreate)
	overlapped[m2] = messages.Status{Provisioning: messages.PendingUpdate}
	assert.Equal(t, messages.ExactMatch, claim(MemberRequest(messages.Create, "p", Member("m1", "a", 11)), overlapped))
}
