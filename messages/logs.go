package messages

// DefaultLogFormat is the default of Octavia's [haproxy_amphora] user_log_format.
const DefaultLogFormat = "{{ project_id }} {{ lb_id }} %f %ci %cp %t %{+Q}r %ST %B %U %[ssl_c_verify] %{+Q}[ssl_c_s_dn] %b %s %Tt %tsc"

// RequestLogs says how a proxy logs its requests and connections, and where the lines go.
type RequestLogs struct {
	// Targets are HOST:PORT. Each one gets lines only while those before it do not take them.
	Targets []string `json:"targets"`
	TCP     bool     `json:"tcp,omitzero"`
	// Facility is the N of syslog's localN.
	Facility int    `json:"facility,omitzero"`
	Format   string `json:"format"`
	// QueueSize is how many lines of one project may wait on a host, and Rate how many it may send in a second.
	// A rate of zero is no limit.
	QueueSize    int `json:"queue_size"`
	Rate         int `json:"rate,omitzero"`
	RetrySeconds int `json:"retry_seconds,omitzero"`
	// ProjectID is the load balancer's. All the other fields are the operator's.
	ProjectID string `json:"project,omitzero"`
}

// LogState is what an agent says about the request logs of all its proxies.
type LogState struct {
	// Lost counts the lines that have reached no collector since the agent started.
	Lost uint64 `json:"lost,omitzero"`
	// Problem says why no collector takes lines, for as long as none does.
	Problem string `json:"problem,omitzero"`
}
