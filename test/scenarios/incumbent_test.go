package scenarios

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/chaos/steps"
	"ovnlb/test/cloud"
)

// inherited makes a load balancer of one listener as ovn-octavia-provider leaves it, after any
// edits to its row. Its members are all on home.
func (s *scene) inherited(lb *cloud.LoadBalancer, edits ...func(ovsdb.Row)) *cloud.LoadBalancer {
	require.NoError(s.t, s.Unattended().CreateLoadBalancer(lb))
	report := lb.Report(messages.Status{Provisioning: messages.Active, Operating: messages.Online})
	listener, pool, health := lb.Listeners[0], lb.Pools[0], messages.Online
	if pool.Monitor == nil {
		health = messages.NoMonitor
	}
	var members, statuses, endpoints []string
	for i, m := range pool.Members {
		report[messages.KindMember][i].Operating = health
		members = append(members, fmt.Sprintf("member_%s_%s:%d_%s", m.ID, m.Address, m.Port, m.SubnetID))
		statuses = append(statuses, fmt.Sprintf("%q: %q", m.ID, health))
		endpoints = append(endpoints, endpoint(m.Address, m.Port))
	}
	require.NoError(s.t, s.Octavia.Merge(report))
	row := ovsdb.Row{
		"name": lb.ID, "protocol": "tcp", "selection_fields": ovsdb.Set[string]{"ip_dst", "ip_src", "tp_dst", "tp_src"},
		"vips": ovsdb.Map{front(lb): strings.Join(endpoints, ",")},
		"external_ids": ovsdb.Map{
			"enabled": "True", "neutron:vip": lb.Address, "neutron:vip_port_id": lb.PortID,
			"listener_" + listener.ID: "80:pool_" + pool.ID, "pool_" + pool.ID: strings.Join(members, ","),
			"neutron:member_status": "{" + strings.Join(statuses, ", ") + "}",
			"ls_refs":               fmt.Sprintf("{%q: %d}", cloud.OVNName(s.home.NetworkID), 1+len(members)),
			"lr_ref":                cloud.OVNName(s.router),
		},
	}
	var checks []ovsdb.Operation
	if monitor := pool.Monitor; monitor != nil {
		row["health_check"], row["external_ids"].(ovsdb.Map)["octavia:healthmonitors"] = ovsdb.NamedUUID("check"), `["`+monitor.ID+`"]`
		checks = append(checks, ovsdb.Insert("Load_Balancer_Health_Check", "check", ovsdb.Row{
			"vip": front(lb), "options": ovsdb.Map{"interval": "5", "timeout": "3", "success_count": "2", "failure_count": "3"},
			"external_ids": ovsdb.Map{"octavia:healthmonitor": monitor.ID, "octavia:pool_id": pool.ID, "octavia:vip": lb.Address},
		}))
	}
	for _, edit := range edits {
		edit(row)
	}
	s.insertRow(row, checks...)
	return lb
}

// stampedWith makes the row one of ovnlb's, with this record, as docs/storage.md describes it.
func stampedWith(record string) func(ovsdb.Row) {
	return func(row ovsdb.Row) {
		keys := row["external_ids"].(ovsdb.Map)
		keys["ovnlb:record"] = record
		digested := "tcp\x00"
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			if !slices.Contains([]string{"ls_refs", "lr_ref", "neutron:member_status"}, key) {
				digested += key + "\x00" + keys[key] + "\x00"
			}
		}
		keys["ovnlb:stamp"] = fmt.Sprintf("%.16x", sha256.Sum256([]byte(digested)))
	}
}

// insertRow attaches the row to the router and its networks.
func (s *scene) insertRow(row ovsdb.Row, further ...ovsdb.Operation) {
	attach := ovsdb.Mutation{"load_balancer", "insert", ovsdb.NamedUUID("new")}
	s.NB.Commit(append(further,
		ovsdb.Insert("Load_Balancer", "new", row),
		ovsdb.Mutate("Logical_Router", cloud.Named(cloud.OVNName(s.router)), attach),
		ovsdb.Mutate("Logical_Switch", cloud.Named(cloud.OVNName(s.home.NetworkID)), attach),
		ovsdb.Mutate("Logical_Switch", cloud.Named(cloud.OVNName(s.routed.NetworkID)), attach),
	)...)
}

// probedFrom maps servers to a probe port as old releases did, with no brackets around IPv6.
func probedFrom(source cloud.Port, servers ...cloud.Port) func(ovsdb.Row) {
	mappings := ovsdb.Map{}
	for _, server := range servers {
		mappings[server.Address()] = server.ID + ":" + source.Address()
	}
	return func(row ovsdb.Row) { row["ip_port_mappings"] = mappings }
}

func (s *scene) probePort(subnet cloud.Subnet) cloud.Port {
	name := "ovn-lb-hm-" + subnet.ID
	return s.Neutron.AddPort(subnet.Port(name, "ovn-lb-hm:distributed", name))
}

func TestFirstStartWritesNothingAndLaterOnesCallNobody(t *testing.T) {
	s := newScene(t, cloud.Options{}, sweeping)
	plain := s.inherited(s.web())
	checked := s.inherited(monitored(s.web()), probedFrom(s.probePort(s.home), s.servers[:2]...))
	// Not what ovnlb would write, but changing it could change traffic.
	quirky := s.inherited(s.web(), func(row ovsdb.Row) {
		delete(row, "selection_fields")
		delete(row["external_ids"].(ovsdb.Map), "neutron:member_status")
	})
	witness, statuses := s.Witness(), s.record(isStatus)

	s.start()
	s.awaitSweeps()
	assert.Zero(t, witness.Writes())
	assert.Empty(t, statuses())

	own := s.create(monitored(s.web()))
	s.awaitSweeps()
	s.stop()
	s.Configure(unaided)
	writes, commits := witness.Writes(), s.count(steps.Commit)
	runUntilAtRest := func() {
		s.start()
		s.awaitRest(plain.ID, checked.ID, quirky.ID, own.ID)
		s.stop()
	}
	// The last call of the daemon that swept may arrive after it has stopped, and so during this run.
	runUntilAtRest()
	calls := s.record(func(cloud.Call) bool { return true })
	runUntilAtRest()

	assert.Empty(t, calls())
	assert.Zero(t, commits())
	assert.Equal(t, writes, witness.Writes())
}

func TestInheritedLoadBalancerFollowsHealthAndIsAdoptedByARequest(t *testing.T) {
	s := newScene(t, cloud.Options{})
	lb := s.inherited(monitored(s.web()), probedFrom(s.probePort(s.home), s.servers[:2]...))
	s.start()
	before := s.row(lb)

	s.probe(s.servers[0], "tcp", "offline")
	s.awaitOperating(lb.ID, messages.Degraded)
	assert.NotContains(t, s.row(lb).ExternalIDs, "ovnlb:stamp")

	s.finish(lb, s.CreateMember(lb.Pools[0].ID, s.servers[2].Member(backendPort)))
	after := s.row(lb)
	assert.Equal(t, before.UUID, after.UUID)
	assert.Equal(t, backends(s.servers...), after.VIPs[front(lb)])
	assert.Contains(t, after.ExternalIDs, "ovnlb:stamp")
	s.converge()
}

func TestUnparsableRowIsReportedAndHarmsNoOther(t *testing.T) {
	s := newScene(t, cloud.Options{}, sweeping)
	broken := s.web()
	s.inherited(broken, func(row ovsdb.Row) { row["external_ids"].(ovsdb.Map)["pool_"+broken.Pools[0].ID] = "member_?" })
	before := s.row(broken)
	s.start()

	s.create(s.web())
	s.awaitSweeps()

	assert.Equal(t, before, s.row(broken))
	if problem := s.actor(broken.ID).LastError; assert.NotNil(t, problem) {
		assert.Contains(t, problem.Text, "cannot be parsed")
	}
}

func TestMaintenanceReownsProbePortsOnlyWhereTheyStayLocal(t *testing.T) {
	for name, options := range neutrons {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, options)
			probe := s.Neutron.AddPort(s.home.Port("ovn-lb-hm-"+s.home.ID, "network:distributed", ""))
			metadata := s.Neutron.AddPort(s.home.Port("", "network:distributed", "ovnmeta-"+s.home.NetworkID))
			s.inherited(monitored(s.web()), probedFrom(probe, s.servers[:2]...))
			wantOwner, wantDevice, wantRevision := "ovn-lb-hm:distributed", probe.Name, 2
			if options.OldNeutron {
				wantOwner, wantDevice, wantRevision = probe.DeviceOwner, "", 3
			}

			s.start()

			s.eventually(func(t *assert.CollectT) {
				now, _ := s.Neutron.Port(probe.ID)
				assert.Equal(t, []any{wantOwner, wantDevice, wantRevision}, []any{now.DeviceOwner, now.DeviceID, now.Revision})
			})
			assert.Equal(t, "localport", s.NB.Select("Logical_Switch_Port", cloud.Named(probe.ID))[0].Text("type"))
			untouched, _ := s.Neutron.Port(metadata.ID)
			assert.Equal(t, metadata, untouched)
		})
	}
}

func TestMaintenanceMarksVIPPortsButNotSomeoneElses(t *testing.T) {
	for name, options := range neutrons {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, options, sweeping)
			unmarked, attached := s.inherited(s.web()), s.web()
			attached.ID = cloud.NewID()
			attached.PortID = s.Neutron.AddPort(s.home.Port("ovn-lb-vip-"+attached.ID, "", "some-server")).ID
			s.inherited(attached)
			updates := s.record(toNeutron(http.MethodPut, "ports"))

			s.start()

			s.eventually(func(t *assert.CollectT) {
				port, _ := s.Neutron.Port(unmarked.PortID)
				assert.Equal(t, []string{vipOwner(options), "lb-" + unmarked.ID}, []string{port.DeviceOwner, port.DeviceID})
			})
			s.awaitSweeps()
			assert.Len(t, updates(), 1)
		})
	}
}

func TestMaintenanceBracketsIPv6MappingsAndLeavesIPv4Alone(t *testing.T) {
	for name, options := range neutrons {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, options)
			home6 := s.Neutron.AddSubnet(s.home, "fd00::/64")
			server, source, six := s.Neutron.AddServers(home6, 1)[0], s.probePort(home6), home6.LoadBalancer()
			six.Serve("TCP", 80, server.Member(backendPort))
			s.inherited(monitored(six), probedFrom(source, server))
			four := s.inherited(monitored(s.web()), probedFrom(s.probePort(s.home), s.servers[:2]...))
			before, witness := s.row(four), s.Witness()

			s.start()

			want := map[string]string{"[" + server.Address() + "]": server.ID + ":[" + source.Address() + "]"}
			s.eventually(func(t *assert.CollectT) { assert.Equal(t, want, s.rows(six)[0].Mappings) })
			s.awaitRest(four.ID, six.ID)
			assert.Equal(t, before, s.row(four))
			assert.Equal(t, 1, witness.Writes())
		})
	}
}

func TestRowsWhoseProtocolTheIncumbentsSyncConfusedAreNotOnlineAndAreRebuilt(t *testing.T) {
	s := newScene(t, cloud.Options{}, verifying)
	lb := s.web()
	lb.Serve("UDP", 53)
	var first ovsdb.Row
	s.inherited(lb, func(row ovsdb.Row) { row["protocol"], first = "udp", row })
	s.insertRow(first)
	mend := s.Break(cloud.OctaviaAPI, cloud.ErrHangUp)

	s.start()

	s.until(func() bool { return s.actor(lb.ID).StatusTree != nil }, "no actor")
	assert.Equal(t, messages.Down, s.actor(lb.ID).StatusTree.Status)
	mend()
	s.converge()
}
