// Package host is the host agent. It plugs the Neutron ports that the daemons assign to it into
// namespaces, and probes members and runs proxies there. It keeps nothing on disk. Its actors are:
//
//	supervisor
//	├─ uplink       one for each daemon: passes assignments down and results up
//	├─ wiring       makes and removes the probers' namespaces and Open vSwitch ports
//	├─ prober       one for each of those ports
//	├─ dispatcher   finds the proxies that are assigned or left over, and gives each its order
//	└─ proxy        one for each: its namespace, its ports and its HAProxy
package host

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"ovnlb/actors/supervisor"
	"ovnlb/host/channel"
	"ovnlb/host/proxy"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

type Config struct {
	// Daemons has the HOST:PORT of every daemon.
	Daemons []string
	// TLSFile holds the agent's identity, which names its host.
	TLSFile string
	// OVSDB is the endpoint of the local Open vSwitch database.
	OVSDB   string
	Version string
	Proxies proxy.Config
}

// Agent is the running actors, and what they share.
type Agent struct {
	config Config
	host   string

	supervisor *supervisor.Supervisor
	wiring     *supervisor.Ref
	uplinks    []*supervisor.Ref
	probers    *supervisor.Directory
	dispatcher *supervisor.Ref
	proxies    *supervisor.Directory
	proxyHost  *proxy.Host

	vswitch *vswitch.Switch
	// assignment is nil until a daemon has sent one. It is kept here so that it survives an actor's crash.
	assignment atomic.Pointer[messages.Assignment]
	results    *results
	connected  atomic.Int64
	metrics    *metrics
	running    sync.WaitGroup
	disconnect context.CancelFunc
	lock       *os.File
}

// Start runs an agent until Stop.
func Start(config Config, log zerolog.Logger) (*Agent, error) {
	identity, err := channel.Load(config.TLSFile)
	if err != nil {
		return nil, err
	}
	if !messages.ValidHost(identity.Name) {
		return nil, fmt.Errorf("the certificate in %s names no host", config.TLSFile)
	}
	a := &Agent{config: config, host: identity.Name, results: newResults()}
	if a.lock, err = lockHost(a.host, unix.LOCK_SH); err != nil {
		log.Warn().Err(err).Msg("`ovnlb host-agent remove` cannot tell that this agent runs")
	}
	a.metrics = newMetrics(a, prometheus.NewRegistry())
	a.supervisor = supervisor.New(log, func(kind string) { a.metrics.restarts.WithLabelValues(kind).Inc() })
	a.probers = a.supervisor.NewDirectory(kindProber, kindProber+":", a.newProber)
	a.vswitch = vswitch.New(config.OVSDB, a.host, a.changed)
	a.proxyHost = proxy.NewHost(config.Proxies, a.host, a.vswitch, a.results, a.metrics.proxies)
	if err := a.proxyHost.Problem(); err != nil {
		log.Warn().Err(err).Msg("this host cannot run proxies")
	} else if connections := a.proxyHost.Connections(); connections < config.Proxies.Connections {
		log.Warn().Msgf("each proxy takes only %d connections, because of the limit on open files", connections)
	}
	a.proxies = a.supervisor.NewDirectory(kindProxy, kindProxy+":", a.newProxy)
	a.wiring = a.supervisor.Spawn(kindWiring, kindWiring, a.newWiring)
	a.dispatcher = a.supervisor.Spawn(kindDispatcher, kindDispatcher, a.newDispatcher)
	for _, address := range config.Daemons {
		a.uplinks = append(a.uplinks, a.supervisor.Spawn(kindUplink, kindUplink+":"+address, a.newUplink(address)))
	}
	ctx, cancel := context.WithCancel(context.Background())
	a.disconnect = cancel
	a.running.Go(func() { a.vswitch.Run(ctx) })
	log.Info().Str("version", config.Version).Str("host", a.host).Strs("daemons", config.Daemons).Msg("started")
	return a, nil
}

// changed is called when the assignment or Open vSwitch has changed.
func (a *Agent) changed() {
	a.wiring.Nudge(rewire{})
	a.dispatcher.Nudge(rewire{})
}

// Stop leaves the ports, namespaces and proxies in place, for the next run to pick up.
func (a *Agent) Stop() {
	a.disconnect()
	a.supervisor.Stop()
	a.running.Wait()
	a.lock.Close()
}
