package scenarios

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

var quickHostChecks = cloud.Settings{"ovnlb.host_check_interval": "1"}

// onTwoHosts creates a monitored load balancer whose members pass their probes, each on a host of its own.
func (s *scene) onTwoHosts() (lb *cloud.LoadBalancer, first, second *cloud.Chassis) {
	first, second = s.AddChassis("first"), s.AddChassis("second")
	first.Run(s.servers[0])
	second.Run(s.servers[1])
	s.probe(s.servers[0], "tcp", "online")
	s.probe(s.servers[1], "tcp", "online")
	return s.create(monitored(s.web())), first, second
}

// answerUntil plays ovn-northd and the chassis that are alive, until the pool's members have these statuses.
func (s *scene) answerUntil(lb *cloud.LoadBalancer, alive []*cloud.Chassis, want ...messages.Operating) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		s.PassOnRise()
		for _, chassis := range alive {
			chassis.Answer()
		}
		for i, member := range lb.Pools[0].Members {
			assert.Equal(t, want[i], s.Octavia.Status(member.ID).Operating)
		}
	})
}

func (s *scene) awaitBackends(lb *cloud.LoadBalancer, servers ...cloud.Port) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) { assert.Equal(t, backends(servers...), s.row(lb).VIPs[front(lb)]) })
}

func (s *scene) auxiliaryRows() (names []string) {
	for _, row := range s.Balancers() {
		if strings.HasPrefix(row.Name, "ovnlb-") {
			names = append(names, row.Name)
		}
	}
	return names
}

func TestMemberWhosePortIsDownLeavesAndReturns(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))

	s.SetUp(s.servers[0], false)
	s.awaitOperating(lb.Pools[0].Members[0].ID, messages.Down)
	s.awaitBackends(lb, s.servers[1])
	s.converge()

	s.SetUp(s.servers[0], true)
	s.awaitOperating(lb.Pools[0].Members[0].ID, messages.Offline)
	s.probe(s.servers[0], "tcp", "online")
	s.awaitBackends(lb, s.servers[:2]...)
	s.converge()
	assert.Empty(t, s.auxiliaryRows())
}

func TestMemberOfASilentHostStaysOutAcrossARestart(t *testing.T) {
	s := running(t, quickHostChecks)
	lb, first, second := s.onTwoHosts()
	s.answerUntil(lb, []*cloud.Chassis{first}, messages.Online, messages.Down)
	s.awaitBackends(lb, s.servers[0])
	s.converge()

	s.stop()
	s.PassOnRise()
	first.Answer()
	s.Configure(cloud.Settings{"ovnlb.host_check_interval": "3600"})
	witness := s.Witness()
	s.start()
	s.awaitRest(lb.ID)
	s.converge()
	assert.Zero(t, witness.Writes())

	second.Answer()
	s.awaitOperating(lb.ID, messages.Online)
	s.awaitBackends(lb, s.servers[:2]...)
}

func TestMemberReturnsWhenItIsEvacuatedFromASilentHost(t *testing.T) {
	s := running(t, quickHostChecks)
	lb, first, _ := s.onTwoHosts()
	s.answerUntil(lb, []*cloud.Chassis{first}, messages.Online, messages.Down)

	first.Run(s.servers[1])

	s.answerUntil(lb, []*cloud.Chassis{first}, messages.Online, messages.Online)
	s.awaitBackends(lb, s.servers[:2]...)
}

func TestHostsAreAskedOnlyForMonitoredMembersAndOnlyIfAllowed(t *testing.T) {
	for name, interval := range map[string]string{"without a monitor": "1", "switched off": "0"} {
		t.Run(name, func(t *testing.T) {
			s := running(t, cloud.Settings{"ovnlb.host_check_interval": interval})
			s.AddChassis("only").Run(s.servers[2])
			if interval == "0" {
				s.create(monitored(s.web()))
			} else {
				s.create(s.web())
			}
			// assert.Never can leave a call running when the test ends, and this one needs the databases.
			for began := time.Now(); time.Since(began) < 3*time.Second; time.Sleep(100 * time.Millisecond) {
				require.Zero(t, s.PassOnRise())
			}
		})
	}
}

func TestHostsAreAskedAtOnceToConfirmAPrimer(t *testing.T) {
	s := running(t, cloud.Settings{"ovnlb.host_check_interval": "3600"})
	s.AddChassis("only").Run(s.servers[0])

	s.Probe("offline", cloud.Backend{Server: s.servers[1], Port: stored.PrimerPort, Protocol: "tcp"})

	s.until(func() bool { return s.PassOnRise() == 1 }, "nb_cfg has not risen")
}

func TestDaemonWithoutTheLockKeepsAMemberOut(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))
	s.SetUp(s.servers[0], false)
	s.awaitBackends(lb, s.servers[1])
	other := s.addController()
	other.start()

	s.finish(lb, other.CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)))

	assert.Equal(t, backends(s.servers[1:]...), s.row(lb).VIPs[front(lb)])
	s.converge()
}

func TestAuxiliaryRowsAreRepairedAndGoWithTheirLoadBalancer(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))
	s.SetUp(s.servers[0], false)
	s.awaitBackends(lb, s.servers[1])
	names := s.auxiliaryRows()
	require.Len(t, names, 2)

	s.NB.Commit(ovsdb.Delete("Load_Balancer", cloud.Named(names[0])))
	s.NB.Commit(ovsdb.Update("Load_Balancer", cloud.Named(names[1]), ovsdb.Row{"vips": ovsdb.Map{}}))
	s.converge()

	// An earlier provider deletes only the main rows.
	s.stop()
	s.NB.Commit(ovsdb.Delete("Load_Balancer", cloud.Named(lb.ID)))
	require.NoError(t, s.Octavia.Merge(lb.Report(messages.Status{Provisioning: messages.Deleted})))
	s.start()
	s.until(func() bool { return len(s.auxiliaryRows()) == 0 }, "auxiliary rows are left")
}

func TestMemberIsFoundBehindTheRouter(t *testing.T) {
	s := running(t)
	lb := s.create(monitored(s.web()))
	servers := s.Neutron.AddServers(s.routed, 2)
	misnamed, unnamed := servers[0].Member(backendPort), servers[1].Member(backendPort)
	misnamed.SubnetID, unnamed.SubnetID = cloud.Ref(s.home.ID), ""

	s.finish(lb, s.CreateMember(lb.Pools[0].ID, misnamed))
	s.finish(lb, s.CreateMember(lb.Pools[0].ID, unnamed))

	assert.Equal(t, messages.Online, s.Octavia.Status(lb.ID).Operating)
	assert.Len(t, s.row(lb).Mappings, 4)
	s.converge()
	s.finish(lb, s.Delete(misnamed.ID))
	s.finish(lb, s.Delete(unnamed.ID))
	assert.Empty(t, s.ports(messages.ProbePortName(s.routed.ID)))
}

func TestMemberWithoutASubnetIsRefusedIfTwoPortsHaveItsAddress(t *testing.T) {
	s := running(t)
	server := s.Neutron.AddServers(s.routed, 1)[0]
	twinSubnet := s.Neutron.AddNetwork("10.2.0.0/16")
	s.Neutron.AddRouter(s.home, twinSubnet)
	twin := twinSubnet.Port("", "compute:nova", "vm")
	twin.FixedIPs[0].Address = server.FixedIPs[0].Address
	s.Neutron.AddPort(twin)
	lb := s.create(s.web())
	member := server.Member(backendPort)
	member.SubnetID = ""

	assert.ErrorContains(t, s.CreateMember(lb.Pools[0].ID, member), "each of the networks")
}

func TestProviderVIPCentralisesMembersFloatingIPs(t *testing.T) {
	s := running(t)
	s.associate(s.servers[0].ID)
	lb := s.public.LoadBalancer()
	lb.Serve("TCP", 80, s.servers[0].Member(backendPort))

	s.create(lb)
	assert.Empty(t, s.NB.Select("NAT")[0].Text("logical_port"))
	s.converge()
	s.finish(lb, s.Delete(lb.Pools[0].Members[0].ID))
	s.converge()
}

func TestTrialEndsInTimeForAMemberThatNeverPasses(t *testing.T) {
	s := running(t)
	s.SetUp(s.servers[0], true)
	s.probe(s.servers[0], "tcp", "offline")
	lb := s.web()
	lb.Pools[0].Monitor = &cloud.Monitor{Delay: 1, Timeout: 1}

	s.create(lb)

	s.awaitOperating(lb.Pools[0].Members[0].ID, messages.Down)
	s.converge()
}

func TestAMonitorIsActiveOnlyOnceItIsInForce(t *testing.T) {
	s := running(t)
	s.SetUp(s.servers[0], true)
	lb := s.create(s.web())

	require.NoError(t, s.CreateMonitor(lb.Pools[0].ID, &cloud.Monitor{}))

	s.until(func() bool { return s.actor(lb.ID).State == "waiting for the first probes" }, "it does not wait")
	assert.Equal(t, messages.PendingUpdate, s.provisioning(lb.ID))
	s.probe(s.servers[0], "tcp", "online")
	s.finish(lb, nil)
	assert.NotEmpty(t, s.row(lb).Checks)
}

func TestAMembersStatusFollowsTheRulesOfItsGroup(t *testing.T) {
	s := running(t)
	rule := func(group, match, action string, priority int) []ovsdb.Operation {
		return []ovsdb.Operation{
			ovsdb.Insert("ACL", "rule", ovsdb.Row{"direction": "to-lport", "priority": priority, "match": match, "action": action}),
			ovsdb.Mutate("Port_Group", cloud.Named(group), ovsdb.Mutation{"acls", "insert", ovsdb.NamedUUID("rule")}),
		}
	}
	s.NB.Commit(
		ovsdb.Insert("Port_Group", "", ovsdb.Row{"name": "neutron_pg_drop"}), ovsdb.Insert("Port_Group", "", ovsdb.Row{"name": "pg_web_1"}),
		ovsdb.Mutate("Logical_Switch_Port", cloud.Named(s.servers[0].ID),
			ovsdb.Mutation{"external_ids", "delete", ovsdb.Set[string]{"neutron:security_group_ids"}},
			ovsdb.Mutation{"external_ids", "insert", ovsdb.Map{"neutron:security_group_ids": "web-1"}}),
	)
	s.NB.Commit(rule("neutron_pg_drop", "outport == @neutron_pg_drop && ip", "drop", 1001)...)
	s.SetUp(s.servers[0], true)
	s.probe(s.servers[0], "tcp", "online")
	lb := s.create(monitored(s.web()))
	member := lb.Pools[0].Members[0].ID
	s.awaitOperating(member, messages.Down)

	s.NB.Commit(rule("pg_web_1", "outport == @pg_web_1 && ip4 && tcp", "allow-related", 1002)...)

	s.awaitOperating(member, messages.Online)
}
