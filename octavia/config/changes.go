package config

import (
	"maps"
	"reflect"
	"slices"
)

// ReloadableChanges names the settings that differ from an earlier reading, among those that a
// running daemon can take over. It tells nothing of their values.
func (c *Config) ReloadableChanges(earlier *Config) []string {
	return differences(c, earlier, func(c *Config) map[string]any {
		return map[string]any{
			"[neutron]":             c.Neutron.values(),
			"[service_auth]":        c.Octavia.values(),
			"[ovnlb] web_listen":    c.Web.Listen,
			"[ovnlb] web_cert_file": c.Web.CertFile,
			"[ovnlb] web_key_file":  c.Web.KeyFile,
			"[ovnlb] web_token":     c.Web.Token,
		}
	})
}

// OtherChanges is like ReloadableChanges, for the settings that are read only at the start. It leaves
// out [DEFAULT] debug, which Octavia's operators switch without a restart.
func (c *Config) OtherChanges(earlier *Config) []string {
	return differences(c, earlier, func(c *Config) map[string]any {
		return map[string]any{
			"[ovn]": []any{c.Northbound, c.Southbound, c.ConnectionTimeout, c.RetryMaxInterval, c.ProbeInterval},

			"[driver_agent] status_socket_path":           c.StatusSocket,
			"[driver_agent] get_socket_path":              c.GetSocket,
			"[driver_agent] stats_socket_path":            c.StatsSocket,
			"[haproxy_amphora] timeouts":                  c.Timeouts,
			"[amphora_agent] request logs":                c.Logs,
			"[networking] allow_invisible_resource_usage": c.AnyNetwork,
			"[ovnlb] state_dir":                           c.StateDir,
			"[ovnlb] sweep_interval":                      c.SweepInterval,
			"[ovnlb] pending_grace":                       c.PendingGrace,
			"[ovnlb] settle_time":                         c.SettleTime,
			"[ovnlb] host_check_interval":                 c.HostCheckInterval,
			"[ovnlb] max_pending_requests":                c.MaxPendingRequests,
			"[ovnlb] agent_listen":                        c.HostAgents.Listen,
			"[ovnlb] agent_tls_file":                      c.HostAgents.TLSFile,
			"[ovnlb] agent_lost_after":                    c.HostAgents.LostAfter,
			"[ovnlb] project_proxies":                     c.HostAgents.ProjectProxies,
			"[ovnlb] project_log_rate":                    c.HostAgents.ProjectLogRate,
			"[ovnlb] project_ports":                       c.HostAgents.ProjectPorts,
		}
	})
}

func differences(a, b *Config, byName func(*Config) map[string]any) []string {
	first, second := byName(a), byName(b)
	maps.DeleteFunc(first, func(name string, value any) bool { return reflect.DeepEqual(value, second[name]) })
	return slices.Sorted(maps.Keys(first))
}

// values leaves out where each option was written.
func (s Service) values() Service {
	s.Section, s.origins = "", nil
	return s
}
