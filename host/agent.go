// Package host is the host agent. It plugs the Neutron ports that the daemons order into
// namespaces, and probes members and runs proxies there. It keeps nothing on disk. Its actors are:
//
//	supervisor
//	├─ uplink       one for each daemon: passes orders down and reports up
//	├─ wiring       makes and removes the probers' namespaces and Open vSwitch ports
//	├─ prober       one for each of those ports
//	├─ dispatcher   takes the orders, finds the proxies that are left over, and tells each what to be
//	├─ proxy        one for each: its namespace, its ports and its HAProxy
//	└─ meter        one for each proxy: what it has recently sent to each member
package host

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"ovnlb/actors/supervisor"
	"ovnlb/channel"
	"ovnlb/host/logs"
	"ovnlb/host/proxy"
	"ovnlb/host/reports"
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

// Agent holds the addresses of the running actors.
type Agent struct {
	config Config
	host   string

	supervisor *supervisor.Supervisor
	wiring     *supervisor.Ref
	uplinks    []*supervisor.Ref
	probers    *supervisor.Directory
	dispatcher *supervisor.Ref
	proxies    *supervisor.Directory
	meters     *supervisor.Directory

	reports    *reports.Reports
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
	a := &Agent{config: config, host: identity.Name, reports: reports.New()}
	if a.lock, err = lockHost(a.host, unix.LOCK_SH); err != nil {
		log.Warn().Err(err).Msg("`ovnlb host-agent remove` cannot tell that this agent runs")
	}
	a.metrics = newMetrics(a, prometheus.NewRegistry())
	forwarder := logs.NewForwarder(a.host, a.metrics.factory)
	a.supervisor = supervisor.New(log, func(kind string) { a.metrics.restarts.WithLabelValues(kind).Inc() })
	// A series must exist at zero for its first increase to show.
	a.supervisor.OnKind(func(kind string) { a.metrics.restarts.WithLabelValues(kind) })
	local := vswitch.New(config.OVSDB, a.host, func() {
		a.wiring.Nudge(switchChanged{})
		a.dispatcher.Nudge(switchChanged{})
	})
	proxyHost := proxy.NewHost(config.Proxies, a.host, local, a.reports, a.metrics.proxies, forwarder)
	a.reports.WatchLogs(forwarder.State)
	if err := proxyHost.Problem(); err != nil {
		log.Warn().Err(err).Msg("this host cannot run proxies")
	} else if connections := proxyHost.Connections(); connections < config.Proxies.Connections {
		log.Warn().Msgf("each proxy takes only %d connections, because of the limit on open files, or because --memory is less than twice --proxy-memory", connections)
	}
	if reason := proxyHost.Offer().Unbounded; reason != "" {
		log.Error().Msg("nothing bounds this host's proxies: " + reason)
	}
	a.spawnActors(local, proxyHost)
	ctx, cancel := context.WithCancel(context.Background())
	a.disconnect = cancel
	a.running.Go(func() { local.Run(ctx) })
	a.running.Go(func() { forwarder.Run(ctx) })
	log.Info().Str("version", config.Version).Str("host", a.host).Strs("daemons", config.Daemons).Msg("started")
	return a, nil
}

// switchChanged says that the ports of Open vSwitch may have.
type switchChanged struct{}

func (a *Agent) spawnActors(local *vswitch.Switch, proxyHost *proxy.Host) {
	a.probers = a.supervisor.NewDirectory(kindProber, kindProber+":", func(portID string) supervisor.Producer {
		return prober{portID: portID, wiring: a.wiring, reports: a.reports, probes: a.metrics.probes}.produce
	})
	a.meters = a.supervisor.NewDirectory(kindMeter, kindMeter+":", func(id string) supervisor.Producer {
		return proxyHost.Meter(id, func() { a.meters.Retire(id) })
	})
	a.proxies = a.supervisor.NewDirectory(kindProxy, kindProxy+":", func(id string) supervisor.Producer {
		return proxyHost.Producer(id, a.meters, func() { a.dispatcher.Send(forgotten(id)) })
	})
	w := &wiring{host: a.host, probers: a.probers, vswitch: local, reports: a.reports}
	a.wiring = a.supervisor.Spawn(kindWiring, kindWiring, w.producer())
	d := &dispatcher{
		wiring: a.wiring, proxies: a.proxies, proxyHost: proxyHost, vswitch: local, reports: a.reports, termFile: termFileOf(a.host),
	}
	a.dispatcher = a.supervisor.Spawn(kindDispatcher, kindDispatcher, d.producer())
	for _, address := range a.config.Daemons {
		a.uplinks = append(a.uplinks, a.supervisor.Spawn(kindUplink, kindUplink+":"+address, uplink{
			dispatcher: a.dispatcher, address: address, host: a.host, tlsFile: a.config.TLSFile,
			hello:   messages.Hello{Version: a.config.Version, HAProxy: proxyHost.Version(), Offer: proxyHost.Offer(), Fields: channel.Fields()},
			reports: a.reports, meters: a.meters, connected: a.metrics.connected,
		}.produce))
	}
}

// Stop leaves the ports, namespaces and proxies in place, for the next run to pick up.
func (a *Agent) Stop() {
	a.disconnect()
	a.supervisor.Stop()
	a.running.Wait()
	a.lock.Close()
}
