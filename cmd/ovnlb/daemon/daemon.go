// Package daemon wires the parts of `ovnlb serve` together.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/rs/zerolog"

	"ovnlb/actors"
	"ovnlb/actors/agents"
	"ovnlb/actors/inspect"
	"ovnlb/actors/journal"
	"ovnlb/actors/migrations"
	"ovnlb/neutron"
	"ovnlb/octavia"
	"ovnlb/octavia/config"
	"ovnlb/octavia/driver"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/ovsdb"
)

const (
	// Together these stay well within the minute that Octavia gives a provider agent to stop.
	callTimeout  = 5 * time.Second
	drainTimeout = 12 * time.Second
	// maxReconnectDelay caps ovsdb_retry_max_interval, whose default would prolong an outage by minutes.
	maxReconnectDelay = 4 * time.Second
)

type Options struct {
	Version string
	// Load reads the configuration again. Without it, a reload only reads the certificates again.
	Load func() (*config.Config, error)
	// Hangups asks for a reload with each signal.
	Hangups <-chan os.Signal
	// Wrap, if not nil, decorates the services that the actors use.
	Wrap func(actors.Services) actors.Services
}

// Run serves until the context ends, and then finishes the accepted requests if it can.
func Run(ctx context.Context, cfg *config.Config, log zerolog.Logger, options Options) (err error) {
	stateDir := StateDir(cfg)
	if stateDir != cfg.StateDir {
		log.Warn().Str("state_dir", stateDir).
			Msg("not using the default [ovnlb] state_dir, which this user could not write to")
	}
	book, backlog, err := journal.Open(stateDir)
	if err != nil {
		return fmt.Errorf("[ovnlb] state_dir: %w", err)
	}
	defer func() { err = errors.Join(err, book.Close()) }()
	if backlog.Damage != nil {
		log.Error().Err(backlog.Damage).Msg("the journal was damaged: recovering from Octavia instead")
	}
	socket, err := listenUnix(cfg.Socket)
	if err != nil {
		return fmt.Errorf("socket %s, beside [driver_agent] status_socket_path: %w", cfg.Socket, err)
	}

	databases := ovn.New(logged(Connection(cfg, cfg.Northbound), log, "northbound"),
		logged(Connection(cfg, cfg.Southbound), log, "southbound"))
	databases.HostCheckInterval = cfg.HostCheckInterval
	sessions := newSessions(cfg)
	network := neutron.New(sessions.neutron)
	agent := octavia.DriverAgent{StatusSocket: cfg.StatusSocket, GetSocket: cfg.GetSocket, StatsSocket: cfg.StatsSocket}
	api := sessions.api(agent)
	api.Migration = databases.Migration
	services := actors.Services{OVN: databases, Neutron: network, DriverAgent: agent, API: api, Journal: book}
	if options.Wrap != nil {
		services = options.Wrap(services)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	system := actors.Start(actors.Config{
		SweepInterval: cfg.SweepInterval, PendingGrace: cfg.PendingGrace,
		SettleTime: cfg.SettleTime, MaxPendingRequests: cfg.MaxPendingRequests,
		AnyNetwork: cfg.AnyNetwork, Agents: agents.Config{
			Listen: cfg.HostAgents.Listen, TLSFile: cfg.HostAgents.TLSFile, LostAfter: cfg.HostAgents.LostAfter, Timeouts: cfg.Timeouts,
			Budget: proxies.Cost{Proxies: cfg.HostAgents.ProjectProxies, Ports: cfg.HostAgents.ProjectPorts}, StateDir: stateDir,
			Logs: cfg.Logs,
		},
	}, services, backlog, log, registry)

	var running sync.WaitGroup
	connected, disconnect := context.WithCancel(context.Background())
	running.Go(func() { databases.Run(connected, system.Notify) })

	routes := inspect.Routes{
		System: system, OVN: databases, Registry: registry, Version: options.Version,
		Octavia: inspect.NewProvisioning(sessions.api(agent)), Explanations: inspect.NewExplainCache(),
		Agents: system.Agents, Echo: inspect.NewEcho(databases),
	}
	web := &webServer{routes: routes.Public(), log: log}
	reloads := &reloader{load: options.Load, sessions: sessions, web: web, log: log, started: cfg, latest: cfg}
	checks := newChecker(checker{
		sessions: sessions, agent: agent, ovn: databases, reloader: reloads, actors: system,
		fixed: Checks{Version: options.Version, StateDir: stateDir},
	})
	registry.MustRegister(checks, routes.StatusCounts())
	provider := driver.Driver{
		Queue: system, Cache: system, Neutron: network, DriverAgent: agent, Log: log,
		Rights: system.Rights, Ports: databases, Agents: system.Agents, Timeouts: cfg.Timeouts, Calls: driver.NewCallCounter(registry),
	}
	private := routes.Private(provider)
	migrations.Service{OVN: databases, Neutron: network, DriverAgent: agent, API: api, Balancers: system, Hosts: system.Agents, Vet: provider.Vet}.Register(private)
	private.Handle("POST /v1/transactions/{name}", &system.Commits)
	private.Handle("GET /v1/checks", checks)
	private.Handle("POST /v1/reload", reloads)

	web.configure(cfg.Web)
	server, failed := newServer(private, log), make(chan error, 1)
	go func() { failed <- server.Serve(socket) }()
	log.Info().Str("version", options.Version).Str("socket", cfg.Socket).Int("unfinished", len(backlog.Entries)).
		Msg("serving")

	for ctx.Err() == nil && err == nil {
		select {
		case <-ctx.Done():
		case err = <-failed:
		case <-options.Hangups:
			_, _ = reloads.reload() // It logs its result.
		}
	}
	drain(server, system, log)
	web.configure(config.Web{})
	disconnect()
	system.Stop()
	running.Wait()
	return err
}

func drain(server *http.Server, system *actors.System, log zerolog.Logger) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		server.Close()
	}
	ctx, cancel = context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	log.Info().Int("unfinished", system.Drain(ctx)).Msg("stopping")
}

// Connection returns the settings for one of OVN's databases.
func Connection(cfg *config.Config, database config.Database) ovsdb.Config {
	return ovsdb.Config{
		Endpoints: database.Endpoints,
		Credentials: ovsdb.Credentials{
			PrivateKey: database.PrivateKey, Certificate: database.Certificate, CACert: database.CACert,
		},
		Timeout:          cfg.ConnectionTimeout,
		ProbeInterval:    cfg.ProbeInterval,
		RetryMaxInterval: min(cfg.RetryMaxInterval, maxReconnectDelay),
	}
}

func logged(connection ovsdb.Config, log zerolog.Logger, database string) ovsdb.Config {
	option := "[ovn] ovn_" + database[:1] + "b_connection"
	connection.Changed = func(state ovsdb.State) {
		if state.Connected {
			log.Info().Str("database", database).Str("endpoint", state.Endpoint).Bool("lock_held", state.Locked).
				Bool("resumed", state.Resumed).
				Msg("connected")
		} else if !state.Locked {
			log.Warn().Str("database", database).Str("option", option).Str("problem", state.Problem).
				Msg("not connected")
		}
	}
	return connection
}
