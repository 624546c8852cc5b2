package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"ovnlb/actors/inspect"
	"ovnlb/cmd/ovnlb/daemon"
	"ovnlb/octavia/config"
	"ovnlb/ovn/ovsdb"
)

const (
	restart = "restart octavia-driver-agent, or with [ovnlb] start_daemon = false the ovnlb unit"
	reload  = "run `ovnlb reload`, or send the daemon SIGHUP"
)

var serviceNames = map[string]string{
	"neutron": "Neutron", "octavia_api": "Octavia's API", "driver_agent": "octavia-driver-agent",
}

// checkDaemon gives only warnings about the running daemon. Scripts check a new file before the
// first start or a restart, and a failure would keep them from the very step that helps.
func checkDaemon(version string) check {
	const subject = "daemon"
	return func(ctx context.Context, cfg *config.Config) []Finding {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", cfg.Socket)
		if err != nil {
			if err := writable(filepath.Dir(cfg.Socket)); err != nil {
				return []Finding{broken(subject, err,
					"Octavia's user must be able to make a socket beside [driver_agent] status_socket_path")}
			}
			return []Finding{broken(subject, fmt.Errorf("it is not running: %w", err), restart).mild()}
		}
		conn.Close()
		var checks daemon.Checks
		if err := inspect.NewClient(cfg.Socket).Get(ctx, "/v1/checks", &checks); err != nil {
			stuck := fmt.Errorf("it is listening, but is stuck or older than this command: %w", err)
			return []Finding{broken(subject, stuck, restart).mild()}
		}
		running := fine(subject, "version %s is listening on %s, and keeps its journal in %s",
			checks.Version, cfg.Socket, checks.StateDir)
		if checks.Version != version {
			running = Finding{Warn, subject,
				fmt.Sprintf("version %s is running, but this command is version %s", checks.Version, version), restart}
		}
		return slices.Concat([]Finding{running}, judgeDrift(checks.Drift), judgeConnections(checks),
			judgeRemovals(checks), judgeHosts(checks), judgeVLANs(checks), judgeWeb(checks.Web))
	}
}

func judgeDrift(drift daemon.Drift) (findings []Finding) {
	const subject = "daemon's configuration"
	if drift.Problem != "" {
		return []Finding{{Warn, subject, "its files have become invalid: " + drift.Problem,
			"correct that before a restart"}}
	}
	outdated := func(options []string, remedy string) {
		if len(options) > 0 {
			text := "it still runs with the old values of " + strings.Join(options, ", ")
			findings = append(findings, Finding{Warn, subject, text, remedy})
		}
	}
	outdated(drift.NeedReload, reload)
	outdated(drift.NeedRestart, restart)
	if len(findings) == 0 {
		return []Finding{fine(subject, "it runs with what its files say")}
	}
	return findings
}

func judgeConnections(checks daemon.Checks) (findings []Finding) {
	const subject = "daemon's connections"
	unusable := func(name, problem string) {
		findings = append(findings, broken(subject, errors.New("it cannot use "+name+": "+problem),
			"correct any failure above; if the files are right already, "+reload).mild())
	}
	database := func(name string, state ovsdb.State) {
		if !state.Connected {
			unusable("the "+name+" database", state.Problem)
		}
	}
	database("Northbound", checks.OVN.Northbound)
	database("Southbound", checks.OVN.Southbound)
	for _, service := range slices.Sorted(maps.Keys(checks.Services)) {
		if problem := checks.Services[service]; problem != "" {
			unusable(serviceNames[service], problem)
		}
	}
	if len(findings) == 0 {
		return []Finding{fine(subject,
			"it can use both OVN databases, Neutron, Octavia's API and octavia-driver-agent")}
	}
	return findings
}

func judgeRemovals(checks daemon.Checks) []Finding {
	if !checks.RemovalsHeld {
		return nil
	}
	return []Finding{{Warn, "Octavia's database", "it lacks something that OVN serves, as after a restore",
		"restore a newer backup, or read `ovnlb sync --dry-run` and then run a sync"}}
}

func judgeHosts(checks daemon.Checks) []Finding {
	if !checks.HostsMuted {
		return nil
	}
	return []Finding{{Warn, "dead hosts", "their members stay ONLINE, because OVN has enable_chassis_nb_cfg_update=false",
		"run `ovn-nbctl remove NB_Global . options enable_chassis_nb_cfg_update`"}}
}

func judgeVLANs(checks daemon.Checks) []Finding {
	if !checks.VLANsDropTCP {
		return nil
	}
	return []Finding{{Warn, "VLAN networks", "OVN drops some TCP connections on those that have a load balancer",
		"run `ovn-nbctl set NB_Global . options:use_ct_inv_match=false`"}}
}

func judgeWeb(web daemon.Web) []Finding {
	const subject = "web page"
	switch {
	case web.Problem != "" && web.Address != "":
		return []Finding{{Warn, subject, "it is served with its old certificate: " + web.Problem,
			"correct those files"}}
	case web.Problem != "":
		return []Finding{{Warn, subject, "the page and metrics are not served: " + web.Problem,
			"remove that cause, or change the option and " + reload + ". Load balancers are not affected"}}
	case web.Address != "":
		return []Finding{fine(subject, "the page and metrics are served on %s", web.Address)}
	}
	return nil
}
