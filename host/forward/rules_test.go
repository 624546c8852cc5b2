package forward

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

// turnsOf names each member by the last digit of its address.
func turnsOf(pool messages.Pool, health map[string]messages.ProbeState, load ...int) (turns string) {
	known := Knowledge{Health: func(id string) messages.ProbeState { return health[id] }, Load: map[Route]int{}}
	for i := range pool.Members {
		member := &pool.Members[i]
		member.ID, member.Address = fmt.Sprint(i), netip.AddrFrom4([4]byte{10, 0, 0, byte(i)})
		if i < len(load) {
			known.Load[Route{Member: member.Endpoint()}] = load[i]
		}
	}
	listener := messages.Listener{Settings: messages.ListenerSettings{Application: messages.ProxiedUDP}}
	rules := RulesFor(messages.Proxy{Listeners: []messages.Listener{listener}, Pools: []messages.Pool{pool}}, Limits{}, known)
	for _, member := range rules.Listeners[0].Schedule[true] {
		turns += fmt.Sprint(member.Addr().As4()[3])
	}
	return turns
}

func TestTheSchedule(t *testing.T) {
	type members = []messages.Member
	type health = map[string]messages.ProbeState
	monitored := func(all members) messages.Pool { return messages.Pool{Members: all, Monitor: &messages.Monitor{}} }
	passing, failing := messages.ProbePassing, messages.ProbeFailing

	assert.Equal(t, "0010", turnsOf(messages.Pool{Members: members{{Weight: 30}, {Weight: 10}}}, nil))
	assert.Equal(t, "2", turnsOf(messages.Pool{Members: members{{Weight: 0}, {Weight: 1, Disabled: true}, {Weight: 9}}}, nil))
	assert.Equal(t, "01", turnsOf(monitored(members{{Weight: 1}, {Weight: 1}}), nil), "none has passed yet")
	assert.Equal(t, "0", turnsOf(monitored(members{{Weight: 1}, {Weight: 1}}), health{"0": passing}), "the other must pass first")
	assert.Equal(t, "0", turnsOf(monitored(members{{Weight: 1}, {Weight: 1, Backup: true}}), health{"0": passing, "1": passing}))
	assert.Equal(t, "1", turnsOf(monitored(members{{Weight: 1}, {Weight: 1, Backup: true}}), health{"0": failing, "1": passing}))
	assert.Empty(t, turnsOf(monitored(members{{Weight: 1}}), health{"0": failing}))

	least := turnsOf(messages.Pool{Algorithm: messages.LeastConnections, Members: members{{Weight: 1}, {Weight: 1}}}, nil, 3, 0)
	assert.True(t, strings.HasPrefix(least, "1110101"), least)
}

func TestLimitsRaiseTheFlowsOnlySoFar(t *testing.T) {
	flows := func(limit int) int {
		listener := messages.Listener{Settings: messages.ListenerSettings{Application: messages.ProxiedUDP, ConnectionLimit: limit}}
		return RulesFor(messages.Proxy{Listeners: []messages.Listener{listener}}, Limits{Flows: 100, MostFlows: 500}, Knowledge{}).Flows
	}
	assert.Equal(t, []int{100, 100, 300, 500}, []int{flows(0), flows(5), flows(300), flows(1 << 30)})
}
