package proxies_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/stored"
)

func fromAmphora(r *Rig, phase messages.Phase, held bool) {
	r.Migrating = messages.Migration{
		From: "amphora", Phase: phase, NetworkID: "A", VIPs: []netip.Addr{r.Stored().Intent.VIPs[0].Address}, Held: held,
		Amphorae: []messages.Amphora{{PortID: "amphora", Address: Address("a", 50)}},
	}
	r.Wake()
}

func overProxiedUDP() *Rig {
	lb := Web(Member("m1", "a", 11))
	lb.ProxyUDP, lb.Listeners[0].Protocol, lb.Pools[0].Protocol = true, messages.UDP, messages.UDP
	return ServedByProxies(lb)
}

func TestEachPhaseOfAMigrationAttachesOnlyWhatItMay(t *testing.T) {
	for phase, expected := range map[messages.Phase]string{
		messages.Preparing: "", messages.Diverting: "anchor silence", messages.Moved: "switches anchor silence close",
		messages.Finishing: "switches router silence close", messages.Returning: "anchor silence", messages.Restoring: "",
	} {
		r := OverHTTP()
		fromAmphora(r, phase, false)
		filter := func(text string) bool {
			return slices.ContainsFunc(r.State.Filters, func(f stored.Filter) bool { return f.Action == "drop" && strings.Contains(f.Match, text) })
		}
		var found []string
		for name, is := range map[string]bool{
			"switches": len(r.Row().Switches) > 0, "router": len(r.Row().Routers) > 0, "silence": filter("arp.op == 2"), "close": filter("tcp.dst != {0, 80} || udp"),
			"anchor": slices.ContainsFunc(r.State.Auxiliary, func(row stored.Row) bool { return row.Purpose() == stored.PurposeAnchor && len(row.Routers) > 0 }),
		} {
			if is {
				found = append(found, name)
			}
		}
		assert.ElementsMatch(t, strings.Fields(expected), found, phase)
		assert.True(t, r.Wake().Empty(), phase)
	}
}

func TestAnAmphoraAnswersForAHeldVIPUntilAProxyDoes(t *testing.T) {
	r := OverHTTP()
	fromAmphora(r, messages.Diverting, true)
	assert.Equal(t, messages.Handover{Waiting: true, Amphora: Address("a", 50)}, r.Stored().Intent.Handover)

	fromAmphora(r, messages.Moving, true)
	assert.False(t, r.Stored().Intent.Handover.Waiting)
	assert.NotContains(t, fmt.Sprint(r.State.Filters), "arp.op == 2")

	r.Deployed.Proxies[0].State.Holds = true
	r.Wake()
	assert.Contains(t, fmt.Sprint(r.State.Filters), "arp.op == 2")
}

func TestTheGatewayLearnsAFloatingIPsConnectionsOnlyOnceItCanTranslateThem(t *testing.T) {
	r := OverHTTP()
	vip := r.Stored().Intent.VIPs[0]
	r.Float("203.0.113.9")
	outside := func() map[string]string {
		r.Wake()
		assert.Empty(t, r.Auxiliary(stored.PurposeOutside).Switches)
		return r.Auxiliary(stored.PurposeOutside).VIPs
	}
	fromAmphora(r, messages.Announcing, false)
	r.Migrating.Distributed, r.DistributedVIP = true, true
	assert.Empty(t, outside())

	r.DistributedVIP = false
	assert.Equal(t, map[string]string{"203.0.113.9:80": vip.Address.String() + ":80"}, outside())

	site := locate.Site{NetworkID: "A", Address: vip.Address}
	shared := r.Ports[site]
	shared.FloatingTarget = Address("a", 101)
	r.Ports[site] = shared
	assert.Equal(t, map[string]string{"203.0.113.9:80": "10.0.1.101:80"}, outside(), "it belongs to another address of the port")

	r.Migrating.Phase = messages.Moving
	assert.Equal(t, r.Row().VIPs["203.0.113.9:80"], outside()["203.0.113.9:80"])
}

func TestAnUndoFlushesTheProxiesUDPFlowsWhileTheirKeyLeadsToTheAmphora(t *testing.T) {
	const vip = "10.0.1.100:80"
	r := overProxiedUDP()
	fromAmphora(r, messages.Moved, false)
	proxies := r.Row().VIPs[vip]

	fromAmphora(r, messages.Returning, false)

	assert.Equal(t, map[string]string{vip: vip}, r.Row().VIPs)
	assert.NotEmpty(t, r.Row().Switches)
	assert.Equal(t, proxies, r.Auxiliary(stored.PurposeFlush).VIPs[vip])
	assert.True(t, r.Wake().Empty())
}

func TestAStrayUDPReplyOfTheAmphoraCannotBeginAFlow(t *testing.T) {
	for phase, priority := range map[messages.Phase]int{
		messages.Preparing: 0, messages.Diverting: 1000, messages.Moved: 2000, messages.Finishing: 2000, messages.Restoring: 0,
	} {
		r := overProxiedUDP()
		r.Float("203.0.113.9")
		r.Wake()
		expected, found := map[string]int{}, map[string]int{}
		for _, name := range r.Row().Switches {
			expected[name], found[name] = priority, 0
		}

		fromAmphora(r, phase, false)

		for _, f := range r.State.Filters {
			if f.Match == "ct.new && !flags.loopback && ip4.src == {10.0.1.100, 203.0.113.9} && udp.src == {0, 80}" && f.Direction == "to-lport" && f.Action == "drop" {
				found[f.Switch] = f.Priority
			}
		}
		assert.NotEmpty(t, expected)
		assert.Equal(t, expected, found, phase)
	}
}

func TestNoReplyOfTheAmphoraIsOnItsWayWhenTheGatewayForgetsAFlow(t *testing.T) {
	const vip, floating = "10.0.1.100:80", "203.0.113.9:80"
	r := overProxiedUDP()
	r.Float("203.0.113.9")
	mutedAt := func(age time.Duration) bool {
		r.Auxiliary(stored.PurposeFlush).Age = age
		r.Wake()
		drops := func(direction, match string) bool {
			return slices.ContainsFunc(r.State.Filters, func(f stored.Filter) bool { return f.Direction == direction && f.Match == match && f.Action == "drop" })
		}
		requests := drops("to-lport", `outport == {"amphora"} && udp && ip4.dst == {10.0.1.100}`)
		assert.Equal(t, requests, drops("from-lport", `inport == {"amphora"} && udp && ip4.src == {10.0.1.100}`))
		return requests
	}
	fromAmphora(r, messages.Announcing, false)
	r.Migrating.Distributed = true
	r.Wake()
	assert.Equal(t, map[string]string{floating: vip}, r.Auxiliary(stored.PurposeOutside).VIPs)
	assert.Empty(t, r.Auxiliary(stored.PurposeOutside).Options, "the next phase must not flush what it has learned")

	fromAmphora(r, messages.Moving, false)
	assert.Equal(t, r.Row().VIPs, r.Auxiliary(stored.PurposeOutside).VIPs, "the router's other clients move too")
	assert.False(t, mutedAt(3*time.Second), "the flush row is only now attached")
	assert.False(t, mutedAt(2500*time.Millisecond))
	assert.True(t, mutedAt(3*time.Second))
	assert.Equal(t, vip, r.Auxiliary(stored.PurposeFlush).VIPs[floating])
	assert.True(t, mutedAt(4*time.Second))
	assert.Empty(t, r.Auxiliary(stored.PurposeFlush).VIPs)
	assert.True(t, mutedAt(0), "a member may go on sending")

	fromAmphora(r, messages.Returning, false)
	assert.False(t, mutedAt(0))
	assert.Equal(t, map[string]string{floating: vip}, r.Auxiliary(stored.PurposeOutside).VIPs)
	assert.Empty(t, r.Auxiliary(stored.PurposeOutside).Options, "its removal must not flush the amphora's flows")
	assert.Empty(t, r.Row().Options)
}

func TestAnAmphoraWithNoFloatingIPGoesOnAnsweringUDP(t *testing.T) {
	r := overProxiedUDP()
	fromAmphora(r, messages.Announcing, false)
	fromAmphora(r, messages.Moving, false)
	for range 2 {
		assert.NotEmpty(t, r.Auxiliary(stored.PurposeFlush).VIPs)
		r.Auxiliary(stored.PurposeFlush).Age = time.Hour
		r.Wake()
	}

	assert.NotContains(t, fmt.Sprint(r.State.Filters), "&& udp && ")
	assert.Empty(t, r.Auxiliary(stored.PurposeOutside).VIPs)
}

func TestTheAmphorasUDPRepliesMayLeaveForAVLAN(t *testing.T) {
	r := overProxiedUDP()
	r.LocalnetPorts = map[string][]string{"A": {"provnet-1"}}

	fromAmphora(r, messages.Moved, false)

	var allowed []string
	for _, f := range r.State.Filters {
		if f.Direction == "to-lport" && f.Action == "allow" {
			allowed = append(allowed, fmt.Sprint(f.Switch, " ", f.Priority, " ", f.Match))
		}
	}
	assert.Equal(t, []string{`neutron-A 2001 outport == "provnet-1" && ct.new && !flags.loopback && ip4.src == {10.0.1.100} && udp.src == {0, 80}`}, allowed)
}
