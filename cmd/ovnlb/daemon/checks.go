package daemon

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"ovnlb/actors/inspect"
	"ovnlb/actors/inspect/recent"
	"ovnlb/messages"
	"ovnlb/messages/httpjson"
	"ovnlb/octavia"
	"ovnlb/octavia/keystone"
	"ovnlb/ovn"
)

// checkTimeout is shorter than the time that `ovnlb doctor` waits for the answer.
const checkTimeout = 15 * time.Second

// forScrapes keeps a scrape well within Prometheus's default timeout of 10 seconds.
var forScrapes = recent.Needs{Refresh: 30 * time.Second, Wait: 2 * time.Second, Expire: 10 * time.Minute}

// Checks is what a running daemon says about itself, at GET /v1/checks.
type Checks struct {
	Version  string     `json:"version"`
	StateDir string     `json:"state_dir"`
	OVN      ovn.Status `json:"ovn"`
	// Services says by name what keeps the daemon from using each service, or "" if nothing does.
	Services map[string]string `json:"services"`
	// HostsMuted means that OVN's settings keep the daemon from noticing a dead host.
	HostsMuted bool `json:"hosts_muted,omitzero"`
	// VLANsDropTCP means that a load balancer is on a VLAN or flat tenant network, and OVN lacks the option for that.
	VLANsDropTCP bool `json:"vlans_drop_tcp,omitzero"`
	// RemovalsHeld means that OVN serves something that Octavia does not know.
	RemovalsHeld bool `json:"removals_held,omitzero"`
	// ProviderEnabled is what Octavia's API says, and is missing if it did not answer.
	ProviderEnabled *bool `json:"provider_enabled,omitzero"`
	Web             Web   `json:"web"`
	Drift           Drift `json:"configuration"`
}

// checker tries the other services with the daemon's own sessions, which may differ from what the
// files say by now. It runs only when a scrape or `ovnlb doctor` asks.
type checker struct {
	sessions sessions
	agent    octavia.DriverAgent
	ovn      inspect.OVN
	reloader *reloader
	actors   interface{ HoldsRemovals() bool }
	// fixed holds the fields that never change.
	fixed Checks
	tried *recent.Answer[Checks]
}

func newChecker(c checker) *checker {
	c.tried = recent.New(checkTimeout, c.tryServices)
	return &c
}

func (c checker) tryServices(ctx context.Context) (Checks, error) {
	var ports []string
	c.ovn.Read(func(view ovn.View) { ports = view.SomeRouterPorts() })
	checks, api := c.fixed, c.sessions.api(c.agent)
	var neutronErr, octaviaErr, agentErr error
	var trying sync.WaitGroup
	loggedIn := func(session *keystone.Session, err *error, try func() error) {
		trying.Go(func() {
			if *err = session.Connect(ctx); *err == nil {
				*err = try()
			}
		})
	}
	loggedIn(c.sessions.neutron, &neutronErr, func() error { return TryNeutron(ctx, c.sessions.neutron, ports) })
	loggedIn(c.sessions.octavia, &octaviaErr, func() error {
		if enabled, err := api.ProviderEnabled(ctx); err == nil {
			checks.ProviderEnabled = &enabled
		}
		return TryOctavia(ctx, api)
	})
	if _, err := c.agent.LoadBalancer(ctx, messages.Nobody); !errors.Is(err, messages.ErrNotFound) {
		agentErr = err
	}
	trying.Wait()
	checks.Services = map[string]string{
		"neutron": textOf(neutronErr), "octavia_api": textOf(octaviaErr), "driver_agent": textOf(agentErr),
	}
	checks.Drift = c.reloader.drift()
	return checks, nil
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (c *checker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	checks, _ := c.tried.Renew(r.Context()) // The problems are in the answer.
	checks.OVN, checks.Web, checks.RemovalsHeld = c.ovn.Status(), c.reloader.web.state(), c.actors.HoldsRemovals()
	c.ovn.Read(func(view ovn.View) {
		checks.HostsMuted, checks.VLANsDropTCP = view.HostsMuted(), view.AnyDropsOneWayTCP()
	})
	httpjson.Write(w, http.StatusOK, checks)
}

var (
	serviceUp = prometheus.NewDesc("ovnlb_service_up",
		"Whether this daemon can use the service, with its present credentials and rights.", []string{"service"}, nil)
	providerEnabled = prometheus.NewDesc("ovnlb_provider_enabled",
		"Whether Octavia's API offers the provider ovn.", nil, nil)
	configurationCurrent = prometheus.NewDesc("ovnlb_configuration_current",
		"Whether the configuration files are valid and say what this daemon runs with.", nil, nil)
	hostsMuted = prometheus.NewDesc("ovnlb_hosts_muted",
		"Whether OVN's enable_chassis_nb_cfg_update=false keeps dead hosts from being noticed.", nil, nil)
)

func (c *checker) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{serviceUp, providerEnabled, configurationCurrent, hostsMuted} {
		descriptions <- description
	}
}

func (c *checker) Collect(metrics chan<- prometheus.Metric) {
	flag := func(description *prometheus.Desc, set bool, labels ...string) {
		value := map[bool]float64{true: 1}[set]
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	var muted bool
	c.ovn.Read(func(view ovn.View) { muted = view.HostsMuted() })
	flag(hostsMuted, muted)
	checks, err := c.tried.Get(context.Background(), forScrapes)
	if err != nil {
		return // The first attempt is slow, and the next scrape will have its result.
	}
	for service, problem := range checks.Services {
		flag(serviceUp, problem == "", service)
	}
	if checks.ProviderEnabled != nil {
		flag(providerEnabled, *checks.ProviderEnabled)
	}
	drift := checks.Drift
	flag(configurationCurrent, drift.Problem == "" && len(drift.NeedReload)+len(drift.NeedRestart) == 0)
}
