package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

const (
	proxyHosts      = 10
	changesPerBatch = 40
	// lostAfter is short, so that the loss of a host is mostly the work of replacing its proxies.
	lostAfter = 10 * time.Second
)

// proxySite has two daemons and model agents, which run no HAProxy. Each of its load balancers has an HTTP
// listener, ten members and a monitor. The first daemon holds the locks.
type proxySite struct {
	*site
	agents  []*cloud.HostAgent
	standby *cloud.Host
}

// proxyFigures is what one size of cloud gives. CPU is the lock holder's, and bytes are those of all agents' lines.
type proxyFigures struct {
	size                      int
	changeCPU                 time.Duration
	changeBytes               float64
	idleCores, mebibytes      float64
	start, takeover, hostLoss time.Duration
	silent                    int
}

func (b *bench) proxies() (rows []row) {
	var all []proxyFigures
	for _, size := range b.proxied {
		s := b.newProxySite(size)
		f := proxyFigures{size: size}
		s.measureChanges(&f, b.idleWindow, b.lone*4)
		if b.profiles != "" {
			s.saveProfile(b.profiles, "proxies-heap", "heap?gc=1")
		}
		s.measureFailures(&f)
		s.close()
		all = append(all, f)
		rows = append(rows,
			row{measure: fmt.Sprint("Proxied: ", size), measured: fmt.Sprintf("one change %.2f ms and %.1f kB; idle %.1f%% of a core, %.0f MiB",
				f.changeCPU.Seconds()*1000, f.changeBytes/1000, 100*f.idleCores, f.mebibytes)},
			row{measure: "  start, new holder, lost host", measured: fmt.Sprintf("%.1f s, %.1f s, %.1f s",
				f.start.Seconds(), f.takeover.Seconds(), f.hostLoss.Seconds())},
			row{"  live agents judged silent", fmt.Sprint(f.silent), "none", metIf(f.silent == 0)})
		progress("  %s: %s", rows[len(rows)-3].measure, rows[len(rows)-3].measured)
	}
	small, large := all[0], all[len(all)-1]
	at := func(unit string) string {
		return fmt.Sprintf("%%.2f at %d, %%.2f %s at %d", large.size, unit, small.size)
	}
	return append(rows,
		atMost(2, "CPU of one proxied change", at("ms"), large.changeCPU.Seconds()*1000, small.changeCPU.Seconds()*1000),
		atMost(2, "Bytes of one proxied change", at("kB"), large.changeBytes/1000, small.changeBytes/1000))
}

func (b *bench) newProxySite(size int) *proxySite {
	s := &proxySite{site: &site{scope: b.child(), siteKind: siteKind{size: size}, program: b.daemon}}
	progress("building a cloud of %d with proxies", size)
	s.Cloud = cloud.New(s.scope, cloud.Options{})
	fleet := s.NewFleet()
	s.host, s.standby = s.NewHost(fleet.Listen()), s.NewHost(fleet.Listen())
	for _, host := range []*cloud.Host{s.host, s.standby} {
		host.Provider = messages.ProviderOVNLB
		host.Configure(cloud.Settings{"ovnlb.agent_lost_after": fmt.Sprint(lostAfter.Seconds())})
	}
	var err error
	s.log, err = os.Create(filepath.Join(ovsdbtest.Dir(s), "log"))
	require.NoError(s, err)
	s.Cleanup(func() { s.log.Close() })
	for range size / balancersPerNet {
		s.addTenant()
	}
	s.startDaemon()
	for i := range proxyHosts {
		s.agents = append(s.agents, fleet.Add(fmt.Sprint("host", i)))
	}
	s.awaitMetrics(s.host, liveAgents(proxyHosts))
	s.each(size, func(i int) {
		lb := s.balancers[i]
		lb.Provider, lb.Listeners[0].Protocol = messages.ProviderOVNLB, "HTTP"
		lb.Pools[0].Protocol, lb.Pools[0].Monitor = "HTTP", &cloud.Monitor{Type: "HTTP"}
		s.complete(lb, s.host.CreateLoadBalancer(lb))
	})
	s.awaitServed(s.host, proxyHosts)
	s.awaitQuiet()
	return s
}

func liveAgents(count int) string { return fmt.Sprintf(`ovnlb_host_agents{presence="live"} %d`, count) }

func (s *proxySite) awaitMetrics(host *cloud.Host, lines ...string) {
	require.Eventually(s, func() bool {
		text, err := host.Send("GET", "/metrics", nil)
		for _, line := range lines {
			if !strings.Contains(string(text), line+"\n") {
				return false
			}
		}
		return err == nil
	}, patience, 200*time.Millisecond, "the daemon does not come to %q", lines)
}

// awaitServed waits until every load balancer has all its proxies, and the daemon has their word on every member.
func (s *proxySite) awaitServed(host *cloud.Host, agents int) {
	s.awaitMetrics(host, liveAgents(agents), fmt.Sprint(`ovnlb_proxied_load_balancers{serving="both"} `, s.size),
		"ovnlb_host_agent_unprobed_members 0")
}

func (s *proxySite) bytes() (total float64) {
	for _, agent := range s.agents {
		total += float64(agent.Bytes())
	}
	return total
}

// measureChanges changes one member at a time, and includes the comparisons with Octavia that follow. It takes off what
// the daemon would have used idle in that time.
func (s *proxySite) measureChanges(f *proxyFigures, idleWindow time.Duration, changes int) {
	use := func(work func()) (cpu, bytes, seconds float64) {
		cpuBefore, bytesBefore := cpuTime(s, s.daemon.PID()), s.bytes()
		seconds = timed(work).Seconds()
		return (cpuTime(s, s.daemon.PID()) - cpuBefore).Seconds(), s.bytes() - bytesBefore, seconds
	}
	idleCPU, idleBytes, idleSeconds := use(func() { time.Sleep(idleWindow) })
	var err error
	f.mebibytes, _, err = resident(s.daemon.PID())
	require.NoError(s, err)
	cpu, bytes, seconds := use(func() {
		// Each batch changes the same number of load balancers once, so every change has a comparison of its own.
		for batch := range changes / changesPerBatch {
			for i := range changesPerBatch {
				lb := s.balancers[i*s.size/changesPerBatch]
				s.complete(lb, s.host.Update(lb.Pools[0].Members[0].ID, cloud.Fields{"weight": 2 + batch}))
			}
			s.awaitQuiet()
		}
	})
	f.idleCores = idleCPU / idleSeconds
	f.changeCPU = time.Duration((cpu - f.idleCores*seconds) / float64(changes) * float64(time.Second))
	f.changeBytes = (bytes - idleBytes/idleSeconds*seconds) / float64(changes)
}

var judgedSilent = regexp.MustCompile(`the host agent on (\w+) is (silent|lost)`)

func (s *proxySite) measureFailures(f *proxyFigures) {
	// A change that has reached the agents shows that the daemon has read what they hold, and gives orders.
	change := func(host *cloud.Host, weight int) {
		s.awaitServed(host, proxyHosts)
		lb := s.balancers[s.size-1]
		s.complete(lb, host.Update(lb.Pools[0].Members[1].ID, cloud.Fields{"weight": weight}))
	}
	s.stopDaemon()
	f.start = timed(func() {
		s.startDaemon()
		change(s.host, 2)
	})
	s.standby.Serve(s.program, s.log)
	s.awaitServed(s.standby, proxyHosts)
	f.takeover = timed(func() {
		s.daemon.Stop(syscall.SIGKILL)
		change(s.standby, 3)
	})
	lost := s.agents[0]
	f.hostLoss = timed(func() {
		lost.Kill()
		require.Eventually(s, func() bool {
			return len(s.Neutron.Ports(func(port cloud.Port) bool { return strings.HasSuffix(port.Name, "_"+lost.Host) })) == 0
		}, patience, 500*time.Millisecond, "the lost host keeps ports")
		s.awaitServed(s.standby, proxyHosts-1)
	})
	log, err := os.ReadFile(s.log.Name())
	require.NoError(s, err)
	judged := map[string]int{}
	for _, found := range judgedSilent.FindAllSubmatch(log, -1) {
		judged[string(found[1])]++
		f.silent++
	}
	require.NotZero(s, judged[lost.Host], "the log does not show who is silent")
	f.silent -= judged[lost.Host]
}
