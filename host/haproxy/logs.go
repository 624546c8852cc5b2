package haproxy

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"ovnlb/messages"
)

const (
	// LogSocket is where the agent takes the request logs. Each datagram is one line, after its level in angle brackets.
	LogSocket = "log.socket"
	// MaxLogLine leaves room for the fields that follow the longest request line that HAProxy logs.
	MaxLogLine = 2048
)

// logFormat is to blame if HAProxy refuses the operator's format, which must not cost any tenant a listener.
var logFormat = messages.Object{Kind: "option", ID: "user-log-format"}

func (r *renderer) logs(listener messages.Listener) {
	if r.proxy.Logs == nil {
		return
	}
	own := r.owner
	r.owner = logFormat
	format := r.logFormat(listener)
	r.line("log unix@%s len %d format short local0 info", LogSocket, MaxLogLine)
	r.line("log-format %s", format)
	// HAProxy's own line about a failed handshake would name neither the project nor the load balancer.
	r.line("error-log-format %s", format)
	r.owner = own
}

var logVariable = regexp.MustCompile(`%%|%(\{[^}]*\})?([A-Za-z]+|\[)`)

// logFormat reads the option as the amphora does. Only spaces are escaped, so the operator's own escapes keep their meaning.
func (r *renderer) logFormat(listener messages.Listener) string {
	format, project := r.proxy.Logs.Format, r.proxy.Logs.ProjectID
	if format == "" || strings.ContainsFunc(format, unicode.IsControl) {
		r.refuse("it is empty, or has more than one line")
	}
	if !consistsOf(project, "-_") {
		project = ""
	}
	format = strings.NewReplacer("{{ project_id }}", cmp.Or(project, "-"), "{{ lb_id }}", messages.LoadBalancerOfProxy(r.proxy.ID)).Replace(format)
	application := listener.Settings.Application
	speaksHTTP := application == messages.HTTP || application == messages.TerminatedHTTPS
	format = logVariable.ReplaceAllStringFunc(format, func(variable string) string {
		parts := logVariable.FindStringSubmatch(variable)
		switch flags, name := parts[1], parts[2]; {
		case (name == "r" || name == "ST") && !speaksHTTP:
			return "-"
		case name == "b" && !exports(listener):
			// The amphora calls a backend POOL:LISTENER. A request that reaches none has the listener's id alone.
			return fmt.Sprintf("%%%s[be_name,field(1,_),concat(:%[2]s),regsub(^%[2]s:,)]", flags, listener.ID)
		case name == "[" && flags == "{+Q}":
			return "%{+Q,+E}[" // A quote in a client's certificate would otherwise end the field.
		}
		return variable
	})
	return strings.ReplaceAll(format, " ", `\ `)
}

// useDefaultLogFormat reports whether the proxy had another.
func (s *planner) useDefaultLogFormat() bool {
	if s.Proxy.Logs == nil || s.Proxy.Logs.Format == messages.DefaultLogFormat {
		return false
	}
	s.Proxy.Logs = new(*s.Proxy.Logs)
	s.Proxy.Logs.Format = messages.DefaultLogFormat
	return true
}
