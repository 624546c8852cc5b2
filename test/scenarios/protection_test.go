package scenarios

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

// guarded describes a TLS listener that rejects one path.
func (s *scene) guarded() *cloud.LoadBalancer {
	lb := s.overTLS()
	lb.Listeners[0].Policies = []*cloud.Policy{{Rules: []*cloud.Rule{{Value: "/admin"}}}}
	lb.Pools[0].Monitor = &cloud.Monitor{Type: "HTTP"}
	return lb
}

func (s *scene) setKey(lb *cloud.LoadBalancer, key string, values ...string) {
	mutations := []ovsdb.Mutation{{"external_ids", "delete", ovsdb.Set[string]{key}}}
	for _, value := range values {
		mutations = append(mutations, ovsdb.Mutation{"external_ids", "insert", ovsdb.Map{key: value}})
	}
	s.NB.Commit(ovsdb.Mutate("Load_Balancer", cloud.Named(lb.ID), mutations...))
}

func TestNoLossOfAKeySendsClientsPastThePolicies(t *testing.T) {
	s, dice := withProxies(t, verifying), rand.New(rand.NewPCG(1, 2))
	lb := s.create(s.guarded())
	s.awaitProxies(lb, s.a, s.b)
	ports, whole := s.ports(proxyPorts), s.row(lb).ExternalIDs
	s.shapeBoth(func(spec messages.Proxy, _ *messages.ProxyState) {
		for _, listener := range spec.Listeners {
			assert.NotEmpty(t, listener.Settings.Certificate)
			assert.Len(t, listener.Policies, 1)
		}
	})
	repaired := func() bool {
		row := s.row(lb)
		require.NotContains(t, row.VIPs[front(lb)], s.servers[0].Address()+":", "clients go straight to a member")
		return s.actor(lb.ID).StatusTree.Origin == "stamped" && s.actor(lb.ID).State == "idle" &&
			row.ExternalIDs["ovnlb:settings"] == whole["ovnlb:settings"] && row.ExternalIDs["ovnlb:checks"] == whole["ovnlb:checks"] &&
			row.ExternalIDs["ovnlb:provider"] == "ovnlb"
	}

	for _, key := range slices.Sorted(maps.Keys(whole)) {
		value := whole[key]
		for _, damaged := range [][]string{
			nil, {"{}"}, {value[:dice.IntN(len(value))]}, {strings.Replace(value, `"policies"`, `"others"`, 1)},
		} {
			if slices.Equal(damaged, []string{value}) {
				continue
			}
			s.setKey(lb, key, damaged...)
			s.sync(cloud.Fields{"dry_run": true}) // The daemon has then seen the damage.
			s.until(repaired, "no repair after damage to "+key)
		}
	}

	s.awaitProxies(lb, s.a, s.b)
	assert.Equal(t, ports, s.ports(proxyPorts))
}

func TestAProxyThatHasMissedAPolicyIsBlockedEvenAsTheLastOne(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	stale := s.b.Proxies()[0]
	closed := func() bool {
		results := s.NB.Commit(ovsdb.Select("ACL", []string{"match"}))
		return strings.Contains(fmt.Sprint(results[0].Rows), stale.Ports[0].ID)
	}
	s.b.Kill()
	s.awaitLive("a")
	s.finish(lb, s.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"weight": 9}))
	require.False(t, closed(), "a missed weight is no reason to cut connections")

	s.finish(lb, s.CreatePolicy(lb.Listeners[0].ID, &cloud.Policy{Rules: []*cloud.Rule{{Value: "/admin"}}}))
	assert.True(t, closed())
	s.a.Shape(func(_ messages.Proxy, state *messages.ProxyState) { state.Up = false })
	s.awaitOperating(lb.Listeners[0].ID, messages.Down)
	assert.NotContains(t, s.listed(lb), fronts(s.b)[0])

	s.b.Restart()
	s.awaitProxies(lb, s.b)
	assert.False(t, closed())
}

func TestAProxyThatCannotTakeAPolicyLeaves(t *testing.T) {
	s := withProxies(t)
	lb := s.create(s.overHTTP())
	old := s.b.Proxies()[0].Revision
	s.b.Shape(func(_ messages.Proxy, state *messages.ProxyState) {
		state.Revision, state.Problem = old, "no space left"
	})

	s.finish(lb, s.CreatePolicy(lb.Listeners[0].ID, &cloud.Policy{Rules: []*cloud.Rule{{Value: "/admin"}}}))

	assert.Equal(t, fronts(s.a), s.listed(lb))
}
