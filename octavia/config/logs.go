package config

import (
	"net"
	"strconv"
	"strings"
	"unicode"

	"ovnlb/messages"
	"ovnlb/octavia/config/oslo"
)

// readRequestLogs takes the amphora's options, so that an operator's pipeline gets the proxies' lines too. It returns
// nil if nothing is to be logged. The amphora may have lived with a bad value for years, so that is only warned of.
func readRequestLogs(agent, haproxy oslo.Section, rate int) *messages.RequestLogs {
	logs := &messages.RequestLogs{Rate: rate}
	for _, target := range agent.List("tenant_log_targets") {
		colon := max(strings.LastIndexByte(target, ':'), 0) // Octavia takes an IPv6 address with or without brackets.
		host := strings.Trim(target[:colon], "[]")
		if port, err := strconv.ParseUint(strings.TrimPrefix(target[colon:], ":"), 10, 16); err != nil || port == 0 || host == "" {
			agent.Warn("tenant_log_targets", "proxies do not log to "+strconv.Quote(target)+", which is not HOST:PORT")
		} else {
			logs.Targets = append(logs.Targets, net.JoinHostPort(host, strconv.FormatUint(port, 10)))
		}
	}
	if len(logs.Targets) == 0 || !haproxy.Bool("connection_logging") {
		return nil
	}
	protocol := agent.Text("log_protocol")
	if logs.TCP = protocol == "TCP"; !logs.TCP && protocol != "UDP" {
		agent.Reject("log_protocol", "expected TCP or UDP, found %.60q", protocol)
	}
	if logs.Facility = agent.Int("user_log_facility", 0); logs.Facility > 7 {
		agent.Reject("user_log_facility", "expected a number from 0 to 7")
	}
	logs.QueueSize, logs.RetrySeconds = agent.Int("log_queue_size", 1), agent.Int("log_retry_interval", 0)
	if logs.Format = haproxy.Text("user_log_format"); logs.Format == "" || strings.ContainsFunc(logs.Format, unicode.IsControl) {
		haproxy.Warn("user_log_format", "proxies log in the default format, because this one is not a single line")
		logs.Format = messages.DefaultLogFormat
	}
	return logs
}
