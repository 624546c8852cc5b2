package cloud

import (
	"context"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/channel"
	"ovnlb/messages"
	"ovnlb/test/ovsdbtest"
)

// Fleet is an authority, and the daemons that host agents dial.
type Fleet struct {
	cloud     *Cloud
	directory string
	daemons   []string
}

func (c *Cloud) NewFleet() *Fleet { return &Fleet{cloud: c, directory: ovsdbtest.Dir(c.t)} }

// Listen returns the settings with which one more daemon takes agents. Call it before adding any.
func (f *Fleet) Listen() Settings {
	_, err := channel.Issue(f.directory, nil)
	require.NoError(f.cloud.t, err)
	// An address of its own keeps other tests from taking the port while the daemon restarts.
	own := uint16(serial.Add(1))
	listener, err := net.Listen("tcp", netip.AddrFrom4([4]byte{127, 77, byte(own >> 8), byte(own)}).String()+":0")
	require.NoError(f.cloud.t, err)
	defer listener.Close()
	f.daemons = append(f.daemons, listener.Addr().String())
	return Settings{
		"ovnlb.agent_listen":   listener.Addr().String(),
		"ovnlb.agent_tls_file": filepath.Join(f.directory, channel.DaemonFile),
	}
}

// HostAgent speaks the agents' protocol, but probes and proxies nothing: it reports what the test tells it to.
type HostAgent struct {
	Host string

	fleet    *Fleet
	identity *channel.Identity

	mu         sync.Mutex
	assignment messages.Assignment
	opinion    func(memberID string) messages.ProbeState
	extra      []messages.ProbeResult
	stalled    bool
	kill       context.CancelFunc
	// proxies outlive the agent's restarts, as real ones do.
	proxies map[string]*modelProxy
	shape   func(messages.Proxy, *messages.ProxyState)
}

// Add starts an agent, by which every member passes.
func (f *Fleet) Add(host string) *HostAgent {
	_, err := channel.Issue(f.directory, []string{host})
	require.NoError(f.cloud.t, err)
	a := &HostAgent{Host: host, fleet: f, kill: func() {}}
	a.identity, err = channel.Load(filepath.Join(f.directory, channel.AgentFile(host)))
	require.NoError(f.cloud.t, err)
	a.Believe(func(string) messages.ProbeState { return messages.ProbePassing })
	a.Restart()
	return a
}

func (a *HostAgent) change(edit func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	edit()
}

// Believe sets what the agent says about the members that it is assigned.
func (a *HostAgent) Believe(opinion func(memberID string) messages.ProbeState) {
	a.change(func() { a.opinion = opinion })
}

// AlsoReport sets results that the agent sends whatever it is assigned.
func (a *HostAgent) AlsoReport(results ...messages.ProbeResult) {
	a.change(func() { a.extra = results })
}

// Stall makes the agent keep its connections open and say nothing, or ends that.
func (a *HostAgent) Stall(stalled bool) { a.change(func() { a.stalled = stalled }) }

func (a *HostAgent) Kill() { a.change(func() { a.kill() }) }

func (a *HostAgent) Assignment() (assignment messages.Assignment) {
	a.change(func() { assignment = a.assignment })
	return assignment
}

// Restart makes the agent forget its assignment, and dial again.
func (a *HostAgent) Restart() {
	ctx, kill := context.WithCancel(a.fleet.cloud.alive)
	a.change(func() {
		a.kill()
		a.kill, a.assignment, a.stalled = kill, messages.Assignment{}, false
	})
	for _, address := range a.fleet.daemons {
		go func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				if conn, err := channel.Dial(ctx, address, a.identity); err == nil {
					a.talk(ctx, conn)
				}
			}
		}()
	}
}

// Babble replaces the agent's connection with one that sends reports faster than the daemon reads them.
// It returns when the agent has dialled again, and so has replaced that one in turn.
func (a *HostAgent) Babble() {
	conn, err := channel.Dial(a.fleet.cloud.alive, a.fleet.daemons[0], a.identity)
	require.NoError(a.fleet.cloud.t, err)
	defer conn.Close()
	for report := (messages.AgentReport{Version: "model"}); err == nil; report.Version = "" {
		err = conn.Send(report)
	}
}

func (a *HostAgent) talk(ctx context.Context, conn *channel.Conn) {
	defer conn.Close()
	go func() {
		defer conn.Close()
		for order := (channel.Order{}); conn.Receive(&order) == nil; order = (channel.Order{}) {
			a.change(func() {
				if order.Assignment != nil && ctx.Err() == nil {
					a.assignment = *order.Assignment
					a.runProxies()
				}
				a.takeReceipts(order.Receipts)
			})
		}
	}()
	for version := "model"; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		report := messages.AgentReport{Version: version, HAProxy: version}
		if stalled := a.fill(&report); !stalled {
			if conn.Send(report) != nil {
				return
			}
			version = ""
		}
	}
}

func (a *HostAgent) fill(report *messages.AgentReport) (stalled bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	results := slices.Clone(a.extra)
	for _, port := range a.assignment.Ports {
		for _, pool := range port.Probes {
			for _, target := range pool.Targets {
				id := target.MemberID
				results = append(results, messages.ProbeResult{PortID: port.ID, MemberID: id, State: a.opinion(id)})
			}
		}
	}
	report.Results = results
	a.reportProxies(report)
	return a.stalled
}
