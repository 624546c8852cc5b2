package main

import (
	"fmt"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/actors/inspect"
	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

func TestStatus(t *testing.T) {
	s := newSite(t, nil)
	s.serve()
	lb := s.web("shop\x1b[2J\nforged line")
	s.failProbe(lb, 1)
	const escaped = `shop\\x1b\[2J\\nforged line`

	assert.Regexp(t, fmt.Sprintf(`(?m)^%s +%s +%s +DEGRADED +1 +2/3 `, lb.ID, escaped, lb.Address), s.succeed("status"))

	tree := s.succeed("status", lb.ID)
	assert.Regexp(t, "^load balancer "+escaped, tree)
	assert.Contains(t, tree, "└─ listener tcp/80  DEGRADED")
	assert.Contains(t, tree, "├─ member "+s.servers[1].Address()+":8080  ERROR")
	assert.Contains(t, tree, "└─ member "+s.servers[2].Address()+":8080  ONLINE")
	assert.Contains(t, tree, "followed a change: "+s.servers[1].Address()+":8080 is ERROR\n")

	var actor inspect.Actor
	require.NoError(t, json.Unmarshal([]byte(s.succeed("status", "--json", lb.ID)), &actor))
	assert.Equal(t, lb.Name, actor.StatusTree.Name)
	assert.Equal(t, messages.Degraded, actor.StatusTree.Status)

	assert.Contains(t, s.succeed("__complete", "status", lb.ID[:2]), lb.ID+"\tshop")

	output, status := s.run("status", "nobody")
	assert.Equal(t, 1, status)
	assert.Equal(t, "ovnlb: \"nobody\" not found\n", output)
}

func TestCommandsSayThatTheDaemonIsNotRunning(t *testing.T) {
	s := newSite(t, nil)
	for _, command := range [][]string{{"status"}, {"explain", "any"}, {"sync"}} {
		output, status := s.run(command...)
		assert.Equal(t, 1, status)
		assert.Contains(t, output, "cannot reach the daemon")
		assert.Contains(t, output, s.Socket)
	}
}

func TestExplain(t *testing.T) {
	s := newSite(t, nil)
	s.serve()
	lb := s.web("shop")
	pool, members := lb.Pools[0], lb.Pools[0].Members
	explain := func(id string) string { return s.succeed("explain", id) }
	add := func(member *cloud.Member) string {
		s.finish(lb, s.CreateMember(pool.ID, member))
		return member.ID
	}

	assert.Contains(t, explain(members[0].ID), "gets its share")

	s.failProbe(lb, 1)
	assert.Contains(t, explain(members[1].ID), "gets no traffic:\n  - its probe has been failing since 20")

	s.finish(lb, s.Update(members[2].ID, cloud.Fields{"admin_state_up": false}))
	assert.Contains(t, explain(members[2].ID), "the member is disabled")

	assert.Contains(t, explain(add(&cloud.Member{Address: "10.0.1.250", Port: 8080, SubnetID: cloud.Ref(s.home.ID)})),
		"no port has the address 10.0.1.250")

	island := s.Neutron.AddServers(s.Neutron.AddNetwork("10.0.9.0/24"), 1)[0]
	assert.Contains(t, explain(add(island.Member(8080))), "no router joins its subnet to the VIP's")

	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"allowed_cidrs": []string{"192.0.2.0/24"}}))
	assert.Contains(t, explain(members[0].ID), "port 80 is filtered: it accepts only sources in {192.0.2.0/24}")

	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"admin_state_up": false}))
	assert.Contains(t, explain(members[0].ID), "listener "+lb.Listeners[0].ID+" is disabled")

	var answer explanations
	require.NoError(t, json.Unmarshal([]byte(s.succeed("explain", "--json", lb.ID)), &answer))
	assert.Len(t, answer.Members, 5)
}

func TestSyncPrintsADiffAndASummary(t *testing.T) {
	s := newSite(t, cloud.Settings{"ovnlb.sweep_interval": "3600", "ovnlb.settle_time": "3600"})
	s.serve()
	lb := s.web("shop")
	s.NB.Commit(ovsdb.Delete("Load_Balancer", ovsdb.Equal("name", lb.ID)))

	plan := s.succeed("sync", "--dry-run")
	assert.Contains(t, plan, "[1/1] "+lb.ID+" changed\n")
	assert.Contains(t, plan, "+ vips `"+lb.Address+":80` = `"+s.servers[0].Address()+":8080,")
	assert.Contains(t, plan, "nothing was changed")
	assert.Empty(t, s.Balancers(cloud.Named(lb.ID)))

	assert.Contains(t, s.succeed("sync", "--filter", "name=other"), "0 unchanged, 0 changed")
	assert.Contains(t, s.succeed("sync", lb.ID), "0 unchanged, 1 changed")
	assert.Len(t, s.Balancers(cloud.Named(lb.ID)), 1)
	assert.Contains(t, s.succeed("sync"), "1 unchanged, 0 changed")
}
