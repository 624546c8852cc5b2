package intent_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
)

func TestPoliciesMoveAsOctaviaMovesThem(t *testing.T) {
	wanted := OverHTTP().Stored().Intent
	do := func(verb messages.Verb, id string, position int) (order string) {
		h := Header(verb, messages.KindPolicy, id, "")
		h.Changes = []messages.Field{messages.FieldPosition}
		operation := messages.PolicyOperation{Header: h, ListenerID: "l", Policy: messages.Policy{ID: id}, Position: position}
		wanted = intent.Apply(intent.Apply(wanted, operation), operation)
		for _, policy := range wanted.Listeners[0].Policies {
			order += policy.ID
		}
		return order
	}
	assert.Equal(t, "a", do(messages.Create, "a", 2147483647))
	assert.Equal(t, "ba", do(messages.Create, "b", 1))
	assert.Equal(t, "bca", do(messages.Create, "c", 2))
	assert.Equal(t, "cab", do(messages.Update, "b", 9))
	assert.Equal(t, "acb", do(messages.Update, "c", 2))
	assert.Equal(t, "cb", do(messages.Delete, "a", 1))
}

func TestOctaviasCopyTakesNoRuleAwayUnasked(t *testing.T) {
	stored := OverHTTP().Stored().Intent
	copied := stored
	copied.Listeners = slices.Clone(stored.Listeners)
	stored.Listeners[0].Policies = []messages.Policy{{ID: "deny", Rules: []messages.Rule{{ID: "r"}}}}
	copied.Listeners[0].Policies = []messages.Policy{{ID: "deny"}}

	kept, lost := intent.Keep(stored, copied, func(messages.Object) intent.Doubt { return "" })

	assert.True(t, lost)
	assert.Equal(t, stored.Listeners, kept.Listeners)
}
