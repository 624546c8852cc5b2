package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

const (
	// concurrency is how many operations are kept outstanding, by every generator of load.
	concurrency     = 64
	membersEach     = 10
	balancersPerNet = 10
	memberPort      = 8080
	// settleTime is the daemon's default: the quiet after which it compares with Octavia.
	settleTime = 3 * time.Second
	// patience bounds each wait for the daemon, even in the largest cloud.
	patience = 10 * time.Minute
)

type siteKind struct {
	size int
	raft bool
}

// site is a cloud with one daemon. Each tenant has a router, a network and ten load balancers.
// Each of those has ten servers of its own as members, and every second one a health monitor.
type site struct {
	*scope
	*cloud.Cloud
	siteKind
	host      *cloud.Host
	subnets   []cloud.Subnet
	balancers []*cloud.LoadBalancer
	// probed holds the backends of every health monitor.
	probed []cloud.Backend

	program string
	log     *os.File
	daemon  *cloud.Process
}

// standalone returns a site that measurements share. Each leaves it as it found it.
func (b *bench) standalone(size int) *site { return b.shared(siteKind{size: size}) }

func (b *bench) clustered(size int) *site { return b.shared(siteKind{size: size, raft: true}) }

func (b *bench) shared(kind siteKind) *site {
	if b.sites[kind] == nil {
		b.sites[kind] = b.newSite(kind)
	}
	return b.sites[kind]
}

func (b *bench) newSite(kind siteKind) *site {
	s := &site{scope: b.child(), siteKind: kind, program: b.daemon}
	progress("building a cloud of %s", s)
	s.Cloud = cloud.New(s.scope, cloud.Options{Raft: kind.raft, ElectionTimer: 10 * time.Second})
	s.host = s.NewHost(nil)
	var err error
	s.log, err = os.Create(filepath.Join(ovsdbtest.Dir(s), "log"))
	require.NoError(s, err)
	s.Cleanup(func() { s.log.Close() })

	for range kind.size / balancersPerNet {
		s.addTenant()
	}
	s.Probe("online", s.probed...)
	s.startDaemon()
	s.each(len(s.balancers), func(i int) { s.complete(s.balancers[i], s.host.CreateLoadBalancer(s.balancers[i])) })
	s.awaitQuiet()
	return s
}

func (s *site) String() string {
	if s.raft {
		return fmt.Sprint(s.size, " on Raft")
	}
	return fmt.Sprint(s.size)
}

func (s *site) addTenant() {
	n := len(s.subnets)
	subnet := s.Neutron.AddNetwork(fmt.Sprintf("10.%d.%d.0/24", n/256, n%256))
	s.subnets = append(s.subnets, subnet)
	s.Neutron.AddRouter(subnet)
	for servers := range slices.Chunk(s.Neutron.AddServers(subnet, balancersPerNet*membersEach), membersEach) {
		lb := subnet.LoadBalancer()
		pool := lb.Serve("TCP", 80, membersOn(servers)...)
		if len(s.balancers)%2 == 1 {
			pool.Monitor = new(cloud.Monitor)
			for _, server := range servers {
				s.probed = append(s.probed, cloud.Backend{Server: server, Port: memberPort, Protocol: "tcp"})
			}
		}
		s.balancers = append(s.balancers, lb)
	}
}

func membersOn(servers []cloud.Port) (members []*cloud.Member) {
	for _, server := range servers {
		members = append(members, server.Member(memberPort))
	}
	return members
}

// startDaemon returns how long it took to be ready.
func (s *site) startDaemon() time.Duration {
	return timed(func() {
		s.daemon = s.host.Serve(s.program, s.log)
		require.Eventually(s, s.host.Ready, patience, 5*time.Millisecond, "the daemon is not ready")
	})
}

func (s *site) stopDaemon() {
	require.True(s, s.daemon.Stop(syscall.SIGTERM).Success(), "the daemon did not stop cleanly")
}

// awaitIdle waits until every load balancer has an actor with nothing to do.
func (s *site) awaitIdle() {
	require.Eventually(s, func() bool {
		var idle struct {
			Total int `json:"total"`
		}
		return s.host.Get("/v1/actors?kind=balancer&state=idle&limit=1", &idle) == nil && idle.Total == s.size
	}, patience, 200*time.Millisecond, "the daemon's actors did not come to rest")
}

// awaitQuiet waits for the comparisons with Octavia that follow a burst of requests.
func (s *site) awaitQuiet() {
	calls, since := -1, time.Now()
	require.Eventually(s, func() bool {
		if now := s.outsideCalls(); now != calls {
			calls, since = now, time.Now()
		}
		return time.Since(since) > settleTime+settleTime/10
	}, patience, 50*time.Millisecond, "the daemon keeps calling other services")
}

func (s *site) outsideCalls() int {
	return s.Calls(cloud.Keystone, cloud.NeutronAPI, cloud.OctaviaAPI, cloud.StatusSocket, cloud.GetSocket)
}

// transactions counts the writes in the log of a standalone Northbound database.
func (s *site) transactions() int {
	log, err := os.ReadFile(s.NB.Servers[0].File())
	require.NoError(s, err)
	return bytes.Count(log, []byte("\nOVSDB JSON "))
}

// serverCPU is what the Northbound servers have used so far.
func (s *site) serverCPU() (total time.Duration) {
	for _, server := range s.NB.Servers {
		total += cpuTime(s, server.PID())
	}
	return total
}

// complete takes the answer to a request, and waits until Octavia has the request's status.
func (s *site) complete(lb *cloud.LoadBalancer, refusal error) {
	require.NoError(s, refusal)
	var outcome messages.Provisioning
	s.await(lb, func(stored *cloud.LoadBalancer) bool {
		outcome = stored.Provisioning
		return stored.Settled()
	})
	require.NotEqual(s, messages.Failed, outcome, "a request failed")
}

func (s *site) await(lb *cloud.LoadBalancer, test func(*cloud.LoadBalancer) bool) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, errNoStatus)
	defer cancel()
	require.NoError(s, s.Octavia.Await(ctx, lb.ID, test))
}

var errNoStatus = errors.New("a status did not arrive")

// enable updates a load balancer's first member.
func (s *site) enable(lb *cloud.LoadBalancer, up bool) {
	s.complete(lb, s.host.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"admin_state_up": up}))
}

// spread picks load balancers from all over the site, in pairs with and without a monitor.
func (s *site) spread(count int) (picked []*cloud.LoadBalancer) {
	for i := 0; i < count; i += 2 {
		picked = append(picked, s.balancers[i*(s.size/count):][:2]...)
	}
	return picked
}

// each runs work for every number below count, many at a time.
func (s *site) each(count int, work func(int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range concurrency {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				work(i)
			}
		})
	}
	workers.Wait()
}

// saveProfile stores what the daemon serves at /debug/pprof/query.
func (s *site) saveProfile(dir, name, query string) {
	profile, err := s.host.Send(http.MethodGet, "/debug/pprof/"+query, nil)
	require.NoError(s, err)
	require.NoError(s, os.MkdirAll(dir, 0o755))
	require.NoError(s, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.pprof", name, s.size)), profile, 0o644))
}
