package proxies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/proxies"
)

const (
	reaches  = messages.ProbePassing
	misses   = messages.ProbeUnanswered
	refused  = messages.ProbeFailing
	checking = messages.ProbePending
)

func monitoredOverHTTP() *Rig {
	return Proxying(Monitored(Member("m1", "a", 11), Member("m2", "b", 11)))
}

// proxiesSay gives each proxy's result for a member, in the order in which they were placed.
func proxiesSay(r *Rig, memberID string, states ...messages.ProbeState) {
	if r.Agents == nil {
		r.Agents = map[string][]messages.AgentResult{}
	}
	r.Agents[memberID] = nil
	for i, state := range states {
		r.Agents[memberID] = append(r.Agents[memberID],
			messages.AgentResult{ProberID: r.Deployed.Proxies[i].ID(), State: state})
	}
	r.Wake()
}

func TestAProxyThatReachesNoMemberLeavesTheClientsToOneThatDoes(t *testing.T) {
	type results = []messages.ProbeState
	r := monitoredOverHTTP()
	for _, step := range []struct {
		why           string
		first, second results
		want          string
	}{
		{"it is still checking", results{reaches, checking}, results{reaches, checking}, viaBoth},
		{"one member is enough", results{reaches, misses}, results{reaches, reaches}, viaBoth},
		{"it reaches none", results{reaches, misses}, results{reaches, refused}, viaX},
		{"a daemon has restarted", results{checking, checking}, results{checking, checking}, viaX},
		{"its own agent was heard first", results{checking, misses}, results{checking, misses}, viaX},
		{"the members are to blame", results{misses, misses}, results{refused, refused}, viaBoth},
		{"the other has it worse", results{misses, reaches}, results{refused, refused}, viaY},
		{"all is well again", results{reaches, reaches}, results{reaches, reaches}, viaBoth},
	} {
		proxiesSay(r, "m1", step.first...)
		proxiesSay(r, "m2", step.second...)
		assert.Equal(t, step.want, proxyBackends(r), step.why)
		assert.True(t, r.Wake().Empty(), step.why)
	}
}

func TestAnIsolatedProxyStaysOutThroughSilenceAndServesWhenItIsTheLast(t *testing.T) {
	r := monitoredOverHTTP()
	x, y := &r.Deployed.Proxies[0], &r.Deployed.Proxies[1]
	proxiesSay(r, "m1", reaches, misses)
	require.Equal(t, proxies.Isolated, proxies.ConditionOf(r.Stored().Intent.Registered[1], nil))

	x.State = nil
	proxiesSay(r, "m1", "", misses)
	assert.Equal(t, viaX, proxyBackends(r))
	state := y.State
	y.State = nil
	proxiesSay(r, "m1", "", "")
	assert.Equal(t, viaX, proxyBackends(r))

	y.State, state.Peers = state, map[string]bool{x.ID(): false}
	proxiesSay(r, "m1", "", misses)
	assert.Equal(t, viaY, proxyBackends(r))
}

func TestASuccessorGetsNoClientsUntilItReachesTheMembers(t *testing.T) {
	r := monitoredOverHTTP()
	proxiesSay(r, "m1", reaches, reaches)
	r.Deployed.Proxies[0].Leaving = true
	r.Place("z", 12)

	for _, state := range []messages.ProbeState{"", checking, misses} {
		proxiesSay(r, "m1", reaches, reaches, state)
		assert.Equal(t, viaBoth, proxyBackends(r), state)
	}
	proxiesSay(r, "m1", reaches, reaches, reaches)
	assert.Equal(t, viaY+",10.0.1.12:80", proxyBackends(r))
}

func TestAPoolThatNoProxyReachesHoldsUpNoSuccessor(t *testing.T) {
	r := monitoredOverHTTP()
	proxiesSay(r, "m1", misses, misses)
	r.Deployed.Proxies[0].Leaving = true
	r.Place("z", 12)
	r.Wake()
	assert.True(t, r.Stored().Intent.Registered[0].Retiring)
}
