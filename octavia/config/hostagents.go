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
}

func readHostAgents(own oslo.Section) HostAgents {
	agents := HostAgents{own.Text("agent_listen"), own.Text("agent_tls_file"), readSeconds(own, "agent_lost_after")}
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
