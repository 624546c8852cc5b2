package driver

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

func withRuleOf(length int) messages.LoadBalancer {
	listener := messages.Listener{ID: "l", Protocol: messages.TCP}
	listener.Settings.Application = messages.HTTP
	listener.Policies = []messages.Policy{{ID: "p", Rules: []messages.Rule{{ID: "r", Value: strings.Repeat("a", length)}}}}
	return messages.LoadBalancer{Provider: messages.ProviderOVNLB, Listeners: []messages.Listener{listener}}
}

func TestOnlyGrowthPastTheLimitIsRefused(t *testing.T) {
	small, large, larger := withRuleOf(maxSpecification-1000), withRuleOf(maxSpecification), withRuleOf(maxSpecification+1)
	disabled := withRuleOf(maxSpecification)
	disabled.Listeners[0].Disabled = true

	assert.NoError(t, admitSize(messages.LoadBalancer{}, small))
	assert.ErrorContains(t, admitSize(small, large), "4 MiB")
	assert.ErrorContains(t, admitSize(small, disabled), "4 MiB")
	assert.ErrorContains(t, admitSize(large, larger), "4 MiB")
	assert.NoError(t, admitSize(larger, large))
	assert.NoError(t, admitSize(large, disabled))
	assert.NoError(t, admitSize(disabled, large))
}
