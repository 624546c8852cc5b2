package scenarios

import (
	"context"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/actors/inspect"
	"ovnlb/messages"
	"ovnlb/test/chaos/model"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

const (
	backendPort = 8080
	// longAgo is beyond the default pending_grace.
	longAgo    = time.Hour
	shortGrace = time.Second / 2
)

// Unless a test asks for them, the sweeper and the comparison after a burst stay out of the way, so
// that they cannot hide a fault by mending it.
var (
	unaided  = cloud.Settings{"ovnlb.sweep_interval": "3600", "ovnlb.settle_time": "3600"}
	sweeping = cloud.Settings{"ovnlb.sweep_interval": "0.03", "ovnlb.settle_time": "0.05"}
	// With impatient, ports and rows that nobody needs are soon old enough to be collected.
	impatient = cloud.Settings{"ovnlb.pending_grace": fmt.Sprint(shortGrace.Seconds())}
	verifying = cloud.Settings{"ovnlb.settle_time": "0.05"}
)

// scene is a cloud with one controller. Its router joins home and routed, and has a gateway to public.
type scene struct {
	*cloud.Cloud
	*controller
	t                    *testing.T
	public, home, routed cloud.Subnet
	router               string
	servers              []cloud.Port // on home

	mu   sync.Mutex
	seen []cloud.Call
}

// running returns a scene whose daemon is ready.
func running(t *testing.T, settings ...cloud.Settings) *scene {
	s := newScene(t, cloud.Options{}, settings...)
	s.start()
	return s
}

func newScene(t *testing.T, options cloud.Options, settings ...cloud.Settings) *scene {
	t.Parallel()
	c := cloud.New(t, options)
	s := &scene{
		Cloud: c, t: t, public: c.Neutron.AddProviderNetwork("203.0.113.0/24"),
		home: c.Neutron.AddNetwork("10.1.0.0/16"), routed: c.Neutron.AddNetwork("10.2.0.0/16"),
	}
	s.router = c.Neutron.AddRouter(s.home, s.routed)
	c.Neutron.SetGateway(s.router, s.public)
	s.servers = c.Neutron.AddServers(s.home, 3)
	c.Observe(func(call cloud.Call) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seen = append(s.seen, call)
	})
	s.controller = s.addController(settings...)
	return s
}

func (s *scene) addController(settings ...cloud.Settings) *controller {
	all := maps.Clone(unaided)
	for _, more := range settings {
		maps.Copy(all, more)
	}
	return newController(s.t, s.NewHost(all))
}

// web describes a load balancer with TCP port 80 served by the first two servers.
func (s *scene) web() *cloud.LoadBalancer {
	lb := s.home.LoadBalancer()
	lb.Serve("TCP", 80, s.servers[0].Member(backendPort), s.servers[1].Member(backendPort))
	return lb
}

func monitored(lb *cloud.LoadBalancer) *cloud.LoadBalancer {
	for _, pool := range lb.Pools {
		pool.Monitor = &cloud.Monitor{}
	}
	return lb
}

// create returns the description, completed, once the load balancer is ACTIVE.
func (s *scene) create(lb *cloud.LoadBalancer) *cloud.LoadBalancer {
	s.t.Helper()
	require.NoError(s.t, s.CreateLoadBalancer(lb))
	s.finish(lb, nil)
	require.Empty(s.t, model.Unreleased(s.Octavia.LoadBalancer(lb.ID)))
	return lb
}

// finish takes the answer to a request, and waits until nothing of the load balancer is pending.
func (s *scene) finish(lb *cloud.LoadBalancer, answer error) {
	s.t.Helper()
	require.NoError(s.t, answer)
	ctx, cancel := context.WithTimeout(s.t.Context(), ovsdbtest.Patience)
	defer cancel()
	if s.Octavia.Await(ctx, lb.ID, (*cloud.LoadBalancer).Settled) != nil {
		s.t.Fatal("still pending: ", model.Unreleased(s.Octavia.LoadBalancer(lb.ID)))
	}
}

func (s *scene) eventually(check func(t *assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, ovsdbtest.Patience, 10*time.Millisecond)
}

func (s *scene) until(condition func() bool, what string) {
	s.t.Helper()
	require.Eventually(s.t, condition, ovsdbtest.Patience, 5*time.Millisecond, what)
}

func (s *scene) awaitOperating(id string, want messages.Operating) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) { assert.Equal(t, want, s.Octavia.Status(id).Operating) })
}

func (s *scene) provisioning(id string) messages.Provisioning {
	return s.Octavia.Status(id).Provisioning
}

// converge waits until the cloud matches the model, and then checks that a sync finds nothing to do.
func (s *scene) converge() {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) { assert.Empty(t, model.Audit(s.Cloud)) })
	for _, result := range s.sync(nil) {
		assert.Equal(s.t, "unchanged", result.Outcome, "%v", result)
	}
}

// actor returns what the daemon shows of one, which is nothing once it has retired.
func (s *scene) actor(id string) (shown inspect.Actor) {
	_ = s.Get("/v1/actors/"+id, &shown)
	return shown
}

// awaitIdle waits until the daemon has no unfinished request for a load balancer.
func (s *scene) awaitIdle(lb *cloud.LoadBalancer) {
	s.t.Helper()
	s.until(func() bool { return len(s.actor(lb.ID).Queue) == 0 }, "a request stays unfinished")
}

// awaitRest waits until each of these actors exists and has nothing to do.
func (s *scene) awaitRest(ids ...string) {
	s.t.Helper()
	for _, id := range ids {
		var earlier time.Time
		s.until(func() bool { // an actor is still idle for an instant after it is woken
			actor := s.actor(id)
			rested := actor.State == "idle" && actor.Since.Equal(earlier)
			earlier = actor.Since
			return rested
		}, "the actor does not come to rest")
	}
}

func (s *scene) awaitLog(text string) {
	s.t.Helper()
	s.until(func() bool { return strings.Contains(s.log.String(), text) }, "the log does not say: "+text)
}

func (s *scene) sync(options cloud.Fields) map[string]cloud.Synced {
	s.t.Helper()
	results, err := s.Sync(options)
	require.NoError(s.t, err)
	return results
}

func (s *scene) rows(lb *cloud.LoadBalancer) []cloud.Balancer { return s.Balancers(cloud.Named(lb.ID)) }

// row returns the only one.
func (s *scene) row(lb *cloud.LoadBalancer) cloud.Balancer {
	s.t.Helper()
	rows := s.rows(lb)
	require.Len(s.t, rows, 1)
	return rows[0]
}

// ports lists those whose name starts so.
func (s *scene) ports(prefix string) []cloud.Port {
	return s.Neutron.Ports(func(p cloud.Port) bool { return strings.HasPrefix(p.Name, prefix) })
}

func (s *scene) probe(server cloud.Port, protocol, status string) {
	s.Probe(status, cloud.Backend{Server: server, Port: backendPort, Protocol: protocol})
}

func (s *scene) associate(portID string) cloud.FloatingIP {
	fip, associated := s.Neutron.Associate(portID, s.router, s.public)
	require.True(s.t, associated)
	return fip
}

func (s *scene) await(event <-chan struct{}) {
	s.t.Helper()
	select {
	case <-event:
	case <-time.After(ovsdbtest.Patience):
		s.t.Fatal("waited in vain")
	}
}

func endpoint(address string, port int) string { return net.JoinHostPort(address, strconv.Itoa(port)) }

func front(lb *cloud.LoadBalancer) string { return endpoint(lb.Address, 80) }

func backends(servers ...cloud.Port) string {
	var endpoints []string
	for _, server := range servers {
		endpoints = append(endpoints, endpoint(server.Address(), backendPort))
	}
	return strings.Join(endpoints, ",")
}
