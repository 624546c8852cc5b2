package main

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

// scrape holds a daemon's samples by series, with those that Prometheus adds.
type scrape map[string]string

func scrapeOf(host *cloud.Host) scrape {
	const target = `job="ovnlb",instance="one"`
	text, err := host.Send(http.MethodGet, "/metrics", nil)
	if err != nil {
		return scrape{"up{" + target + "}": "0"}
	}
	samples := scrape{"up{" + target + "}": "1"}
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "ovnlb_") {
			continue
		}
		space := strings.LastIndexByte(line, ' ')
		series, value := line[:space], strings.TrimSpace(line[space:])
		name, labels, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
		samples[name+"{"+strings.TrimSuffix(target+","+labels, ",")+"}"] = value
	}
	return samples
}

// completeScrape waits until the daemon has tried the other services, unless it is down.
func (s *site) completeScrape() (samples scrape) {
	s.until(func() bool {
		samples = scrapeOf(s.Host)
		return len(samples) == 1 || strings.Contains(fmt.Sprint(samples), "ovnlb_service_up")
	})
	return samples
}

// assertAlerts has promtool run the shipped rules for an hour: five minutes of the first samples,
// and the rest of the second. Exactly the named alerts must fire.
func (s *site) assertAlerts(first, second scrape, alerts ...string) {
	var input, expected []cloud.Fields
	for series, value := range second {
		before := "_x6"
		if earlier, existed := first[series]; existed {
			before = earlier + "x5"
		}
		input = append(input, cloud.Fields{"series": series, "values": before + " " + value + "x55"})
	}
	for _, alert := range alerts {
		expected = append(expected, cloud.Fields{"labels": fmt.Sprintf("{alertname=%q}", alert), "value": 1})
	}
	rules, err := filepath.Abs("../../docs/alerts.yml")
	require.NoError(s.t, err)
	test, err := json.Marshal(cloud.Fields{"rule_files": []string{rules}, "tests": []cloud.Fields{{
		"interval": "1m", "input_series": input,
		"promql_expr_test": []cloud.Fields{{
			"expr":      `max by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))`,
			"eval_time": "1h", "exp_samples": expected,
		}},
	}}})
	require.NoError(s.t, err)
	path := filepath.Join(s.t.TempDir(), "test.yml")
	s.write(path, string(test))
	output, err := exec.CommandContext(s.t.Context(), "promtool", "test", "rules", path).CombinedOutput()
	assert.NoError(s.t, err, "%s", output)
}

// newMonitoredSite sweeps only at the start, so that the alerts depend on the outage alone.
func newMonitoredSite(t *testing.T) (*site, *cloud.Process) {
	s := newSite(t, cloud.Settings{"driver_agent.enabled_provider_agents": "ovn", "ovnlb.sweep_interval": "3600"})
	s.installOctavia("ovnlb_driver")
	daemon := s.serve()
	s.web("shop")
	return s, daemon
}

func TestEachOutageFiresAnAlertAndFailsAStrictDoctor(t *testing.T) {
	for name, c := range map[string]struct {
		begin func(*site, *cloud.Process)
		// finding is a line of the doctor's report, and status its exit status without --strict.
		finding string
		status  int
		alerts  []string
	}{
		"none": {func(*site, *cloud.Process) {}, "", 0, nil},
		"daemon down": {
			func(_ *site, daemon *cloud.Process) { daemon.Stop(syscall.SIGKILL) },
			"warn  daemon: it is not running", 0, []string{"OvnlbDown"},
		},
		"old password": {
			func(s *site, _ *cloud.Process) { s.renewPassword() },
			"warn  daemon's connections: it cannot use Neutron: .*login refused", 0,
			[]string{"OvnlbServiceUnusable", "OvnlbCallsFail", "OvnlbConfigurationOutdated"},
		},
		"driver not enabled": {
			func(s *site, _ *cloud.Process) { s.Octavia.HideProvider() },
			"warn  Octavia's API: it does not offer the provider ovn", 0, []string{"OvnlbProviderNotEnabled"},
		},
		"hosts told not to answer": {
			func(s *site, _ *cloud.Process) {
				s.SB.Commit(ovsdb.Insert("SB_Global", "", ovsdb.Row{"options": ovsdb.Map{"enable_chassis_nb_cfg_update": "false"}}))
				s.until(func() bool { return scrapeOf(s.Host)[`ovnlb_hosts_muted{job="ovnlb",instance="one"}`] == "1" })
			},
			"warn  dead hosts: .*enable_chassis_nb_cfg_update=false", 0, []string{"OvnlbDeadHostsUnnoticed"},
		},
		"Neutron down": {
			func(s *site, _ *cloud.Process) { s.Break(cloud.NeutronAPI, cloud.ErrHangUp) },
			"FAIL  Neutron: ", 1, []string{"OvnlbServiceUnusable", "OvnlbCallsFail"},
		},
		"no rights in Neutron": {
			func(s *site, _ *cloud.Process) { s.Neutron.ShowOneProject(true) },
			"warn  daemon's connections: it cannot use Neutron: it shows none", 1, []string{"OvnlbServiceUnusable"},
		},
		"Octavia emptied": {
			func(s *site, _ *cloud.Process) {
				s.until(func() bool { return s.Balancers()[0].ExternalIDs["ovnlb:unconfirmed"] == "" })
				s.Octavia.Empty()
				s.NB.Commit(ovsdb.Update("Load_Balancer", ovsdb.Is(s.Balancers()[0].UUID), ovsdb.Row{"protocol": "udp"})) // This makes it compare.
				s.until(func() bool { return scrapeOf(s.Host)[`ovnlb_removals_held{job="ovnlb",instance="one"}`] == "1" })
			},
			"warn  Octavia's database: it lacks something", 0, []string{"OvnlbRemovalsHeld"},
		},
		"Octavia's API down": {
			func(s *site, _ *cloud.Process) { s.Break(cloud.OctaviaAPI, cloud.ErrHangUp) },
			"FAIL  Octavia's API: ", 1, []string{"OvnlbServiceUnusable"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, daemon := newMonitoredSite(t)
			c.begin(s, daemon)

			first := s.completeScrape()
			// A tenant tries, and then makes a mistake of their own, which must wake nobody.
			_ = s.Driver("create_vip_port", nil, cloud.NewID(), cloud.Tenant,
				cloud.Fields{"vip_network_id": s.home.NetworkID})
			require.Error(t, s.Driver("validate_flavor", nil, cloud.Fields{"colour": "red"}))
			s.assertAlerts(first, s.completeScrape(), c.alerts...)

			report, status := s.run("doctor")
			assert.Regexp(t, "(?m)^"+c.finding, report)
			assert.Equal(t, c.status, status, report)
			_, status = s.run("doctor", "--strict")
			assert.Equal(t, min(len(c.alerts), 1), status, report)
		})
	}
}

func TestMetricsCountByStatus(t *testing.T) {
	s, _ := newMonitoredSite(t)
	degraded := s.home.LoadBalancer()
	spare := s.Neutron.AddServers(s.home, 2)
	degraded.Serve("TCP", 80, spare[0].Member(80), spare[1].Member(80)).Monitor = new(cloud.Monitor)
	s.finish(degraded, s.CreateLoadBalancer(degraded))
	s.Probe("offline", cloud.Backend{Server: spare[0], Port: 80, Protocol: "tcp"})
	require.NoError(t, s.Unattended().CreateLoadBalancer(s.home.LoadBalancer()))
	require.Error(t, s.Update(degraded.Pools[0].ID, cloud.Fields{"lb_algorithm": "LEAST_CONNECTIONS"}))

	s.eventually(func(t *assert.CollectT) {
		text, _ := s.Send(http.MethodGet, "/metrics", nil)
		assert.Subset(t, strings.Split(string(text), "\n"), []string{
			`ovnlb_load_balancers_by_status{status="ONLINE"} 1`, `ovnlb_load_balancers_by_status{status="DEGRADED"} 1`,
			`ovnlb_load_balancers_by_status{status="ERROR"} 0`,
			`ovnlb_members_by_status{status="ONLINE"} 4`, `ovnlb_members_by_status{status="ERROR"} 1`,
			`ovnlb_load_balancers_by_provisioning_status{status="PENDING_CREATE"} 1`,
			`ovnlb_driver_calls_total{result="accepted"} 4`, `ovnlb_driver_calls_total{result="refused"} 1`,
			`ovnlb_driver_calls_total{result="failed"} 0`,
		})
	})
}
