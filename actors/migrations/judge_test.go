package migrations

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
)

var memberAddress = netip.MustParseAddr("10.0.0.11")

func sound() (e evidence) {
	e.Source.Amphorae, e.Migration.From, e.Migration.Amphorae = []messages.SourceAmphora{{Ready: true}}, "amphora", []messages.Amphora{{}}
	e.Intent.Subnets = map[string]messages.Subnet{"s": {NetworkID: "n", Prefix: netip.MustParsePrefix("10.0.0.0/24")}}
	e.Intent.Pools = []messages.Pool{{Protocol: messages.TCP, Members: []messages.Member{{SubnetID: "s", Address: memberAddress, Port: 80}}}}
	e.Ports = []messages.Port{{FixedIPs: []messages.FixedIP{{SubnetID: "s", Address: netip.MustParseAddr("10.0.0.5")}}}}
	return e
}

func admitting(source string) func(*evidence) {
	return func(e *evidence) {
		e.Groups = map[locate.Site]observed.SecurityGroups{{NetworkID: "n", Address: memberAddress}: {Rules: []observed.Rule{
			{Priority: 1001, Action: "drop", Match: "outport == @neutron_pg_drop && ip"},
			{Priority: 1002, Action: "allow-related", Match: "outport == @pg_a && ip4 && ip4.src == " + source},
		}}}
	}
}

func pair(asked, holderKnown bool) func(*evidence) {
	return func(e *evidence) {
		e.Source.Amphorae, e.Migration.Amphorae = slices.Repeat(e.Source.Amphorae, 2), slices.Repeat(e.Migration.Amphorae, 2)
		e.Source.Asked, e.HolderKnown = asked, holderKnown
	}
}

func TestWhatBlocksAMigration(t *testing.T) {
	for _, c := range []struct {
		change  func(*evidence)
		blocker string
	}{
		{func(*evidence) {}, ""},
		{admitting("10.0.0.0/16"), ""},
		{admitting("192.0.2.0/24"), ""}, // The amphora does not reach that member either.
		{admitting("10.0.0.5/32"), "--remote-ip 10.0.0.0/24"},
		{pair(true, true), ""},
		{pair(false, false), ""}, // A plan does not ask them.
		{pair(true, false), "which of them has the VIP"},
		{func(e *evidence) { e.Source.SRIOV = true }, "SR-IOV"},
		{func(e *evidence) { e.Refusals = []string{"SSLv3"} }, "SSLv3"},
		{func(e *evidence) { e.Migration.Amphorae = nil }, "fail it over"},
		{func(e *evidence) { e.Source.Provisioning = messages.Failed }, "in ERROR"},
		{func(e *evidence) { e.Migration.From = "f5" }, `one of "f5"`},
		{func(e *evidence) { e.Migration.From, e.Refusals = "ovn", []string{"connection_limit"} }, ""},
		{func(e *evidence) { e.Migration.From, e.Intent.VIPSettings.GroupIDs = "ovn", []string{"g"} }, "vip_sg_ids"},
	} {
		e := sound()
		c.change(&e)
		blockers := strings.Join(judge(e).Blockers, "; ")
		assert.Contains(t, blockers, c.blocker)
		assert.Equal(t, c.blocker == "", blockers == "", blockers)
	}
}
