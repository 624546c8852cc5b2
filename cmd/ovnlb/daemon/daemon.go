// Package daemon wires the parts of `ovnlb serve` together.
package daemon

import (
	"context"

	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/rs/zerolog"

	"ovnlb/actors"
	"ovnlb/actors/inspect"
	"ovnlb/actors/journal"
	"ovnlb/messages"
	"ovnlb/neutron"
	"ovnlb/octavia"
	"ovnlb/octavia/config"
	"ovnlb/octavia/driver"
	"ovnlb/octavia/keystone"
	"ovnlb/ovn"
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
	// Wrap, if not nil, decorates the services that the actors use.
	Wrap func(actors.Services) actors.Services
}

// Run serves until the context ends, and then finishes the accepted requests if it can.
func Run(ctx context.Context, cfg *config.Config, log zerolog.Logger, options Options) (err error) {
	book, backlog, err := journal.Open(cfg.StateDir)
	if err != nil {
		return fmt.Errorf("[ovnlb] state_dir: %w", err)
	}
	defer func() { err = errors.Join(err, book.Close()) }()
	if backlog.Damage != nil {
		log.Error().Err(backlog.Damage).Msg("the journal was damaged: recovering from Octavia instead")
	}
	socket, web, err := listen(cfg)
	if err != nil {
		return err
	}

	databases := ovn.New(logged(Connection(cfg, cfg.Northbound), log, "northbound"), logged(Connection(cfg, cfg.Southbound), log, "southbound"))
	network := neutron.New(keystone.New(cfg.Neutron, "network"))
	agent := octavia.Agent{StatusSocket: cfg.StatusSocket, GetSocket: cfg.GetSocket}
	services := actors.Services{OVN: databases, Neutron: network, Agent: agent, API: API(cfg), Journal: book}
	if options.Wrap != nil {
		services = options.Wrap(services)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	system := actors.Start(actors.Config{
		Features: cfg.Features, SweepInterval: cfg.SweepInterval, PendingGrace: cfg.PendingGrace,
		SettleTime: cfg.SettleTime, MaxPendingRequests: cfg.MaxPendingRequests,
	}, services, backlog, log, registry)

	var running sync.WaitGroup
	connected, disconnect := context.WithCancel(context.Background())
	running.Go(func() { databases.Run(connected, system.Notify) })

	routes := inspect.Routes{System: system, OVN: databases, Features: cfg.Features, Registry: registry, Version: options.Version}
	calls := driver.Driver{Queue: system, Cache: system, Neutron: network, Agent: agent, Features: cfg.Features, Log: log}
	servers, failed := serve(log, endpoint{socket, routes.Private(calls)}, endpoint{web, inspect.Guard(string(cfg.Web.Token), routes.Public())})
	serving := log.Info().Str("version", options.Version).Str("socket", cfg.Socket)
	if web != nil {
		serving = serving.Stringer("web", web.Addr())
	}
	serving.Int("unfinished", len(backlog.Entries)).Msg("serving")

	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	drain(servers, system, log)
	disconnect()
	system.Stop()
	running.Wait()
	return err
}

func drain(servers []*http.Server, system *actors.System, log zerolog.Logger) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	for _, server := range servers {
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
	}
	ctx, cancel = context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	log.Info().Int("unfinished", system.Drain(ctx)).Msg("stopping")
}

// Connection returns the settings for one of OVN's databases.
func Connection(cfg *config.Config, database config.Database) ovsdb.Config {
	return ovsdb.Config{
		Endpoints:        database.Endpoints,
		Credentials:      ovsdb.Credentials{PrivateKey: database.PrivateKey, Certificate: database.Certificate, CACert: database.CACert},
		Timeout:          cfg.ConnectionTimeout,
		ProbeInterval:    cfg.ProbeInterval,
		RetryMaxInterval: min(cfg.RetryMaxInterval, maxReconnectDelay),
	}
}

func logged(connection ovsdb.Config, log zerolog.Logger, database string) ovsdb.Config {
	option := "[ovn] ovn_" + database[:1] + "b_connection"
	connection.Changed = func(state ovsdb.State) {
		if state.Connected {
			log.Info().Str("database", database).Str("endpoint", state.Endpoint).Bool("lock_held", state.Locked).Msg("connected")
		} else if !state.Locked {
			log.Warn().Str("database", database).Str("option", option).Str("problem", state.Problem).Msg("not connected")
		}
	}
	return connection
}

// API returns the client of Octavia's REST API.
func API(cfg *config.Config) octavia.REST {
	return octavia.REST{
		Session: apiSession{keystone.New(cfg.Octavia, "load-balancer")},
		Agent:   octavia.Agent{StatusSocket: cfg.StatusSocket, GetSocket: cfg.GetSocket},
	}
}

// apiSession tells a lasting lack of credentials or of an endpoint from an outage.
type apiSession struct{ *keystone.Session }

func (s apiSession) Client(ctx context.Context) (*gophercloud.ServiceClient, error) {
	client, err := s.Session.Client(ctx)
	if errors.Is(err, keystone.ErrNotConfigured) {
		err = fmt.Errorf("%w: %w", messages.ErrDenied, err)
	}
	return client, err
}
