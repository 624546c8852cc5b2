package lb

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

// overHTTP returns a rig whose listener is served by proxies on the hosts x and y, at .13 and .14.
func overHTTP() *rig { return proxying(web(member("m1", "a", 11), member("m2", "b", 11))) }

func proxying(lb messages.LoadBalancer) *rig {
	lb.Listeners[0].Settings.Application, lb.Pools[0].Settings.Application = messages.HTTP, messages.HTTP
	lb.Pools[0].Algorithm, lb.Pools[0].Persistence = messages.SourceIP, 60
	operation := creation(lb)
	operation.Provider = messages.ProviderOVNLB
	r := &rig{cloud: newCloud()}
	r.apply(operation)
	r.deployment.Hosts = ProxyCount
	r.place("x", 13)
	r.place("y", 14)
	r.wake()
	return r
}

// place adds a proxy that serves the present intent.
func (r *rig) place(hostName string, n int) *Placed {
	intent := r.stored().Intent
	placed := Placed{
		ProxySite: messages.ProxySite{LoadBalancerID: "lb", Host: hostName, Rebuild: intent.Rebuild},
		Ports:     []FrontPort{{fmt.Sprint("vm-a-", n), "a", host("a", n)}},
		State:     &messages.ProxyState{Up: true, Revision: messages.Revision{Digest: intent.ProxyDigest}, Listeners: []string{"l"}},
	}
	r.deployment.Proxies = append(r.deployment.Proxies, placed)
	return &r.deployment.Proxies[len(r.deployment.Proxies)-1]
}

func (r *rig) proxyBackends() string { return r.row().VIPs["10.0.1.100:80"] }

const (
	viaX    = "10.0.1.13:80"
	viaY    = "10.0.1.14:80"
	viaBoth = viaX + "," + viaY
)

func TestAProxiedListenerSendsOVNsTrafficToItsProxies(t *testing.T) {
	r := overHTTP()
	assert.Equal(t, viaBoth, r.proxyBackends())
	assert.Len(t, r.row().Checks, 1, "OVN must skip a dead proxy with no daemon")
	assert.Empty(t, r.row().Options, "the proxies carry out persistence, not the row")
	assert.Equal(t, hashConnection, r.row().SelectionFields)
	assert.Equal(t, Stamped, r.stored().Origin)
	assert.Equal(t, r.tree, r.stored().Tree())
	assert.True(t, r.wake().Empty())

	r.deployment = Deployment{}
	assert.True(t, r.wake().Empty(), "a daemon that hears no agent must change nothing")
}

func TestAListenerWithNoWorkingProxyIsInError(t *testing.T) {
	r := overHTTP()
	r.deployment.Proxies[0].State.Up = false
	r.wake()
	assert.Equal(t, viaY, r.proxyBackends())
	assert.Equal(t, messages.Online, r.status(messages.KindLoadBalancer, "lb"))

	r.probes[viaY] = Probe{Verdict: messages.Down, Exists: true}
	r.wake()
	assert.Equal(t, messages.Down, r.status(messages.KindListener, "l"))
	assert.Equal(t, messages.Down, r.status(messages.KindLoadBalancer, "lb"))
}

func TestAnAccusationLapsesWhenOnlyTheAccusedIsLeft(t *testing.T) {
	r := overHTTP()
	x, y := &r.deployment.Proxies[0], &r.deployment.Proxies[1]
	y.State.Peers = map[string]bool{x.ID(): false}
	r.wake()
	require.Equal(t, viaY, r.proxyBackends())

	y.State = nil
	r.wake()
	assert.Equal(t, viaY, r.proxyBackends(), "silence takes nothing back")

	x.State.Peers = map[string]bool{y.ID(): false}
	r.wake()
	assert.Equal(t, viaX, r.proxyBackends())
}

func TestAProxyRetiresOnlyForSuccessorsThatServeAllThatItDoes(t *testing.T) {
	for name, spoil := range map[string]func(*rig, *Placed){
		"down":                func(_ *rig, p *Placed) { p.State.Up = false },
		"behind":              func(_ *rig, p *Placed) { p.State.Revision.Digest = "old" },
		"without a member":    func(_ *rig, p *Placed) { p.State.Revision.Omitted = []string{"m2"} },
		"without a listener":  func(_ *rig, p *Placed) { p.State.Listeners = nil },
		"without a secret":    func(_ *rig, p *Placed) { p.State.Rejected = []messages.Rejection{{AwaitsSecret: true}} },
		"not yet known to be": func(r *rig, p *Placed) { r.hosts[p.Ports[0].ID] = Host{State: HostSilent} },
		"fit":                 func(*rig, *Placed) {},
	} {
		r := overHTTP()
		r.deployment.Proxies[0].Drained = true
		spoil(r, r.place("z", 12))
		r.wake()
		assert.Equal(t, name == "fit", r.stored().Intent.Enlisted[0].Retiring, name)
		assert.Equal(t, name != "fit", slices.Contains(splitList(r.proxyBackends()), viaX), name)
	}
}

func TestARetiredProxyKeepsItsConnectionsAndNeverReturns(t *testing.T) {
	r := overHTTP()
	r.deployment.Hosts, r.deployment.Proxies[0].Drained = 1, true
	r.wake()
	r.deployment.Hosts, r.deployment.Proxies[0].Drained = ProxyCount, false
	r.wake()

	assert.Equal(t, viaY, r.proxyBackends())
	assert.True(t, slices.ContainsFunc(r.state.Auxiliary, func(row Row) bool { return row.VIPs["10.0.1.100:65535"] == viaX }))
}

func TestTheFlavorDecidesWhetherTCPIsProxied(t *testing.T) {
	for _, flavor := range []bool{false, true} {
		lb := web(member("m1", "a", 11))
		lb.ProxyTCP, lb.Provider, lb.Listeners[0].Settings.ConnectionLimit = flavor, messages.ProviderOVNLB, 5
		lb.Listeners = append(lb.Listeners, messages.Listener{ID: "u", Protocol: messages.UDP, Port: 53})
		intent := create(lb, messages.Features{}).stored().Intent
		assert.Equal(t, flavor, intent.Proxies(*intent.Listener("l")) && intent.Pools[0].Proxied())
		assert.False(t, intent.Proxies(*intent.Listener("u")))
	}
}

func TestPoliciesMoveAsOctaviaMovesThem(t *testing.T) {
	intent := overHTTP().stored().Intent
	do := func(verb messages.Verb, id string, position int) (order string) {
		h := header(verb, messages.KindPolicy, id, "")
		h.Changes = []messages.Field{messages.FieldPosition}
		operation := messages.PolicyOperation{Header: h, ListenerID: "l", Policy: messages.Policy{ID: id}, Position: position}
		intent = Apply(Apply(intent, operation), operation)
		for _, policy := range intent.Listeners[0].Policies {
			order += policy.ID
		}
		return order
	}
	assert.Equal(t, "a", do(messages.Create, "a", 2147483647))
	assert.Equal(t, "ba", do(messages.Create, "b", 1))
	assert.Equal(t, "bca", do(messages.Create, "c", 2))
	assert.Equal(t, "cab", do(messages.Update, "b", 9))
	assert.Equal(t, "acb", do(messages.Update, "c", 2))
	assert.Equal(t, "cb", do(messages.Delete, "a", 1))
}

func TestOctaviasCopyTakesNoRuleAwayUnasked(t *testing.T) {
	stored := overHTTP().stored().Intent
	copied := stored
	copied.Listeners = slices.Clone(stored.Listeners)
	stored.Listeners[0].Policies = []messages.Policy{{ID: "deny", Rules: []messages.Rule{{ID: "r"}}}}
	copied.Listeners[0].Policies = []messages.Policy{{ID: "deny"}}

	kept, lost := Keep(stored, copied, func(messages.Object) bool { return false })

	assert.True(t, lost)
	assert.Equal(t, stored.Listeners, kept.Listeners)
}
