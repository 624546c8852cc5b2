package placer

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
)

var subnet = messages.Subnet{NetworkID: "net", Prefix: netip.MustParsePrefix("10.0.0.0/24")}

func demandIn(subnetIDs ...string) ovn.ProbeDemand {
	demand := ovn.ProbeDemand{Subnets: map[string]ovn.ProbedSubnet{}}
	for _, id := range subnetIDs {
		demand.Subnets[id] = ovn.ProbedSubnet{Subnet: subnet}
	}
	return demand
}

func portAt(subnetID, host string) ovn.AgentPort {
	return ovn.AgentPort{
		ID: subnetID + host, SubnetID: subnetID, Host: host, NetworkID: "net", MAC: "fa:16:3e:00:00:01",
		Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.5")},
	}
}

func place(demand ovn.ProbeDemand, ports []ovn.AgentPort, presence map[string]messages.Presence) proberPlan {
	bySubnet := map[string][]ovn.AgentPort{}
	for _, port := range ports {
		bySubnet[port.SubnetID] = append(bySubnet[port.SubnetID], port)
	}
	return placeProbers(demand, bySubnet, presence, func(at site) bool { return at.host != "unfit" })
}

func TestNewSubnetsGoToTheLeastLoadedLiveAgents(t *testing.T) {
	presence := map[string]messages.Presence{"a": messages.AgentLive, "b": messages.AgentLive, "c": messages.AgentLive, "d": messages.AgentSilent}
	plan := place(demandIn("1", "2", "3"), []ovn.AgentPort{portAt("1", "a"), portAt("1", "b")}, presence)
	assert.Equal(t, proberPlan{create: []site{{"2", "c"}, {"2", "a"}, {"3", "b"}, {"3", "c"}}}, plan)
}

func TestAnAgentIsReplacedOnlyOnceLostAndLosesItsPortOnlyOnceReplaced(t *testing.T) {
	ports := []ovn.AgentPort{portAt("1", "a"), portAt("1", "b")}
	presence := map[string]messages.Presence{"a": messages.AgentLive, "b": messages.AgentSilent, "c": messages.AgentLive}
	assert.Zero(t, place(demandIn("1"), ports, presence))
	presence["b"] = messages.AgentLost
	assert.Equal(t, proberPlan{create: []site{{"1", "c"}}}, place(demandIn("1"), ports, presence))
	assert.Equal(t, proberPlan{remove: ports[1:]}, place(demandIn("1"), append(ports, portAt("1", "c")), presence))
	assert.Zero(t, place(demandIn("1"), ports, map[string]messages.Presence{"a": messages.AgentLost, "b": messages.AgentLost}))
}

func TestAHostThatDoesNotReachASubnetGetsNoProberThereAndLosesItsOwn(t *testing.T) {
	presence := map[string]messages.Presence{"a": messages.AgentLive, "unfit": messages.AgentLive}
	ports := []ovn.AgentPort{portAt("1", "unfit")}
	assert.Equal(t, proberPlan{create: []site{{"1", "a"}}, remove: ports}, place(demandIn("1"), ports, presence))
}

func TestUnreadableRowsKeepEveryPort(t *testing.T) {
	ports, demand := []ovn.AgentPort{portAt("1", "a")}, demandIn()
	assert.Equal(t, proberPlan{remove: ports}, place(demand, ports, nil))
	demand.Uncertain = true
	assert.Zero(t, place(demand, ports, nil))
}

func TestAPortOnAnotherNetworkIsRemoved(t *testing.T) {
	stray := portAt("1", "a")
	stray.NetworkID = "other"
	assert.Equal(t, proberPlan{remove: []ovn.AgentPort{stray}}, place(demandIn("1"), []ovn.AgentPort{stray}, nil))
}

func TestPlacementComesToRestFromAnyStart(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		presence, live := map[string]messages.Presence{}, 0
		var ports []ovn.AgentPort
		for _, host := range []string{"a", "b", "c", "d"} {
			presence[host] = []messages.Presence{messages.AgentLive, messages.AgentLive, messages.AgentLost}[random.IntN(3)]
			if presence[host] == messages.AgentLive {
				live++
			}
			for i := range random.IntN(4) {
				port := portAt(fmt.Sprint(random.IntN(4)), host)
				port.ID += fmt.Sprint(i)
				ports = append(ports, port)
			}
		}
		demand := demandIn("0", "1", "2")
		for range 2 { // One round creates, and the next removes what has been replaced.
			plan := place(demand, ports, presence)
			ports = slices.DeleteFunc(ports, func(port ovn.AgentPort) bool {
				return slices.ContainsFunc(plan.remove, func(gone ovn.AgentPort) bool { return gone.ID == port.ID })
			})
			for _, at := range plan.create {
				ports = append(ports, portAt(at.subnetID, at.host))
			}
		}
		require.Zero(t, place(demand, ports, presence), "seed %d", seed)
		working := slices.DeleteFunc(ports, func(port ovn.AgentPort) bool { return presence[port.Host] != messages.AgentLive })
		require.Len(t, working, 3*min(live, proxies.ProbersPerSubnet), "seed %d", seed)
	}
}
