package chaos

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

var depositions = flag.Int("depositions", 4, "how often the lock holder is cut off in the round with deposed holders")

// backupField is one that an agent of an earlier version is made to lack.
const backupField = "proxy.pools.members.backup"

// holderRound cuts the holder of the Northbound lock off, while it goes on talking to the agents. Users only
// ever raise a member's weight, so an agent that is given a lower one has been set back.
type holderRound struct {
	*proxyRound
	weight int

	mu sync.Mutex
	// weights has the highest that each proxy has been given, and setbacks the orders that were not to be taken.
	weights  map[string]int
	setbacks []string
	lacking  *cloud.HostAgent
}

func TestSurvivesDeposedHolders(t *testing.T) {
	r := newHolderRound(t)
	for range *depositions {
		r.depose()
		r.useLackingField()
	}
	r.eventually(func(t *assert.CollectT) {
		for _, balancer := range r.balancers {
			r.checkServed(t, r.Octavia.LoadBalancer(balancer.ID))
		}
	})
	assert.Empty(t, r.findSetbacks())
}

func TestCheckerFailsWithoutTerms(t *testing.T) {
	r := newHolderRound(t)
	for _, agent := range r.agents {
		agent.IgnoreTerms()
	}

	r.depose()

	assert.NotEmpty(t, r.findSetbacks())
}

func newHolderRound(t *testing.T) *holderRound {
	r := &holderRound{proxyRound: newProxyRound(t), weight: 1, weights: map[string]int{}}
	for _, agent := range r.agents {
		agent.Watch(func(order messages.AgentOrder) { r.judge(agent, order) })
	}
	return r
}

func (r *holderRound) judge(agent *cloud.HostAgent, order messages.AgentOrder) {
	if order.Work == nil || order.Work.Proxy == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	id, member := order.Work.Proxy.ID, order.Work.Proxy.Pools[0].Members[0]
	if member.Weight < r.weights[id] {
		r.setbacks = append(r.setbacks, fmt.Sprintf("%s went from weight %d to %d", id, r.weights[id], member.Weight))
	}
	if member.Backup && agent == r.lacking {
		r.setbacks = append(r.setbacks, id+" was given a field that its agent lacks")
	}
	r.weights[id] = max(r.weights[id], member.Weight)
}

func (r *holderRound) findSetbacks() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.setbacks)
}

func (r *holderRound) depose() {
	var old int
	r.eventually(func(t *assert.CollectT) {
		old = slices.IndexFunc(r.hosts, (*cloud.Host).HoldsNorthLock)
		assert.True(t, old >= 0 && r.hosts[0].Ready() && r.hosts[1].Ready())
	})
	r.changeWeights(r.hosts[old]) // The holder has now given orders in its term.
	successor := r.hosts[1-old]
	r.partitions[old].Cut()
	r.eventually(func(t *assert.CollectT) { assert.True(t, successor.HoldsNorthLock()) })
	for range 2 {
		for _, agent := range r.agents {
			r.inflict(pick(r.dice, "disturb", "steady"), agent)
			r.inflict(pick(r.dice, "reconnect", "none"), agent)
		}
		r.changeWeights(successor)
		time.Sleep(r.dice.upTo(time.Second))
	}
	require.True(r.t, r.hosts[old].HoldsNorthLock(), "the deposed holder has noticed, so the round shows nothing")
	r.partitions[old].Heal()
	r.eventually(func(t *assert.CollectT) { assert.True(t, r.hosts[old].Ready() && !r.hosts[old].HoldsNorthLock()) })
}

// changeWeights returns once every proxy has the new weight, or some proxy has been set back.
func (r *holderRound) changeWeights(host *cloud.Host) {
	r.weight++
	for _, balancer := range r.balancers {
		r.update(host, balancer, cloud.Fields{"weight": r.weight})
	}
	r.eventually(func(t *assert.CollectT) {
		for _, balancer := range r.balancers {
			for _, member := range r.servedMembers(balancer) {
				assert.True(t, member.Weight == r.weight || len(r.findSetbacks()) > 0)
			}
		}
	})
}

func (r *holderRound) update(host *cloud.Host, balancer *cloud.LoadBalancer, fields cloud.Fields) {
	r.eventually(func(t *assert.CollectT) { // It is refused while the last request is pending.
		assert.True(t, len(r.findSetbacks()) > 0 || host.Update(balancer.Pools[0].Members[0].ID, fields) == nil)
	})
}

// useLackingField has a user ask for something that one agent does not know. Its proxies must leave vips.
func (r *holderRound) useLackingField() {
	agent := pick(r.dice, r.agents...)
	for _, backup := range []bool{true, false} {
		field, lacking := backupField, agent
		if !backup {
			field, lacking = "", nil
		}
		r.mu.Lock()
		r.lacking = lacking
		r.mu.Unlock()
		agent.Lack(field)
		for _, balancer := range r.balancers {
			r.update(pick(r.dice, r.hosts...), balancer, cloud.Fields{"backup": backup})
		}
		r.eventually(func(t *assert.CollectT) {
			for _, balancer := range r.balancers {
				members := r.servedMembers(balancer)
				assert.True(t, len(members) > 0 && r.Octavia.LoadBalancer(balancer.ID).Settled())
				assert.False(t, slices.ContainsFunc(members, func(member messages.Member) bool { return member.Backup != backup }))
			}
		})
	}
}

// servedMembers returns the load balancer's member as each proxy in vips has it.
func (r *holderRound) servedMembers(balancer *cloud.LoadBalancer) (members []messages.Member) {
	backends := r.backends(balancer)
	for _, agent := range r.agents {
		for _, proxy := range agent.Proxies() {
			if proxy.LoadBalancerID == balancer.ID && slices.Contains(backends, proxy.Ports[0].Address.Addr().String()+":80") {
				members = append(members, proxy.Pools[0].Members[0])
			}
		}
	}
	return members
}
