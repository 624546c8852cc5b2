package lb

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

func over(protocol messages.Protocol, members ...messages.Member) messages.LoadBalancer {
	lb := web(members...)
	lb.Listeners[0].Protocol, lb.Pools[0].Protocol = protocol, protocol
	return lb
}

// auxiliary returns the row of that purpose, or the zero row.
func (r *rig) auxiliary(purpose string) *Row {
	for i, row := range r.state.Auxiliary {
		if row.purpose() == purpose {
			return &r.state.Auxiliary[i]
		}
	}
	return &Row{}
}

func (r *rig) ageFlushRow(t *testing.T, age time.Duration) {
	t.Helper()
	r.auxiliary(purposeFlush).Age = age
	r.settle(t)
}

func TestAnIdleSCTPMemberIsListedWhereNoClientReachesIt(t *testing.T) {
	off := member("off", "a", 12)
	off.Disabled = true
	r := create(over(messages.SCTP, member("m1", "a", 11), off), plain)
	r.settle(t)

	drain := r.auxiliary(purposeDrain)
	assert.Equal(t, map[string]string{"127.0.0.1:65535": second}, drain.VIPs)
	assert.Equal(t, r.row().Routers, drain.Routers)
	assert.Empty(t, drain.Checks, "OVN warns of a check in an SCTP row")
}

func TestGatewaysKnowMembersByAddressWhileClientsComeFromOutside(t *testing.T) {
	const addresses = "10.0.1.11,10.0.2.11"
	for protocol, want := range map[messages.Protocol]string{messages.UDP: addresses, messages.SCTP: addresses, messages.TCP: ""} {
		r := create(over(protocol, member("m1", "a", 11), member("m2", "b", 11)), plain)
		assert.Empty(t, r.listedFor(purposeReply), "the members' floating IPs may be distributed")

		r.float("203.0.113.9")
		r.settle(t)
		require.Equal(t, want, r.listedFor(purposeReply), protocol)
		if reply := r.auxiliary(purposeReply); want != "" {
			assert.Equal(t, map[string]string{"127.0.0.1": want}, reply.VIPs)
			assert.Equal(t, []string{"neutron-R"}, reply.Routers)
			assert.Empty(t, reply.Switches)
		}

		r.float("")
		r.settle(t)
		assert.Empty(t, r.listedFor(purposeReply))
	}
}

func TestExplainSaysWhenLargeRepliesAreLost(t *testing.T) {
	r := create(over(messages.UDP, member("m1", "a", 11)), plain)
	warns := func() bool {
		r.settle(t)
		notes := Explain(r.state, r.stored(), r.world(), Evidence{})[0].Notes
		return strings.Contains(strings.Join(notes, "\n"), "larger than the MTU")
	}
	assert.False(t, warns())
	r.float("203.0.113.9")
	assert.False(t, warns())
	r.rollingBack = true
	assert.True(t, warns())
}

func TestADepartedUDPMemberIsFlushedASecondTime(t *testing.T) {
	m1, m2, m3 := member("m1", "a", 11), member("m2", "a", 12), member("m3", "a", 13)
	r := create(over(messages.UDP, m1, m2, m3), plain)
	require.Empty(t, r.state.Auxiliary)
	expect := func(backends string, attached bool) {
		t.Helper()
		row := r.auxiliary(purposeFlush)
		require.Equal(t, map[string]string{"10.0.1.100:80": backends}, row.VIPs)
		require.Len(t, row.Checks, 1)
		require.Empty(t, row.Mappings, "with a mapping, the key would send new flows to the member")
		require.Equal(t, attached, len(row.Switches) > 0 && len(row.Routers) > 0)
		require.Equal(t, attached, row.Options[optionFlush] == "true")
	}

	r.apply(batch(m2, m3))
	r.ageFlushRow(t, flushPause-1)
	expect(first, false)
	r.ageFlushRow(t, flushPause)
	r.ageFlushRow(t, flushNotice-1)
	expect(first, true)

	r.apply(batch(m3))
	expect(both, false)
	r.apply(batch(m1, m3))
	expect(second, false)
	r.ageFlushRow(t, time.Hour) // A daemon that comes late must not skip the step that does the work.
	expect(second, true)
	r.ageFlushRow(t, flushNotice)
	assert.Empty(t, r.state.Auxiliary)
}

func TestAFlushRowLetsGoOfAFloatingIP(t *testing.T) {
	m1, m2 := member("m1", "a", 11), member("m2", "a", 12)
	r := create(over(messages.UDP, m1, m2), plain)
	r.float("203.0.113.9")
	r.settle(t)
	r.apply(batch(m2))
	require.Contains(t, r.auxiliary(purposeFlush).VIPs, "203.0.113.9:80")

	r.float("")
	r.settle(t)
	assert.Equal(t, map[string]string{"10.0.1.100:80": first}, r.auxiliary(purposeFlush).VIPs)
}
