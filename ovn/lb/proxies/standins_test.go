package proxies

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

func TestWhichStandInIsRemembered(t *testing.T) {
	form := func(value string) *messages.Policy {
		return &messages.Policy{ID: "p", Rules: []messages.Rule{{ID: "r", Value: value}}}
	}
	serving := func(standIn *messages.Policy) *messages.ProxyState {
		return &messages.ProxyState{Rejected: []messages.Rejection{{Object: messages.Object{ID: "r"}, StandIn: standIn}}}
	}
	known, other, empty := form("known"), form("other"), &messages.Policy{ID: "p"}
	type states = []*messages.ProxyState
	for name, c := range map[string]struct {
		states
		expected *messages.Policy
	}{
		"silence":                    {nil, known},
		"a proxy knows no form":      {states{serving(nil)}, known},
		"a sound part has changed":   {states{serving(other)}, other},
		"the proxies disagree":       {states{serving(other), serving(known)}, known},
		"one has missed the policy":  {states{serving(empty), serving(other)}, other},
		"only one refuses it":        {states{{}, serving(known)}, known},
		"it is another policy's":     {states{serving(&messages.Policy{ID: "q"})}, known},
		"the policy has been mended": {states{{}}, nil},
	} {
		assert.Equal(t, c.expected, chooseStandIn(*form("bad"), known, c.states), name)
	}
}
