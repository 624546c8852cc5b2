package config

import (
	"math"
	"net"
	"strconv"
	"time"

	"ovnlb/messages"
	"ovnlb/octavia/config/oslo"
)

// HostAgents says where host agents dial this daemon, if Listen is set.
type HostAgents struct {
	Listen, TLSFile string
	LostAfter       time.Duration
	// These two are each project's budget. Zero lets a project have as many as are still free.
	ProjectProxies, ProjectPorts int
	// ProjectLogRate is how many lines of request logs a project may send from one host in a second.
	ProjectLogRate int
}

func readHostAgents(own oslo.Section) HostAgents {
	agents := HostAgents{
		Listen: own.Text("agent_listen"), TLSFile: own.Text("agent_tls_file"), LostAfter: readSeconds(own, "agent_lost_after"),
		ProjectProxies: own.Int("project_proxies", 0), ProjectPorts: own.Int("project_ports", 0),
		ProjectLogRate: own.Int("project_log_rate", 0),
	}
	if agents.Listen == "" {
		return agents
	}
	_, port, _ := net.SplitHostPort(agents.Listen)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		own.Reject("agent_listen", "expected HOST:PORT, found %.60q", agents.Listen)
	} else if agents.TLSFile == "" {
		own.Reject("agent_listen", "it needs agent_tls_file, which `ovnlb certificates` makes")
	}
	return agents
}

func readTimeouts(section oslo.Section) messages.Timeouts {
	return messages.Timeouts{
		ClientData: section.Int("timeout_client_data", math.MinInt), MemberConnect: section.Int("timeout_member_connect", math.MinInt),
		MemberData: section.Int("timeout_member_data", math.MinInt),
	}
}
