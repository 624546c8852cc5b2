package ovn

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/ovn/lb/explain"
	"ovnlb/test/ovsdbtest"
)

func TestExplainReadsSecurityGroupsAndTheSouthboundCopy(t *testing.T) {
	r := newRig(t)
	nbctl := func(arguments ...string) {
		ovsdbtest.Run(t, "ovn-nbctl", append([]string{"--db=" + r.nb.Endpoint}, arguments...)...)
	}
	sbctl := func(arguments ...string) {
		ovsdbtest.Run(t, "ovn-sbctl", append([]string{"--db=" + r.sb.Endpoint}, arguments...)...)
	}
	r.nbctl(`ls-add neutron-n1 -- lsp-add neutron-n1 vm -- set Logical_Switch_Port vm ` +
		`addresses="fa:16:3e:00:00:01\u002010.0.1.11" external_ids:"neutron:network_name"=neutron-n1`)
	nbctl("pg-add", "pg_sg", "vm", "--", "set", "Port_Group", "pg_sg", `external_ids:"neutron:security_group_id"=sg`)
	nbctl("acl-add", "pg_sg", "to-lport", "1001", "outport == @pg_sg && ip", "drop")
	nbctl("acl-add", "pg_sg", "from-lport", "1002", "inport == @pg_sg && ip4", "allow-related")
	unmonitored := sample(1)
	unmonitored.Pools[0].Monitor = nil
	require.NoError(t, r.Commit(r.plan(unmonitored)))
	explain := func() explain.Explanation { return r.Explain("lb1", "m1")[0] }
	assert.Equal(t, []string{"its security group sg admits no client on TCP port 80"}, explain().Obstacles)

	nbctl("create", "Address_Set", "name=ag_all_ip4", `addresses="0.0.0.0/0"`)
	nbctl("acl-add", "pg_sg", "to-lport", "1002", "outport == @pg_sg && ip4 && ip4.src == $ag_all_ip4", "allow-related")
	sbctl("init")
	_, err := r.Databases.sb.Transact() // after which the cache has the new row
	require.NoError(t, err)
	stalled := explain()
	require.Len(t, stalled.Obstacles, 1)
	assert.Contains(t, stalled.Obstacles[0], "ovn-northd is stopped")

	sbctl("create", "Load_Balancer", "name=lb1", "protocol=tcp", `vips={"10.0.1.100:80"="10.0.1.11:80"}`)
	assert.Empty(t, explain().Obstacles)
	assert.Subset(t, explain().Checked, []string{"ovn-northd", "its security groups"})
}
