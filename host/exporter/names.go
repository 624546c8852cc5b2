package exporter

import "strings"

// scope is one kind of thing that HAProxy measures. Its metrics get the names that the amphora gives them, and
// those that the amphora leaves out are left out here too.
type scope struct {
	from, to string
	// label is what HAProxy's label "proxy" is called there.
	label   string
	metrics string
}

const (
	traffic = "status current_sessions max_sessions limit_sessions sessions_total max_session_rate bytes_in_total bytes_out_total " +
		"responses_denied_total failed_header_rewriting_total http_responses_total "
	content = "requests_denied_total http_requests_total http_cache_lookups_total http_cache_hits_total http_comp_bytes_in_total " +
		"http_comp_bytes_out_total http_comp_bytes_bypassed_total http_comp_responses_total "
	service = "last_session_seconds current_queue max_queue connection_attempts_total connection_reuses_total " +
		"queue_time_average_seconds connect_time_average_seconds response_time_average_seconds total_time_average_seconds " +
		"max_queue_time_seconds max_connect_time_seconds max_response_time_seconds max_total_time_seconds " +
		"connection_errors_total response_errors_total retry_warnings_total redispatch_warnings_total client_aborts_total " +
		"server_aborts_total check_up_down_total check_last_change_seconds downtime_seconds_total loadbalanced_total "
)

var scopes = []scope{
	{"haproxy_process_pool_", "octavia_memory_pool_", "", "allocated_bytes used_bytes failures_total"},
	{
		"haproxy_process_", "octavia_loadbalancer_", "",
		"max_connections current_connections connections_total requests_total max_ssl_connections current_ssl_connections " +
			"ssl_connections_total current_connection_rate limit_connection_rate max_connection_rate current_session_rate " +
			"limit_session_rate max_session_rate current_ssl_rate limit_ssl_rate max_ssl_rate current_frontend_ssl_key_rate " +
			"max_frontend_ssl_key_rate frontend_ssl_reuse current_backend_ssl_key_rate max_backend_ssl_key_rate " +
			"ssl_cache_lookups_total ssl_cache_misses_total http_comp_bytes_in_total http_comp_bytes_out_total limit_http_comp " +
			"listeners dropped_logs_total",
	},
	{
		"haproxy_frontend_", "octavia_listener_", "listener",
		traffic + content + "limit_session_rate connections_rate_max connections_total request_errors_total " +
			"denied_connections_total denied_sessions_total http_requests_rate_max intercepted_requests_total",
	},
	{"haproxy_backend_", "octavia_pool_", "pool", traffic + content + service + "active_servers backup_servers"},
	{
		"haproxy_server_", "octavia_member_", "pool",
		traffic + service + "queue_limit weight check_failures_total current_throttle idle_connections_current idle_connections_limit",
	},
}

// renaming is what becomes of one of HAProxy's metrics.
type renaming struct {
	name, label string
	combine     func([]float64) float64
}

var renamings = func() map[string]renaming {
	all := map[string]renaming{}
	for _, s := range scopes {
		for metric := range strings.FieldsSeq(s.metrics) {
			name := s.to + metric
			if s.to == "octavia_pool_" {
				name = strings.ReplaceAll(name, "server", "member")
			}
			all[s.from+metric] = renaming{name, s.label, combination(metric)}
		}
	}
	return all
}()
