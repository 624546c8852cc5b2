package lb

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

const (
	reaches  = messages.ProbePassing
	misses   = messages.ProbeUnanswered
	refused  = messages.ProbeFailing
	checking = messages.ProbePending
)

func monitoredOverHTTP() *rig {
	return proxying(monitored(member("m1", "a", 11), member("m2", "b", 11)))
}

// proxiesSay gives each proxy's result for a member, in the order in which they were placed.
func (r *rig) proxiesSay(memberID string, states ...messages.ProbeState) {
	if r.agents == nil {
		r.agents = map[string][]messages.AgentResult{}
	}
	r.agents[memberID] = nil
	for i, state := range states {
		r.agents[memberID] = append(r.agents[memberID],
			messages.AgentResult{ProberID: r.deployment.Proxies[i].ID(), State: state})
	}
	r.wake()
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
		r.proxiesSay("m1", step.first...)
		r.proxiesSay("m2", step.second...)
		assert.Equal(t, step.want, r.proxyBackends(), step.why)
		assert.True(t, r.wake().Empty(), step.why)
	}
}

func TestAnIsolatedProxyStaysOutThroughSilenceAndServesWhenItIsTheLast(t *testing.T) {
	r := monitoredOverHTTP()
	x, y := &r.deployment.Proxies[0], &r.deployment.Proxies[1]
	r.proxiesSay("m1", reaches, misses)
	require.Equal(t, Isolated, r.stored().Intent.Enlisted[1].Condition())

	x.State = nil
	r.proxiesSay("m1", "", misses)
	assert.Equal(t, viaX, r.proxyBackends())
	state := y.State
	y.State = nil
	r.proxiesSay("m1", "", "")
	assert.Equal(t, viaX, r.proxyBackends())

	y.State, state.Peers = state, map[string]bool{x.ID(): false}
	r.proxiesSay("m1", "", misses)
	assert.Equal(t, viaY, r.proxyBackends())
}

func TestASuccessorGetsNoClientsUntilItReachesTheMembers(t *testing.T) {
	r := monitoredOverHTTP()
	r.proxiesSay("m1", reaches, reaches)
	r.deployment.Proxies[0].Drained = true
	r.place("z", 12)

	for _, state := range []messages.ProbeState{"", checking, misses} {
		r.proxiesSay("m1", reaches, reaches, state)
		assert.Equal(t, viaBoth, r.proxyBackends(), state)
	}
	r.proxiesSay("m1", reaches, reaches, reaches)
	assert.Equal(t, viaY+",10.0.1.12:80", r.proxyBackends())
}

func TestAPoolThatNoProxyReachesHoldsUpNoSuccessor(t *testing.T) {
	r := monitoredOverHTTP()
	r.proxiesSay("m1", misses, misses)
	r.deployment.Proxies[0].Drained = true
	r.place("z", 12)
	r.wake()
	assert.True(t, r.stored().Intent.Enlisted[0].Retiring)
}
