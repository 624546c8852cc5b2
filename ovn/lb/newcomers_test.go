package lb_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

const third = "10.0.1.13:8080"

// servingPair has passed its monitor's trial, and the third server runs too.
func servingPair(lb messages.LoadBalancer) *Rig {
	r := runningPair()
	r.SetLink(13, observed.LinkUp)
	r.Probes[first], r.Probes[second] = passing, passing
	r.Apply(Creation(lb))
	return r
}

func TestANewMemberGetsNoConnectionUntilItHasPassed(t *testing.T) {
	r := servingPair(pair())
	r.Apply(MemberRequest(messages.Create, "p", Member("m3", "a", 13)))

	requireStable(t, r)
	assert.Equal(t, both, backends(r))
	assert.Equal(t, third, listedFor(r, stored.PurposeProbe))
	assert.Equal(t, messages.Offline, r.Status(messages.KindMember, "m3"))
	assert.Equal(t, messages.Online, r.Status(messages.KindPool, "p"))
	assert.Contains(t, r.Row().ExternalIDs["neutron:member_status"], `"m3":"NO_MONITOR"`, "to the incumbent, OFFLINE means disabled")

	r.Probes[third] = passing
	requireStable(t, r)
	assert.Equal(t, both+","+third, backends(r))
	assert.Equal(t, messages.Online, r.Status(messages.KindMember, "m3"))
}

func TestANewMemberServesAtOnceIfNoOtherCan(t *testing.T) {
	r := servingPair(pair())
	r.Apply(MemberRequest(messages.Create, "p", Member("m3", "a", 13)))

	r.Probes[first], r.Probes[second] = failing, failing

	requireStable(t, r)
	assert.Contains(t, backends(r), third)
}

func TestAReturningMemberWaitsToo(t *testing.T) {
	r := servingPair(pair())
	r.SetLink(12, observed.LinkDown)
	r.Probes[second] = observed.Probe{}
	r.Wake()

	r.SetLink(12, observed.LinkUp)

	requireStable(t, r)
	assert.Equal(t, first, backends(r))
}

func TestABackupServesUntilANewPrimaryHasPassed(t *testing.T) {
	lb := Monitored(Member("spare", "a", 11))
	lb.Pools[0].Members[0].Backup = true
	r := servingPair(lb)

	r.Apply(MemberRequest(messages.Create, "p", Member("m3", "a", 13)))

	requireStable(t, r)
	assert.Equal(t, first, backends(r))
}

func TestAMemberBeyondTheRouterKeepsItsShareUnderAMonitor(t *testing.T) {
	pod := Member("pod", "a", 11)
	pod.Address = IP("192.168.7.7")
	r := servingPair(Monitored(Member("m1", "a", 11), Member("m2", "a", 12), pod))
	r.Probes[second] = failing

	requireStable(t, r)
	assert.Equal(t, first+",192.168.7.7:8080", backends(r))
	assert.Empty(t, r.Row().Checks, "under a check OVN sends it nothing")
	assert.Equal(t, messages.NoMonitor, r.Status(messages.KindMember, "pod"))
}

func TestUnderOVNLBAPoolWithNoMemberToServeIsInError(t *testing.T) {
	for provider, status := range map[messages.Provider]messages.Operating{"": messages.Online, messages.ProviderOVNLB: messages.Down} {
		lb := Web(Member("off", "a", 11), Member("drained", "a", 12))
		lb.Provider, lb.Pools[0].Members[0].Disabled, lb.Pools[0].Members[1].Weight = provider, true, 0
		assert.Equal(t, status, Create(lb).Status(messages.KindLoadBalancer, "lb"), provider)
	}
}
