package chaos

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

var agentFaults = flag.Int("agent-faults", 60, "the faults of the round with host agents")

// fleetRound is two daemons and three host agents. Of each pool's members, the first always works
// and the second never does, and every agent says so. The agents disagree about the third.
type fleetRound struct {
	*cloud.Cloud
	t       *testing.T
	dice    dice
	oracle  string
	hosts   []*cloud.Host
	daemons []*cloud.Process
	// partitions has the way of each daemon to Northbound.
	partitions []*cloud.Partition
	agents     []*cloud.HostAgent
	balancers  []*cloud.LoadBalancer
	// opinions holds states by host and member id.
	opinions sync.Map
}

func TestSurvivesFaultsOfHostAgents(t *testing.T) {
	r := newFleetRound(t)
	r.awaitAgreement(messages.ProbeFailing)
	played := map[string]int{}
	for range *agentFaults {
		played[r.fault()]++
		time.Sleep(r.dice.upTo(300 * time.Millisecond))
		for _, lb := range r.balancers {
			listed := r.listed(lb)
			require.True(t, listed[0] && !listed[1], "a fault changed a verdict: %v after %v", listed, played)
		}
	}
	t.Log(played)
	for _, agent := range r.agents {
		agent.Restart()
	}
	r.awaitAgreement(messages.ProbePassing)
	r.awaitAgreement(messages.ProbeFailing)
	r.eventually(func(t *assert.CollectT) { assert.Len(t, r.proberPorts(), proxies.ProbersPerSubnet*len(r.balancers)) })
	for _, lb := range r.balancers {
		require.NoError(t, r.hosts[0].Delete(lb.ID))
	}
	r.eventually(func(t *assert.CollectT) {
		assert.Empty(t, r.proberPorts())
		assert.Zero(t, r.Neutron.SecurityGroups())
		for _, agent := range r.agents {
			assert.Empty(t, agent.ProberPorts())
		}
	})
}

// newFleet starts the daemons and the agents.
func newFleet(t *testing.T, name string, settings cloud.Settings) *fleetRound {
	r := &fleetRound{Cloud: cloud.New(t, cloud.Options{}), t: t, dice: newDice(*firstSeed, name)}
	r.oracle = serveOracle(t, func(steps.Step) fate { return proceed })
	fleet := r.NewFleet()
	for range 2 {
		host := r.NewHost(fleet.Listen())
		host.Configure(cloud.Settings{"ovnlb.agent_lost_after": "2.5", "ovnlb.settle_time": "0.2"})
		host.Configure(settings)
		partition := r.NewPartition(r.NB)
		host.Configure(cloud.Settings{"ovn.ovn_nb_connection": partition.Endpoint, "ovn.ovsdb_retry_max_interval": "1"})
		host.Provider, r.partitions = messages.ProviderOVNLB, append(r.partitions, partition)
		r.hosts, r.daemons = append(r.hosts, host), append(r.daemons, r.serve(host))
		host.AwaitReady()
	}
	for _, name := range []string{"a", "b", "c"} {
		agent := fleet.Add(name)
		agent.Believe(func(memberID string) messages.ProbeState {
			state, _ := r.opinions.LoadOrStore(name+memberID, messages.ProbePending)
			return state.(messages.ProbeState)
		})
		r.agents = append(r.agents, agent)
	}
	return r
}

func newFleetRound(t *testing.T) *fleetRound {
	r := newFleet(t, "agents", nil)
	for i, protocol := range []string{"TCP", "UDP", "TCP"} {
		subnet := r.Neutron.AddNetwork(fmt.Sprintf("10.%d.0.0/24", i))
		lb := subnet.LoadBalancer()
		pool := lb.Serve(protocol, 80)
		lb.KeepInOVN()
		pool.Monitor = &cloud.Monitor{Type: "HTTP"}
		for _, server := range r.Neutron.AddServers(subnet, 3) {
			pool.Members = append(pool.Members, server.Member(8080))
		}
		r.eventually(func(t *assert.CollectT) { assert.NoError(t, r.hosts[i%2].CreateLoadBalancer(lb)) })
		r.balancers = append(r.balancers, lb)
	}
	return r
}

func (r *fleetRound) serve(host *cloud.Host) *cloud.Process {
	self, err := os.Executable()
	require.NoError(r.t, err)
	return host.Serve(self, nil, oracleVariable+"="+r.oracle, "GORACE=halt_on_error=1")
}

func (r *fleetRound) fault() string {
	agent := pick(r.dice, r.agents...)
	name := pick(r.dice, "die", "stall", "wake", "reconnect", "reconnect", "disagree", "disagree", "daemon", "port",
		"disturb", "steady")
	r.inflict(name, agent)
	return name
}

func (r *fleetRound) inflict(name string, agent *cloud.HostAgent) {
	switch name {
	case "die":
		agent.Kill()
	case "stall", "wake":
		agent.Stall(name == "stall")
	case "reconnect":
		agent.Restart()
	case "disturb":
		agent.Disturb(r.dice.Rand)
	case "steady":
		agent.Disturb(nil)
	case "disagree":
		state := pick(r.dice,
			messages.ProbePassing, messages.ProbeFailing, messages.ProbeUnanswered, messages.ProbePending)
		r.opinions.Store(agent.Host+pick(r.dice, r.balancers...).Pools[0].Members[2].ID, state)
		agent.Reconsider()
	case "daemon":
		i := r.dice.IntN(len(r.hosts))
		r.daemons[i].Stop(syscall.SIGKILL)
		r.daemons[i] = r.serve(r.hosts[i])
		r.hosts[i].AwaitReady()
	case "port":
		if ports := r.proberPorts(); len(ports) > 0 {
			r.Neutron.DeletePort(pick(r.dice, ports...).ID)
		}
	}
}

// awaitAgreement has all agents say one thing of the third members, and waits for OVN and Octavia to follow.
func (r *fleetRound) awaitAgreement(third messages.ProbeState) {
	states := []messages.ProbeState{messages.ProbePassing, messages.ProbeFailing, third}
	for _, lb := range r.balancers {
		for i, member := range lb.Pools[0].Members {
			for _, agent := range r.agents {
				r.opinions.Store(agent.Host+member.ID, states[i])
				agent.Reconsider()
			}
		}
	}
	r.eventually(func(t *assert.CollectT) {
		for _, lb := range r.balancers {
			for i, listed := range r.listed(lb) {
				works := states[i] == messages.ProbePassing
				assert.Equal(t, works, listed)
				assert.Equal(t, works, r.Octavia.Status(lb.Pools[0].Members[i].ID).Operating == messages.Online)
			}
		}
	})
}

// listed says of each member whether it is in vips.
func (r *fleetRound) listed(lb *cloud.LoadBalancer) (listed [3]bool) {
	for _, row := range r.Balancers(cloud.Named(lb.ID)) {
		for i, member := range lb.Pools[0].Members {
			listed[i] = slices.Contains(strings.Split(row.VIPs[lb.Address+":80"], ","), member.Address+":8080")
		}
	}
	return listed
}

func (r *fleetRound) proberPorts() []cloud.Port {
	return r.Neutron.Ports(func(port cloud.Port) bool { return port.DeviceOwner == messages.ProberOwner })
}

func (r *fleetRound) eventually(check func(*assert.CollectT)) {
	r.t.Helper()
	require.EventuallyWithT(r.t, check, ovsdbtest.Patience, 20*time.Millisecond)
}
