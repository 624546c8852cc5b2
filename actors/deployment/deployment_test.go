package deployment

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/proxies"
)

var frontSubnet = proxies.ProxySubnet{
	ID: "s", VIP: netip.MustParseAddr("10.0.0.100"),
	Subnet: messages.Subnet{NetworkID: "n", Prefix: netip.MustParsePrefix("10.0.0.0/24")},
}

func siteOn(host string) messages.ProxySite {
	return messages.ProxySite{LoadBalancerID: "lb", Host: host}
}

func workOn(host string) messages.WorkID {
	return messages.WorkID{Kind: messages.WorkProxy, ID: siteOn(host).ID()}
}

// rig is a machine of a daemon in its first term, whose load balancer needs a proxy on each host that has a port.
type rig struct {
	*Machine
	facts Facts
	now   time.Time
}

func newRig(hosts ...string) *rig {
	r := &rig{Machine: New("lb", time.Minute), now: time.Unix(1, 0), facts: Facts{
		Term: 1, Hosts: len(hosts),
		Demand: proxies.ProxyDemand{Known: true, Count: len(hosts), Subnets: []proxies.ProxySubnet{frontSubnet}},
	}}
	r.place(hosts...)
	return r
}

func (r *rig) place(hosts ...string) {
	r.facts.ProxyPorts = nil
	for i, host := range hosts {
		r.facts.ProxyPorts = append(r.facts.ProxyPorts, ovn.AgentPort{
			ID: host, Host: host, NetworkID: "n", MAC: "mac", Proxy: siteOn(host),
			Addresses: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 1)})},
		})
	}
}

// hear has a live agent report that it runs the proxies of these sites.
func (r *rig) hear(host string, running ...string) {
	report := messages.HostReport{Host: host, Presence: messages.AgentLive, Connected: true, Ordered: true}
	for _, site := range running {
		work := workOn(site)
		report.Holdings = with(report.Holdings, work, messages.Holding{Work: work, PortIDs: []string{site}})
		report.Proxies = with(report.Proxies, work.ID, &messages.ProxyState{ID: work.ID, Up: true})
	}
	r.Hear(report)
}

func (r *rig) step(later time.Duration) Plan {
	r.now = r.now.Add(later)
	return r.Step(r.now, r.facts)
}

func TestEachProxyIsOrderedOnceAndKnowsAllItsPeers(t *testing.T) {
	r := newRig("a", "b", "c")
	assert.Zero(t, r.step(0).Orders["a"].Term, "nothing may be sent before the agent has said what it holds")
	for _, host := range []string{"a", "b", "c"} {
		r.hear(host, host)
	}

	orders := r.step(0).Orders

	require.Len(t, orders, 3)
	assert.EqualValues(t, 1, orders["a"].Term)
	assert.Len(t, orders["a"].Work[0].Proxy.Peers, 2)
	assert.Equal(t, Plan{Orders: map[string]messages.HostOrders{}}, r.step(time.Hour))
	r.facts.Term = 2
	assert.EqualValues(t, 2, r.step(0).Orders["c"].Term)
}

func TestAProxyIsRemovedOnlyOnTheWordOfTheRowsOrOfNeutron(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*rig)
		finding Finding
		removed bool
	}{
		"rows that need none":     {change: func(r *rig) { r.facts.Demand = proxies.ProxyDemand{Known: true} }, removed: true},
		"damaged rows":            {change: func(r *rig) { r.facts.Demand = proxies.ProxyDemand{} }},
		"no rows":                 {change: func(r *rig) { r.facts.Demand = proxies.ProxyDemand{Rowless: true} }},
		"ports gone from both":    {func(r *rig) { r.place() }, PortsGone, true},
		"ports gone from OVN":     {func(r *rig) { r.place() }, PortsExist, false},
		"Neutron does not answer": {func(r *rig) { r.place() }, Unknown, false},
		"no lock":                 {func(r *rig) { r.facts = Facts{} }, PortsGone, false},
	} {
		r := newRig("a")
		r.hear("a", "a")
		r.step(0)
		c.change(r)
		for _, stray := range r.step(0).Check {
			r.Checked(r.now, stray, c.finding)
		}
		r.step(time.Hour)
		assert.Equal(t, c.removed, len(r.orders["a"].Remove) > 0, name)
	}
}

func TestNoProxyStartsWhileNeutronHasPortsThatOVNLacks(t *testing.T) {
	r := newRig("a")
	r.hear("a")
	r.hear("b", "b")

	plan := r.step(0)
	assert.Empty(t, plan.Orders["a"].Work)
	assert.False(t, r.work.PortsLacking, "a port that has just been deleted is no problem to show")
	r.Checked(r.now, plan.Check[0], PortsExist)
	plan = r.step(time.Hour)
	assert.True(t, r.work.Frozen && r.work.PortsLacking)
	assert.Empty(t, r.orders["a"].Work)

	r.Checked(r.now, plan.Check[0], PortsGone)
	plan = r.step(0)
	assert.Len(t, plan.Orders["a"].Work, 1)
	assert.Equal(t, []messages.WorkID{workOn("b")}, plan.Orders["b"].Remove)
}

func TestARetiredProxyIsToldOnlyOnceOVNHasStoppedSendingToIt(t *testing.T) {
	r := newRig("a")
	r.hear("a", "a")
	r.facts.Demand.Registered = []intent.Proxy{{ID: siteOn("a").ID(), Retiring: true}}

	plan := r.step(0)
	assert.False(t, plan.Orders["a"].Work[0].Proxy.Retiring)
	plan = r.step(plan.Next.Sub(r.now))
	assert.True(t, plan.Orders["a"].Work[0].Proxy.Retiring)
	assert.Empty(t, r.work.Ended)
	plan = r.step(plan.Next.Sub(r.now))
	assert.True(t, plan.PlaceProxies && plan.Work.Ended[siteOn("a").ID()])
}

func TestAHolderThatLeavesDoesNotWaitForConnectionsThatHaveLostItsAddress(t *testing.T) {
	r := newRig("a")
	r.hear("a", "a")
	r.facts.Demand.Subnets[0].Held = []netip.Prefix{netip.MustParsePrefix("10.0.0.100/24")}
	r.facts.Demand.Registered = []intent.Proxy{{ID: siteOn("a").ID(), Retiring: true}}

	plan := r.step(r.step(0).Next.Sub(r.now))

	assert.Equal(t, 1, plan.Orders["a"].Work[0].Proxy.GraceSeconds)
}

func TestProxiesThatNeverStartAreReplacedEverMoreSlowly(t *testing.T) {
	r := newRig("a")
	var lives []time.Duration
	for _, host := range []string{"a", "b", "a", "b", "a", "b"} {
		r.place(host)
		r.hear(host)
		born := r.now
		for plan := r.step(0); !r.work.Proxies[0].Lost; {
			plan = r.step(plan.Next.Sub(r.now))
		}
		lives = append(lives, r.now.Sub(born)/time.Minute)
		r.place()
		r.step(0)
	}
	assert.Equal(t, []time.Duration{1, 2, 6, 18, 30, 30}, lives, "in minutes")
}

func TestTheFirstAgentToReturnDoesNotGetTheOthersProxies(t *testing.T) {
	r := newRig("a")
	r.facts.Hosts = 0
	r.step(0)
	r.step(time.Hour)

	r.facts.Hosts = 1
	plan := r.step(0)

	assert.False(t, r.work.Proxies[0].Lost)
	assert.Equal(t, r.now.Add(time.Minute), plan.Next)
}

func TestAProxysOwnPortsAvoidTheListeners(t *testing.T) {
	r := newRig("a")
	r.facts.Demand.Listeners = []messages.Listener{{Port: 65534}, {Port: 65532}}
	spec := r.step(0).Orders["a"].Work[0].Proxy
	assert.Equal(t, []uint16{65533, 65531}, []uint16{spec.HealthPort, spec.PeerPort})
}

func TestNothingIsRememberedOfADeletedLoadBalancer(t *testing.T) {
	r := newRig("a")
	r.hear("a", "a")
	r.step(0)
	r.facts = Facts{Term: 1, Demand: proxies.ProxyDemand{Rowless: true}}
	r.Checked(r.now, r.step(0).Check[0], PortsGone)
	r.step(0)
	require.False(t, r.Idle())

	r.hear("a")

	assert.Equal(t, messages.HostOrders{LoadBalancerID: "lb"}, r.step(0).Orders["a"])
	assert.True(t, r.Idle())
}
