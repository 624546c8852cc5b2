package ovn

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

func migration(phase messages.Phase, lock string) messages.Migration {
	return messages.Migration{LoadBalancerID: "lb1", From: "amphora", Phase: phase, Lock: lock, NetworkID: "n1", VIPs: []netip.Addr{address(1, 100)}}
}

func TestOfTwoCommandsOnlyOneRecordsEachStep(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.nbctl("init")
	var present messages.Migration
	for _, phase := range []messages.Phase{messages.Preparing, messages.Moved} {
		results := make(chan error)
		for lock, daemon := range map[string]*rig{"a": r.another(), "b": r.another()} {
			change := messages.RecordRequest{Old: present, New: migration(phase, string(phase)+lock)}
			go func() { results <- daemon.RecordMigration("lb1", change) }()
		}

		first, second := <-results, <-results

		if first != nil {
			first, second = second, first
		}
		require.NoError(t, first)
		require.ErrorIs(t, second, messages.ErrConflict)
		require.NoError(t, r.Refresh())
		present = r.Migration("lb1")
		require.Equal(t, phase, present.Phase)
	}
	require.NoError(t, r.RecordMigration("lb1", messages.RecordRequest{Old: present}))
	assert.Zero(t, r.another().Migration("lb1"))
}

// An announcement would take the address from the amphora before any proxy serves it.
func TestAReusedVIPIsAnnouncedOnlyIfNoAmphoraHasIt(t *testing.T) {
	t.Parallel()
	for _, migrating := range []bool{false, true} {
		r := newRig(t)
		r.nbctl(`ls-add neutron-n1 -- lsp-add neutron-n1 old -- set Logical_Switch_Port old external_ids:"neutron:cidrs"="10.0.1.100/24" ` +
			`external_ids:"neutron:network_name"=neutron-n1 -- ` +
			`lr-add neutron-r -- lrp-add neutron-r lrp-r fa:16:3e:00:00:02 10.0.1.1/24 -- set Logical_Router_Port lrp-r external_ids:"neutron:network_name"=neutron-n1`)
		r.nbctl("lsp-del old")
		due := []ReusedAddress{{NetworkID: "n1", Address: address(1, 100), MAC: "fa:16:3e:00:00:02"}}
		if migrating {
			require.NoError(t, r.RecordMigration("lb1", messages.RecordRequest{New: migration(messages.Preparing, "a")}))
			due = nil
		}

		require.NoError(t, r.Commit(r.plan(sample(1))))

		require.NoError(t, r.Refresh())
		r.mu.Lock()
		assert.Equal(t, due, r.reused)
		r.mu.Unlock()
	}
}

func TestAnAnnouncementCountsAfterItsPortHasGone(t *testing.T) {
	t.Parallel()
	r, m := newRig(t), migration(messages.Restoring, "a")
	m.Amphorae = []messages.Amphora{{MAC: "fa:16:3e:00:00:09"}}
	announced := func() (is bool) {
		r.Read(func(view View) { is = view.Announced(m) })
		return is
	}
	r.nbctl("ls-add neutron-n1")
	require.NoError(t, r.RecordMigration("lb1", messages.RecordRequest{New: m}))
	var portID string
	r.Read(func(view View) { portID = view.announcements(m)[0].PortID })
	r.nbctl("lsp-add neutron-n1 %s", portID)
	require.False(t, announced())

	r.nbctl("set Logical_Switch_Port %s up=true", portID)
	r.nbctl("lsp-del %s", portID)

	assert.True(t, announced())
}

func TestALocalnetPortIsKnownByItsPresentName(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.nbctl("ls-add neutron-vlan -- lsp-add neutron-vlan provnet-old -- lsp-set-type provnet-old localnet")

	r.nbctl("set Logical_Switch_Port provnet-old name=provnet-new")

	r.Read(func(view View) { assert.Equal(t, []string{"provnet-new"}, view.Localnets("vlan")) })
}
