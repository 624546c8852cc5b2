package proxies_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

func proxyBackends(r *Rig) string { return r.Row().VIPs["10.0.1.100:80"] }

const (
	viaX    = "10.0.1.13:80"
	viaY    = "10.0.1.14:80"
	viaZ    = "10.0.1.12:80"
	viaBoth = viaX + "," + viaY
)

func TestAProxiedListenerSendsOVNsTrafficToItsProxies(t *testing.T) {
	r := OverHTTP()
	assert.Equal(t, viaBoth, proxyBackends(r))
	assert.Len(t, r.Row().Checks, 1, "OVN must skip a dead proxy with no daemon")
	assert.Empty(t, r.Row().Options, "the proxies carry out persistence, not the row")
	assert.Equal(t, []string{"ip_dst", "ip_src", "tp_dst", "tp_src"}, r.Row().SelectionFields)
	assert.Equal(t, stored.Stamped, r.Stored().Origin)
	assert.Equal(t, r.Tree, r.Stored().Tree())
	assert.True(t, r.Wake().Empty())

	r.Deployed = observed.Deployment{}
	assert.True(t, r.Wake().Empty(), "a daemon that hears no agent must change nothing")
}

func TestAListenerWithNoWorkingProxyIsInError(t *testing.T) {
	r := OverHTTP()
	r.Deployed.Proxies[0].State.Up = false
	r.Wake()
	assert.Equal(t, viaY, proxyBackends(r))
	assert.Equal(t, messages.Online, r.Status(messages.KindLoadBalancer, "lb"))

	r.Probes[viaY] = observed.Probe{Status: messages.Down, Exists: true}
	r.Wake()
	assert.Equal(t, messages.Down, r.Status(messages.KindListener, "l"))
	assert.Equal(t, messages.Down, r.Status(messages.KindLoadBalancer, "lb"))
}

func TestAnAccusationLapsesWhenOnlyTheAccusedIsLeft(t *testing.T) {
	r := OverHTTP()
	x, y := &r.Deployed.Proxies[0], &r.Deployed.Proxies[1]
	y.State.Peers = map[string]bool{x.ID(): false}
	r.Wake()
	require.Equal(t, viaY, proxyBackends(r))

	y.State = nil
	r.Wake()
	assert.Equal(t, viaY, proxyBackends(r), "silence takes nothing back")

	x.State.Peers = map[string]bool{y.ID(): false}
	r.Wake()
	assert.Equal(t, viaX, proxyBackends(r))
}

func TestAProxyRetiresOnlyForSuccessorsThatServeAllThatItDoes(t *testing.T) {
	for name, spoil := range map[string]func(*Rig, *observed.Placed){
		"down":                func(_ *Rig, p *observed.Placed) { p.State.Up = false },
		"behind":              func(_ *Rig, p *observed.Placed) { p.State.Revision.Digest = "old" },
		"without a member":    func(_ *Rig, p *observed.Placed) { p.State.Revision.Omitted = []string{"m2"} },
		"without a listener":  func(_ *Rig, p *observed.Placed) { p.State.Listeners = nil },
		"without a secret":    func(_ *Rig, p *observed.Placed) { p.State.Rejected = []messages.Rejection{{AwaitsSecret: true}} },
		"not yet known to be": func(r *Rig, p *observed.Placed) { r.Hosts[p.Ports[0].ID] = observed.Host{State: observed.HostSilent} },
		"fit":                 func(*Rig, *observed.Placed) {},
	} {
		r := OverHTTP()
		r.Deployed.Proxies[0].Leaving = true
		spoil(r, r.Place("z", 12))
		r.Wake()
		assert.Equal(t, name == "fit", r.Stored().Intent.Registered[0].Retiring, name)
		assert.Equal(t, name != "fit", slices.Contains(stored.SplitList(proxyBackends(r)), viaX), name)
	}
}

func TestARetiredProxyKeepsItsConnectionsAndNeverReturns(t *testing.T) {
	r := OverHTTP()
	r.Deployed.Hosts, r.Deployed.Proxies[0].Leaving = 1, true
	r.Wake()
	r.Deployed.Hosts, r.Deployed.Proxies[0].Leaving = 2, false
	r.Wake()

	assert.Equal(t, viaY, proxyBackends(r))
	assert.True(t, slices.ContainsFunc(r.State.Auxiliary, func(row stored.Row) bool { return row.VIPs["10.0.1.100:65535"] == viaX }))
}

func TestTheFlavorDecidesWhetherTCPIsProxied(t *testing.T) {
	for _, flavor := range []bool{false, true} {
		lb := Web(Member("m1", "a", 11))
		lb.ProxyTCP, lb.Provider, lb.Listeners[0].Settings.ConnectionLimit = flavor, messages.ProviderOVNLB, 5
		lb.Listeners = append(lb.Listeners, messages.Listener{ID: "u", Protocol: messages.UDP, Port: 53})
		intent := Create(lb).Stored().Intent
		assert.Equal(t, flavor, intent.Proxies(*intent.Listener("l")) && intent.Pools[0].Proxied())
		assert.False(t, intent.Proxies(*intent.Listener("u")))
	}
}

func TestTheCountAndTheHostsDecideHowManyProxiesStay(t *testing.T) {
	for name, c := range map[string]struct {
		count, hosts int
		drained      bool
		want         string
	}{
		"a surplus of two":                     {count: 1, hosts: 9, want: viaX},
		"a surplus of one":                     {count: 2, hosts: 9, want: viaBoth},
		"no surplus":                           {count: 3, hosts: 9, want: viaBoth + "," + viaZ},
		"a drain needs no more than the count": {count: 2, hosts: 9, drained: true, want: viaY + "," + viaZ},
		"a drain waits for a free host":        {count: 3, hosts: 9, drained: true, want: viaBoth + "," + viaZ},
		"a drain cannot wait for more hosts":   {count: 3, hosts: 2, drained: true, want: viaY + "," + viaZ},
	} {
		r := OverHTTP()
		r.Deployed.Hosts, r.Deployed.Proxies[0].Leaving = c.hosts, c.drained
		r.Place("z", 12)
		wanted := r.Stored().Intent
		wanted.Size.Proxies = c.count
		r.Converge(wanted)
		assert.Equal(t, c.want, proxyBackends(r), name)
	}
}

func TestAChangeWaitsForAsManyProxiesAsThereShouldBe(t *testing.T) {
	for _, c := range []struct {
		count, hosts int
		done         bool
	}{{2, 9, true}, {3, 9, false}, {3, 2, true}} {
		r := OverHTTP()
		r.Deployed.Hosts = c.hosts
		decoded := r.Stored()
		decoded.Intent.Size.Proxies = c.count
		rollout := proxies.Rollout{Stored: decoded, Deployment: r.Deployed, Patience: time.Minute}
		done, _ := rollout.Conclude(intent.Outcome{{Kind: messages.KindListener, ID: "l"}: messages.Active})
		assert.Equal(t, c.done, done, c)
		assert.Equal(t, c.count, proxies.DemandOf(decoded, r.Cloud).Count)
	}
}
