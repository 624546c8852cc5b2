package scenarios

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

// leak leaves what a create does that Octavia refuses after asking for its VIP port.
func (s *scene) leak() cloud.Port {
	id := cloud.NewID()
	port := s.home.Port("ovn-lb-vip-"+id, "", "lb-"+id)
	port.CreatedAt = time.Now().Add(-longAgo)
	return s.Neutron.AddPort(port)
}

func (s *scene) exists(port cloud.Port) bool {
	_, found := s.Neutron.Port(port.ID)
	return found
}

func TestSweeperCollectsLeakedPortsAndNoOthers(t *testing.T) {
	s := running(t)
	s.create(monitored(s.web()))
	s.converge()
	s.stop()
	leaked := []cloud.Port{s.leak(), s.probePort(s.routed)}
	s.probePort(s.home) // one of the two must go
	young := s.home.Port("ovn-lb-vip-"+cloud.NewID(), "", "")
	young.CreatedAt = time.Now().Add(longAgo) // stays young, however long the test takes
	attached := s.home.Port("ovn-lb-vip-"+cloud.NewID(), "compute:nova", "some-server")
	attached.CreatedAt = time.Now().Add(-longAgo)
	spared := []cloud.Port{
		s.Neutron.AddPort(young), s.Neutron.AddPort(attached),
		s.Neutron.AddPort(s.routed.Port("ovn-lb-hm-"+s.routed.ID, "compute:nova", "named-so-by-its-user")),
	}
	s.Configure(sweeping)
	s.Configure(impatient)

	s.start()

	s.until(func() bool {
		return !s.exists(leaked[0]) && !s.exists(leaked[1]) && len(s.ports("ovn-lb-hm-"+s.home.ID)) == 1
	}, "ports stay")
	s.awaitSweeps()
	for _, port := range spared {
		assert.True(t, s.exists(port), port.Name)
		s.Neutron.DeletePort(port.ID)
	}
	s.converge()
}

func TestSweeperDeletesNothingOnAnIncompleteListing(t *testing.T) {
	for name, c := range map[string]struct {
		blind func(*scene) (restore func())
		says  string
	}{
		"out of reach": {func(s *scene) func() { return s.Break(cloud.OctaviaAPI, cloud.ErrHangUp) }, "the sweep deleted nothing"},
		"forbidden":    {func(s *scene) func() { return s.Break(cloud.OctaviaAPI, cloud.HTTPError(http.StatusForbidden)) }, "read every project"},
		"proxy's 404":  {func(s *scene) func() { return s.Break(cloud.OctaviaAPI, cloud.HTTPError(http.StatusNotFound)) }, "HTTP status 404"},
		"second page lost": {func(s *scene) func() {
			return s.failing(isLaterPage, cloud.HTTPError(http.StatusBadGateway))
		}, "HTTP status 502"},
		"one project": {func(s *scene) func() {
			s.Octavia.ShowOneProject(true)
			return func() { s.Octavia.ShowOneProject(false) }
		}, "read every project"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, cloud.Options{PageSize: 2}, sweeping, impatient)
			for range 3 {
				s.inherited(s.web())
			}
			leaked, witness, deletions := s.leak(), s.Witness(), s.record(toNeutron(http.MethodDelete, ""))
			restore := c.blind(s)

			s.start()

			s.awaitLog(c.says)
			s.awaitSweeps()
			time.Sleep(shortGrace) // from which the port may be collected
			s.awaitSweeps()
			assert.Empty(t, deletions())
			assert.Zero(t, witness.Writes())

			restore()
			s.until(func() bool { return !s.exists(leaked) }, "the port stays")
			assert.Len(t, deletions(), 1)
		})
	}
}

func TestAnyNumberOfLeakedPortsIsCollected(t *testing.T) {
	s := newScene(t, cloud.Options{}, sweeping, impatient)
	for range 25 {
		s.leak()
	}

	s.start()

	s.until(func() bool { return len(s.ports("ovn-lb-vip-")) == 0 }, "ports stay")
}

func TestFiltersThatOutliveTheirLoadBalancerAreRemoved(t *testing.T) {
	s := running(t, sweeping)
	s.NB.Commit(
		ovsdb.Insert("ACL", "left", ovsdb.Row{
			"direction": "from-lport", "priority": 2000, "match": "ip4.dst == {10.1.0.99}", "action": "drop",
			"external_ids": ovsdb.Map{"ovnlb:owner": "ovnlb", "ovnlb:load_balancer": cloud.NewID()},
		}),
		ovsdb.Mutate("Logical_Switch", ovsdb.Equal("name", "neutron-"+s.home.NetworkID), ovsdb.Mutation{"acls", "insert", ovsdb.NamedUUID("left")}),
	)
	s.until(func() bool { return len(s.NB.Select("ACL")) == 0 }, "the filter stays")
}
