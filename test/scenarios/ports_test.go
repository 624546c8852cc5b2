package scenarios

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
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
