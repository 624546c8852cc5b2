package proxies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
)

func listenerStatus(r *Rig) messages.Operating {
	r.Wake()
	return r.Status(messages.KindListener, "l")
}

func TestOfTwoProxiesThatBlameEachOtherTheOneThatReachesAnotherHostServes(t *testing.T) {
	r := OverHTTP()
	x, y := r.Deployed.Proxies[0], r.Deployed.Proxies[1]
	for port, host := range map[string]string{"vm-a-13": "x", "vm-a-14": "y", "vm-a-11": "y", "vm-b-11": "z"} {
		r.Hosts[port] = observed.Host{Name: host}
	}
	x.State.Peers, y.State.Peers = map[string]bool{y.ID(): false}, map[string]bool{x.ID(): false}
	y.State.Witnesses = []string{"m1"}

	assert.Equal(t, messages.Degraded, listenerStatus(r), "a member on its own host proves nothing")
	assert.Equal(t, viaBoth, proxyBackends(r))

	x.State.Witnesses = []string{"m2"}
	assert.Equal(t, messages.Online, listenerStatus(r))
	assert.Equal(t, viaX, proxyBackends(r))
}

func TestAProxyThatReturnsDisplacesNoneWithItsOldComplaint(t *testing.T) {
	r := OverHTTP()
	x, y := r.Deployed.Proxies[0], r.Deployed.Proxies[1]
	r.Hosts["vm-b-11"] = observed.Host{Name: "z"}
	x.State.Peers = map[string]bool{y.ID(): false}
	r.Wake()

	x.State.Peers[y.ID()], y.State.Peers = true, map[string]bool{x.ID(): false}
	for range 2 {
		assert.Equal(t, messages.Online, listenerStatus(r))
		assert.Equal(t, viaX, proxyBackends(r))
	}

	y.State.Peers[x.ID()] = true
	r.Wake()
	assert.Equal(t, viaBoth, proxyBackends(r))

	delete(r.Hosts, "vm-b-11")
	x.State.Peers[y.ID()] = false
	r.Wake()
	x.State.Peers[y.ID()], y.State.Peers[x.ID()] = true, false
	r.Wake()
	assert.True(t, r.Stored().Intent.Registered[0].Unreachable, "no member could ever confirm the complaint")
}

func TestAMemberThatOnlyACutOffProxyReachesIsInError(t *testing.T) {
	r := monitoredOverHTTP()
	x, y := r.Deployed.Proxies[0], r.Deployed.Proxies[1]
	x.State.Peers = map[string]bool{y.ID(): false}
	proxiesSay(r, "m1", misses, reaches)
	assert.Equal(t, messages.Down, r.Status(messages.KindMember, "m1"))
}

func TestANewMemberIsNotOnlineBeforeAProxyHasCheckedIt(t *testing.T) {
	r := monitoredOverHTTP()
	proxiesSay(r, "m1", reaches, reaches)

	r.Apply(MemberRequest(messages.Create, "p", Member("m3", "a", 12)))
	r.Wake()
	assert.Equal(t, messages.Offline, r.Status(messages.KindMember, "m3"))

	proxiesSay(r, "m3", reaches, reaches)
	assert.Equal(t, messages.Online, r.Status(messages.KindMember, "m3"))
}

func TestAListenerAtItsLimitIsDegraded(t *testing.T) {
	r := OverHTTP()
	r.Deployed.Proxies[0].State.Full = []string{"l"}
	assert.Equal(t, messages.Degraded, listenerStatus(r))
	r.Deployed.Proxies[0].State.Full = nil
	assert.Equal(t, messages.Online, listenerStatus(r))
}

func TestAChangeThatNoProxyHasHeardOfShows(t *testing.T) {
	r := OverHTTP()
	r.Deployed.Proxies[0].State, r.Deployed.Proxies[1].State = nil, nil
	assert.Equal(t, messages.Online, listenerStatus(r))
	r.Apply(MemberRequest(messages.Delete, "p", Member("m1", "a", 11)))
	assert.Equal(t, messages.Degraded, listenerStatus(r))
}

func TestAProxyThatStillWaitsForItsCertificateDisplacesNone(t *testing.T) {
	r := OverHTTP()
	fresh := r.Deployed.Proxies[1].State
	r.Deployed.Proxies[0].State = nil
	r.Apply(MemberRequest(messages.Delete, "p", Member("m1", "a", 11)))

	fresh.Revision.Digest, fresh.Listeners = r.Stored().Intent.ProxyDigest, nil
	fresh.Rejected = []messages.Rejection{{Object: messages.Object{ID: "l"}, AwaitsSecret: true}}
	r.Wake()
	assert.False(t, r.Stored().Intent.Registered[0].Outdated)

	fresh.Listeners, fresh.Rejected = []string{"l"}, nil
	r.Wake()
	assert.True(t, r.Stored().Intent.Registered[0].Outdated)
}

func TestASilentOVNControllerFailsNothingThatAgentsVouchFor(t *testing.T) {
	r := monitoredOverHTTP()
	for _, port := range []string{"vm-a-11", "vm-a-13", "vm-a-14"} {
		r.Hosts[port] = observed.Host{Name: "stalled", State: observed.HostSilent}
	}
	proxiesSay(r, "m1", reaches, reaches)
	assert.Equal(t, messages.Online, listenerStatus(r))

	r.Deployed.Proxies[0].State, r.Deployed.Proxies[1].State = nil, nil
	assert.Equal(t, messages.Down, listenerStatus(r))
}

func TestAProxyIsNotServingWithoutItsCertificateOrItsProcess(t *testing.T) {
	r := OverHTTP()
	r.Deployed.Proxies[0].State.Rejected = []messages.Rejection{{Object: messages.Object{ID: "l"}, AwaitsSecret: true}}
	r.Deployed.Proxies[1].State = nil
	r.Probes["10.0.1.14:80"] = observed.Probe{Status: messages.Down}
	r.Wake()

	stored := r.Stored()
	assert.Equal(t, proxies.Incomplete, proxies.ConditionOf(stored.Intent.Registered[0], stored.Health))
	assert.Equal(t, proxies.Stopped, proxies.ConditionOf(stored.Intent.Registered[1], stored.Health))
}

func TestAProxyWhosePortsCannotHaveNewGroupsAdmitsNobody(t *testing.T) {
	r := OverHTTP()
	wanted := r.Stored().Intent
	wanted.VIPSettings.GroupIDs = []string{"g"}
	r.Converge(wanted)
	assert.Equal(t, messages.Online, listenerStatus(r), "a change that goes well cuts no connection")

	r.Deployed.Proxies[0].Unfiltered, r.Deployed.Proxies[1].Unfiltered = true, true
	assert.Equal(t, messages.Down, listenerStatus(r))
	assert.Empty(t, proxyBackends(r))
	assert.NotEmpty(t, r.State.Filters)

	r.Deployed.Proxies[0].Unfiltered, r.Deployed.Proxies[1].Unfiltered = false, false
	assert.Equal(t, messages.Down, listenerStatus(r), "a restart of the daemon must not open it")
	r.Deployed.Proxies[0].Ports[0].Mark = wanted.FrontSettings().Mark()
	assert.Equal(t, messages.Online, listenerStatus(r))
}

func TestAFamilyWithNoRouterIsHeldOrElseShows(t *testing.T) {
	lb := Web(Member("m1", "a", 11))
	lb.VIPs = append(lb.VIPs, messages.VIP{Address: Address("a6", 100), SubnetID: "a6", PortID: "second"})
	assert.True(t, Proxying(lb).Stored().Intent.Held())

	r := OverHTTP()
	routed := r.Stored().Intent.WithSubnet("a6", Subnets["a6"])
	routed.VIPs = lb.VIPs
	r.Converge(routed)
	assert.False(t, r.Stored().Intent.Held(), "that would cut the other family's connections")
	assert.Equal(t, messages.Degraded, listenerStatus(r))
}
