package ovn

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/ovsdbtest"
)

func TestAFloatingIPIsCentralisedAfterItsClientsAndIsStatelessOnlyMeanwhile(t *testing.T) {
	t.Parallel()
	for neutrons, afterwards := range map[string]string{"stateless=false": "", "stateless=true": "stateless=true"} {
		r, m := newRig(t), migration(messages.Announcing, "a")
		m.VIPPortID, m.Distributed = "vip", true
		r.nbctl(`lr-add r -- --id=@n create NAT type=dnat_and_snat external_ip=203.0.113.9 logical_ip=10.0.1.100 logical_port=vip `+
			`external_mac="fa:16:3e:00:00:09" options:%s -- add Logical_Router r nat @n`, neutrons)
		rule := func() string {
			return strings.TrimSpace(ovsdbtest.Run(t, "ovn-nbctl", "--db="+r.nb.Endpoint, "--bare", "--columns=external_mac,options", "list", "NAT"))
		}
		began := time.Now()
		require.NoError(t, r.RecordMigration("lb1", messages.RecordRequest{New: m}))
		r.Read(func(view View) {
			assert.Empty(t, view.centraliseVIP(m, began.Add(clientsLead)), "no agent has announced it yet")
			assert.NotEmpty(t, view.centraliseVIP(m, time.Now().Add(announcementPatience)))
		})

		_, err := r.another().CentraliseMigratingVIPs() // A new daemon does not wait.
		require.NoError(t, err)
		assert.Equal(t, "stateless=true", rule())

		moving := m
		moving.Phase = messages.Moving
		require.NoError(t, r.RecordMigration("lb1", messages.RecordRequest{Old: m, New: moving}))
		require.NoError(t, r.Divert(moving))
		assert.Equal(t, afterwards, rule())
	}
}
