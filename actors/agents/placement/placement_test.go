package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb/proxies"
)

// alike returns hosts that take turns in the zones.
func alike(count, memoryMiB int, zones ...string) (hosts Hosts) {
	for i := range count {
		offer := messages.Offer{Resources: messages.Resources{MemoryMiB: memoryMiB, CPUs: 8}, Connections: 1000}
		if hosts = append(hosts, Host{Name: fmt.Sprintf("%02d", i), Open: true, Offer: offer}); len(zones) > 0 {
			hosts[i].Zones = []string{zones[i%len(zones)]}
		}
	}
	return hosts
}

func TestTheChoiceOfTwoHosts(t *testing.T) {
	for name, c := range map[string]struct {
		edit        func(Hosts)
		need        Need
		constraints Constraints
		want        []string
		reason      string
	}{
		"the emptiest":          {edit: func(h Hosts) { h.Count("00", messages.Size{}) }, want: []string{"01", "02"}},
		"two zones before that": {edit: func(h Hosts) { h[0].Zones, h[1].Zones = []string{"a"}, []string{"a"} }, want: []string{"00", "02"}},
		"the larger":            {edit: func(h Hosts) { h[3].Offer.MemoryMiB *= 2 }, want: []string{"03", "00"}},
		"not after a refusal":   {constraints: Constraints{Refused: []string{"00"}}, want: []string{"01", "02"}},
		"not a dedicated one":   {edit: func(h Hosts) { h[0].Offer.Label = "gold" }, want: []string{"01", "02"}},
		"only a dedicated one": {
			edit: func(h Hosts) { h[2].Offer.Label = "gold" }, need: Need{Size: messages.Size{Hosts: "gold"}},
			want: []string{"02"}, reason: `lack the label "gold"`,
		},
		"only in the zone": {
			edit: func(h Hosts) { h[3].Zones = []string{"a", "b"} }, need: Need{Zones: []string{"b"}},
			want: []string{"03"}, reason: "outside the availability zone",
		},
		"one segment of each subnet": {
			edit: func(h Hosts) {
				h[0].Reaches, h[1].Reaches = map[string]bool{"x": true}, map[string]bool{"x": true, "z": true}
			},
			need: Need{Networks: [][]string{{"x"}, nil, {"y", "z"}}}, want: []string{"01", "02"},
		},
		"too large":            {need: Need{Size: messages.Size{MemoryMiB: 1001}}, reason: "the hosts are full"},
		"too many connections": {need: Need{Size: messages.Size{Connections: 1001}}, reason: "cannot take so many connections"},
		"in the room of its predecessor": {
			edit: func(h Hosts) {
				for _, host := range h {
					h.Count(host.Name, messages.Size{CPUs: 8})
				}
			},
			need: Need{Size: messages.Size{CPUs: 8}}, constraints: Constraints{Vacated: []string{"01", "03"}}, want: []string{"01", "03"},
		},
	} {
		hosts := alike(4, 1000)
		if c.edit != nil {
			c.edit(hosts)
		}
		chosen, reason := hosts.Choose(2, c.need, c.constraints)
		assert.Equal(t, c.want, chosen, name)
		assert.Contains(t, reason, c.reason, name)
		assert.Equal(t, c.reason == "", reason == "", name)
	}
}

// project asks for load balancers until it is refused.
func project(hosts Hosts, r *Request) (granted int, refusal error) {
	r.Project, r.Reserved, r.More = proxies.Cost{}, messages.Resources{}, proxies.Cost{Proxies: r.Need.Count, Ports: 2 * r.Need.Count}
	for ; ; granted++ {
		if err := hosts.Admit(*r); err != nil {
			return granted, err
		}
		hosts.Choose(r.Need.Count, r.Need, Constraints{})
		r.Project = proxies.Cost{Proxies: r.Project.Proxies + r.More.Proxies, Ports: r.Project.Ports + r.More.Ports}
		r.Reserved, r.Quota.Used = r.Reserved.Plus(r.Need.Count, r.Need.Size.Reserved()), r.Quota.Used+r.More.Ports
	}
}

func TestProjectsThatAskWithoutEndLeaveRoomForOthersAndForALostHost(t *testing.T) {
	hosts, r := alike(4, 4800), &Request{Need: Need{Count: 2}, Quota: messages.Quota{Limit: -1}}
	var shares []int
	for {
		granted, err := project(hosts, r)
		if shares = append(shares, granted); granted == 0 {
			require.ErrorContains(t, err, "no room")
			break
		}
	}
	assert.Equal(t, []int{150, 75, 37}, shares[:3], "each gets half of what is left")
	assert.Equal(t, 150, hosts[0].Proxies, "a quarter of its 200 places is kept free")

	hosts[0].Open = false
	for range hosts[0].Proxies {
		_, reason := hosts.Choose(1, r.Need, Constraints{})
		require.Empty(t, reason)
	}
}

func TestThePortQuotaIsSharedOutAndKeepsAReserve(t *testing.T) {
	hosts, r := alike(4, 1<<20), &Request{Need: Need{Count: 2}, Quota: messages.Quota{Limit: 500}}
	granted, err := project(hosts, r)
	assert.Equal(t, 53, granted)
	assert.ErrorContains(t, err, "would have 216 ports, and its budget is 209")
	for granted > 0 {
		granted, err = project(hosts, r)
	}
	assert.ErrorContains(t, err, "no more ports")
	assert.Equal(t, 424, r.Quota.Used)
}

func TestTheOperatorsBudgetHolds(t *testing.T) {
	for budget, want := range map[proxies.Cost]string{{Proxies: 7}: "8 proxies, and its budget is 7", {Ports: 12}: "16 ports, and its budget is 12"} {
		granted, err := project(alike(2, 1000), &Request{Need: Need{Count: 2}, Quota: messages.Quota{Limit: -1}, Budget: budget})
		assert.Equal(t, 3, granted)
		assert.ErrorContains(t, err, want)
	}
}

func TestAFlavorWithMoreProxiesThanHostsIsRefused(t *testing.T) {
	r := Request{Need: Need{Count: 3, Size: messages.Size{Proxies: 3}}, More: proxies.Cost{Proxies: 3}}
	assert.ErrorContains(t, alike(2, 1000).Admit(r), "the flavor has 3 proxies, and only 2 hosts")
}

func scatter(random *rand.Rand, hosts Hosts, count int) (placed []Placed) {
	for i := range count {
		lb := Placed{ID: fmt.Sprint(i)}
		for _, at := range random.Perm(len(hosts) / 2)[:2] {
			lb.Hosts = append(lb.Hosts, hosts[at].Name)
			hosts.Count(hosts[at].Name, lb.Need.Size)
		}
		placed = append(placed, lb)
	}
	return placed
}

func TestRebalancingEndsWithEvenHostsAndTwoZonesForEach(t *testing.T) {
	for seed := range uint64(50) {
		random, hosts := rand.New(rand.NewPCG(seed, 0)), alike(8, 4000, "a", "b")
		placed, moved := scatter(random, hosts, 40), 0
		for moves := hosts.Rebalance(placed, 8); len(moves) > 0; moves = hosts.Rebalance(placed, 8) {
			for _, move := range moves {
				own := placed[slices.IndexFunc(placed, func(p Placed) bool { return p.ID == move.LoadBalancerID })].Hosts
				own[slices.Index(own, move.From)] = move.To
			}
			moved += len(moves)
			require.Less(t, moved, 80, "seed %d", seed)
		}
		for _, host := range hosts {
			require.Equal(t, 10, host.Proxies, "seed %d", seed)
		}
		for _, lb := range placed {
			require.NotEqual(t, hosts.Find(lb.Hosts[0]).Zones, hosts.Find(lb.Hosts[1]).Zones, "seed %d", seed)
		}
	}
}

func BenchmarkPlacing5000LoadBalancersOn50Hosts(b *testing.B) {
	for b.Loop() {
		hosts := alike(50, 16<<10, "a", "b", "c")
		for range 5000 {
			if _, reason := hosts.Choose(2, Need{}, Constraints{}); reason != "" {
				b.Fatal(reason)
			}
		}
	}
}

func BenchmarkAdmittingOneMore(b *testing.B) {
	hosts := alike(50, 16<<10, "a", "b", "c")
	scatter(rand.New(rand.NewPCG(1, 0)), hosts, 5000)
	for b.Loop() {
		require.NoError(b, hosts.Admit(Request{Need: Need{Count: 2}, More: proxies.Cost{Proxies: 2}}))
	}
}

func BenchmarkAStepOfRebalancingThatFindsNothing(b *testing.B) {
	hosts, placed := alike(50, 16<<10, "a", "b"), make([]Placed, 5000)
	for i := range placed {
		placed[i].Hosts, _ = hosts.Choose(2, Need{}, Constraints{})
	}
	for b.Loop() {
		require.Empty(b, hosts.Rebalance(placed, 8))
	}
}
