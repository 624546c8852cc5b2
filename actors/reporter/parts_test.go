package reporter

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

var (
	self      = messages.Object{Kind: messages.KindLoadBalancer, ID: "lb"}
	member    = messages.Object{Kind: messages.KindMember, ID: "m"}
	p1, p2    = messages.Object{Kind: messages.KindPolicy, ID: "p1"}, messages.Object{Kind: messages.KindPolicy, ID: "p2"}
	r1, r2    = messages.Object{Kind: messages.KindRule, ID: "r1"}, messages.Object{Kind: messages.KindRule, ID: "r2"}
	listeners = []messages.Listener{{Policies: []messages.Policy{
		{ID: "p2", Rules: []messages.Rule{{ID: "r2"}}}, {ID: "p1", Rules: []messages.Rule{{ID: "r1"}}},
	}}}

	active  = messages.Status{Provisioning: messages.Active, Operating: messages.Online}
	deleted = messages.Status{Provisioning: messages.Deleted}
	online  = messages.Status{Operating: messages.Online}
)

func TestPolicyFollowsItsRulesAndTheLoadBalancerIsReleasedLast(t *testing.T) {
	all := messages.Statuses{self: active, member: active, p1: active, p2: active, r1: active, r2: active}

	part, rest := cut(all, listeners, 3)
	assert.Equal(t, messages.Statuses{self: online, r2: active, p2: active, r1: active}, part)

	part, rest = cut(rest, listeners, 3)
	assert.Equal(t, messages.Statuses{self: active, member: active, p1: active}, part)
	assert.Empty(t, rest)
}

func TestDeletedRulesGoBeforeAnyPolicy(t *testing.T) {
	part, _ := cut(messages.Statuses{self: deleted, p1: deleted, p2: deleted, r1: deleted, r2: deleted}, nil, 2)

	assert.Equal(t, messages.Statuses{r1: deleted, r2: deleted}, part)
}

func TestReleaseDoesNotWaitForTheHealthOfPolicies(t *testing.T) {
	part, rest := cut(messages.Statuses{self: active, member: online, p1: active, p2: online, r2: online}, listeners, 1)

	assert.Equal(t, messages.Statuses{self: active, member: online, p1: active}, part)
	assert.Equal(t, messages.Statuses{p2: online, r2: online}, rest)
}
