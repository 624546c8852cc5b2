package scenarios

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

func TestNeutronOutageIsWaitedOut(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	for _, request := range []func() error{
		func() error { return s.CreateMonitor(lb.Pools[0].ID, &cloud.Monitor{}) },
		func() error { return s.Delete(lb.ID) },
	} {
		mend := s.Break(cloud.NeutronAPI, cloud.HTTPError(http.StatusServiceUnavailable))
		before := s.Calls(cloud.NeutronAPI)
		require.NoError(t, request())
		s.until(func() bool { return s.Calls(cloud.NeutronAPI) > before+2 }, "no retry")
		assert.True(t, s.provisioning(lb.ID).Pending())

		mend()

		s.finish(lb, nil)
		s.converge()
	}
}

func TestRefusedPortDeletionEndsInADeletableError(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	mend := s.failing(toNeutron(http.MethodDelete, lb.PortID), cloud.ErrNeutronRefuses)

	s.finish(lb, s.Delete(lb.ID))
	assert.Equal(t, messages.Failed, s.provisioning(lb.ID))

	mend()
	s.finish(lb, s.Delete(lb.ID))
	assert.Equal(t, messages.Deleted, s.provisioning(lb.ID))
	s.converge()
}

func TestVIPPortWhoseReplyWasLostIsNotLeft(t *testing.T) {
	s := running(t)
	mend := s.Intercept(func(call cloud.Call, serve func()) error {
		if serve(); toNeutron(http.MethodPost, "ports")(call) {
			return cloud.ErrHangUp
		}
		return nil
	})
	lb := s.web()
	lb.Address = "10.1.0.200"

	require.Error(t, s.CreateLoadBalancer(lb))
	assert.Empty(t, s.ports("ovn-lb-vip-"))

	mend()
	lb.ID = ""
	s.create(lb)
	s.converge()
}

func TestUsersPortIsUntouchedAcrossARestart(t *testing.T) {
	s := running(t, sweeping)
	port := s.Neutron.AddPort(s.home.Port("my-own-vip", "", ""))
	lb := s.web()
	lb.PortID = port.ID
	s.create(lb)
	s.stop()
	s.start()

	s.finish(lb, s.Delete(lb.ID))

	s.awaitSweeps()
	after, _ := s.Neutron.Port(port.ID)
	assert.Equal(t, port, after)
	s.converge()
}

func TestVIPPortHasAnOwnerOnlyWhereThatIsSafe(t *testing.T) {
	for name, options := range neutrons {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, options)
			s.start()

			lb := s.create(s.web())

			port, _ := s.Neutron.Port(lb.PortID)
			assert.Equal(t, "lb-"+lb.ID, port.DeviceID)
			assert.Equal(t, vipOwner(options), port.DeviceOwner)
		})
	}
}

// vipOwner is empty where OVN would answer ARP for an owned port, and so cut off its network's clients.
func vipOwner(options cloud.Options) string {
	if options.OldNeutron {
		return ""
	}
	return "ovn-lb:vip"
}

func TestVIPPortLosesItsOwnerWhenThatStopsBeingSafe(t *testing.T) {
	s := running(t)
	lb := s.create(s.web())
	for _, c := range []struct{ ignoreDown, owner string }{{"true", ""}, {"false", "ovn-lb:vip"}} {
		global := ovsdb.Is(s.NB.Select("NB_Global")[0].Text("_uuid"))
		s.NB.Commit(ovsdb.Update("NB_Global", global, ovsdb.Row{"options": ovsdb.Map{"ignore_lsp_down": c.ignoreDown}}))

		s.eventually(func(t *assert.CollectT) {
			port, _ := s.Neutron.Port(lb.PortID)
			assert.Equal(t, c.owner, port.DeviceOwner)
		})
	}
}

func TestProbePortCountsAgainstTheSubnetsOwner(t *testing.T) {
	s := running(t)
	s.Neutron.LimitPorts(2)
	for i := range 3 {
		subnet := s.Neutron.AddNetwork(fmt.Sprintf("10.9.%d.0/24", i))
		server := subnet.Port("", "compute:nova", cloud.NewID())
		server.ProjectID = fmt.Sprint("project", i)
		s.Neutron.Give(subnet, server.ProjectID)
		s.Neutron.Share(subnet, cloud.AsShared, "*")
		lb := s.home.LoadBalancer()
		lb.ProjectID = fmt.Sprint("owner", i)
		lb.Serve("TCP", 80, s.Neutron.AddPort(server).Member(backendPort))

		s.create(monitored(lb))

		assert.Equal(t, server.ProjectID, s.ports("ovn-lb-hm-" + subnet.ID)[0].ProjectID)
	}
}

func TestNoPortIsLeftOnceADeletionIsReported(t *testing.T) {
	s := newScene(t, cloud.Options{})
	s.holdLocks() // so that no janitor can help
	s.start()
	lb := s.web()
	lb.AdditionalVIPs = []cloud.AdditionalVIP{{NetworkID: s.home.NetworkID, SubnetID: s.Neutron.AddSubnet(s.home, "fd00::/64").ID}}
	lb.Serve("UDP", 53, s.Neutron.AddServers(s.routed, 1)[0].Member(backendPort))
	s.create(monitored(lb))

	s.finish(lb, s.Delete(lb.Pools[1].Monitor.ID))
	assert.Empty(t, s.ports("ovn-lb-hm-"+s.routed.ID))

	s.NB.Commit(ovsdb.Mutate("Load_Balancer", cloud.Named(lb.ID), ovsdb.Mutation{"external_ids", "delete", ovsdb.Set[string]{"neutron:additional_vips"}}))
	s.finish(lb, s.Delete(lb.ID))
	assert.Empty(t, s.ports("ovn-lb-"))
}

func TestNewMonitorNeverTakesAProbePortThatIsBeingDeleted(t *testing.T) {
	s := running(t)
	first, second := s.create(monitored(s.web())), s.create(s.web())
	doomed := s.ports("ovn-lb-hm-")[0]
	deleting, proceed := s.holding(toNeutron(http.MethodDelete, doomed.ID))
	require.NoError(t, s.Delete(first.Pools[0].Monitor.ID))
	s.await(deleting)

	require.NoError(t, s.CreateMonitor(second.Pools[0].ID, &cloud.Monitor{}))
	s.create(s.web()) // gives the monitor's request the time that one takes
	assert.Empty(t, s.row(second).Mappings)
	proceed()

	s.finish(second, nil)
	assert.Len(t, s.ports("ovn-lb-hm-"), 1)
	s.converge()
}
