package lb_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb/explain"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/stored"
)

func over(protocol messages.Protocol, members ...messages.Member) messages.LoadBalancer {
	lb := Web(members...)
	lb.Listeners[0].Protocol, lb.Pools[0].Protocol = protocol, protocol
	return lb
}

func ageFlushRow(t *testing.T, r *Rig, age time.Duration) {
	t.Helper()
	r.Auxiliary(stored.PurposeFlush).Age = age
	requireStable(t, r)
}

func finishFlush(t *testing.T, r *Rig) {
	t.Helper()
	ageFlushRow(t, r, time.Hour)
	ageFlushRow(t, r, time.Hour)
}

func TestAnIdleSCTPMemberIsListedWhereNoClientReachesIt(t *testing.T) {
	off := Member("off", "a", 12)
	off.Disabled = true
	r := Create(over(messages.SCTP, Member("m1", "a", 11), off))
	requireStable(t, r)

	drain := r.Auxiliary(stored.PurposeDrain)
	assert.Equal(t, map[string]string{"127.0.0.1:65535": second}, drain.VIPs)
	assert.Equal(t, r.Row().Routers, drain.Routers)
	assert.Empty(t, drain.Checks, "OVN warns of a check in an SCTP row")
}

func TestGatewaysKnowMembersByAddressWhileClientsComeFromOutside(t *testing.T) {
	const addresses = "10.0.1.11,10.0.2.11"
	for protocol, want := range map[messages.Protocol]string{messages.UDP: addresses, messages.SCTP: addresses, messages.TCP: ""} {
		r := Create(over(protocol, Member("m1", "a", 11), Member("m2", "b", 11)))
		assert.Empty(t, listedFor(r, stored.PurposeReply), "the members' floating IPs may be distributed")

		r.Float("203.0.113.9")
		requireStable(t, r)
		require.Equal(t, want, listedFor(r, stored.PurposeReply), protocol)
		if reply := r.Auxiliary(stored.PurposeReply); want != "" {
			assert.Equal(t, map[string]string{"127.0.0.1": want}, reply.VIPs)
			assert.Equal(t, []string{"neutron-R"}, reply.Routers)
			assert.Empty(t, reply.Switches)
		}

		r.Float("")
		requireStable(t, r)
		assert.Empty(t, listedFor(r, stored.PurposeReply))
	}
}

func TestExplainSaysWhenLargeRepliesAreLost(t *testing.T) {
	r := Create(over(messages.UDP, Member("m1", "a", 11)))
	warns := func() bool {
		requireStable(t, r)
		notes := explain.Members(r.State, r.Stored(), r.World(), explain.Evidence{})[0].Notes
		return strings.Contains(strings.Join(notes, "\n"), "larger than the MTU")
	}
	assert.False(t, warns())
	r.Float("203.0.113.9")
	assert.False(t, warns())
	r.Rollback = true
	assert.True(t, warns())
}

func TestADepartedUDPMemberIsFlushedASecondTime(t *testing.T) {
	const flushPause, flushNotice = time.Second, 4 * time.Second
	m1, m2, m3 := Member("m1", "a", 11), Member("m2", "a", 12), Member("m3", "a", 13)
	r := Create(over(messages.UDP, m1, m2, m3))
	finishFlush(t, r)
	require.Empty(t, r.State.Auxiliary)
	expect := func(backends string, attached bool) {
		t.Helper()
		row := r.Auxiliary(stored.PurposeFlush)
		require.Equal(t, map[string]string{"10.0.1.100:80": backends}, row.VIPs)
		require.Len(t, row.Checks, 1)
		require.Empty(t, row.Mappings, "with a mapping, the key would send new flows to the member")
		require.Equal(t, attached, len(row.Switches) > 0 && len(row.Routers) > 0)
		require.Equal(t, attached, row.Options["ct_flush"] == "true")
	}

	r.Apply(Batch(m2, m3))
	ageFlushRow(t, r, flushPause-1)
	expect(first, false)
	ageFlushRow(t, r, flushPause)
	ageFlushRow(t, r, flushNotice-1)
	expect(first, true)

	r.Apply(Batch(m3))
	expect(both, false)
	r.Apply(Batch(m1, m3))
	expect(second, false)
	ageFlushRow(t, r, time.Hour) // A daemon that comes late must not skip the step that does the work.
	expect(second, true)
	ageFlushRow(t, r, flushNotice)
	assert.Empty(t, r.State.Auxiliary)
}

func TestFlowsThatBeganBeforeTheirKeyAreFlushed(t *testing.T) {
	const vip = "10.0.1.100:80"
	r := Create(over(messages.UDP, Member("m1", "a", 11)))
	flushed := func() map[string]string {
		requireStable(t, r)
		defer finishFlush(t, r)
		return r.Auxiliary(stored.PurposeFlush).VIPs
	}
	assert.Equal(t, map[string]string{vip: vip}, flushed())
	assert.Empty(t, flushed())

	r.Float("203.0.113.9")
	assert.Equal(t, map[string]string{"203.0.113.9:80": vip + ",203.0.113.9:80"}, flushed())

	r.State.Rows[0].Switches = nil
	assert.Equal(t, map[string]string{vip: vip, "203.0.113.9:80": vip}, flushed(), "the clients on a switch that lacked the row")
}

func TestAFlushRowLetsGoOfAFloatingIP(t *testing.T) {
	m1, m2 := Member("m1", "a", 11), Member("m2", "a", 12)
	r := Create(over(messages.UDP, m1, m2))
	r.Float("203.0.113.9")
	requireStable(t, r)
	finishFlush(t, r)
	r.Apply(Batch(m2))
	require.Contains(t, r.Auxiliary(stored.PurposeFlush).VIPs, "203.0.113.9:80")

	r.Float("")
	requireStable(t, r)
	assert.Equal(t, map[string]string{"10.0.1.100:80": first}, r.Auxiliary(stored.PurposeFlush).VIPs)
}
