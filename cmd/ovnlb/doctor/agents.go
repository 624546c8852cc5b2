package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"ovnlb/actors/agents"
	"ovnlb/actors/inspect"
	"ovnlb/channel"
	"ovnlb/messages"
	"ovnlb/octavia/config"
	"ovnlb/ovn/lb/proxies"
)

const agentsSubject = "host agents"

// checkHostAgents says nothing in a cloud that neither has host agents nor needs them.
func checkHostAgents(ctx context.Context, cfg *config.Config) (findings []Finding) {
	if cfg.HostAgents.Listen != "" {
		const remedy = "give [ovnlb] agent_tls_file a new daemon.pem from `ovnlb certificates`, readable by this user"
		identity, err := channel.Load(cfg.HostAgents.TLSFile)
		if err != nil {
			return []Finding{broken(agentsSubject, err, remedy)}
		}
		if time.Until(identity.Expires) < expiryNotice {
			text := "the daemon's certificate is valid only until " + identity.Expires.Format(time.DateOnly)
			findings = append(findings, Finding{Warn, agentsSubject, text, remedy})
		}
	}
	var state agents.State
	if inspect.NewClient(cfg.Socket).Get(ctx, "/v1/agents", &state) != nil { // The daemon has a check of its own.
		return findings
	}
	return append(findings, judgeAgents(state)...)
}

func judgeAgents(state agents.State) (findings []Finding) {
	warn := func(remedy, format string, arguments ...any) {
		findings = append(findings, Finding{Warn, agentsSubject, fmt.Sprintf(format, arguments...), remedy})
	}
	if state.Listen == "" {
		if state.Members > 0 {
			warn("set [ovnlb] agent_listen and agent_tls_file on every controller",
				"%d members need them, but none can connect to this daemon", state.Members)
		} else if state.Proxied > 0 {
			warn("set [ovnlb] agent_listen and agent_tls_file on every controller",
				"%d load balancers need them for proxies, but none can connect to this daemon", state.Proxied)
		}
		return findings
	}
	var live []string
	for _, agent := range state.Agents {
		if agent.Revoked {
			continue
		}
		if agent.Presence != messages.AgentLive {
			remedy := "start ovnlb-host-agent there, with this daemon in --daemon"
			if state.LastRefusal != "" {
				remedy += "; if it runs, note that the daemon last " + state.LastRefusal
			}
			if agent.Problem != "" {
				remedy += "; note that " + agent.Problem
			}
			warn(remedy, "the agent on %s is %s", agent.Host, agent.Presence)
			continue
		}
		live = append(live, agent.Host)
		if agent.HAProxy != "" && agent.Offer.Unbounded != "" {
			findings = append(findings, broken(agentsSubject, fmt.Errorf("nothing bounds the proxies on %s: %s", agent.Host, agent.Offer.Unbounded),
				"let the agent write to /sys/fs/cgroup, with the controllers cpu, memory and pids, and restart it"))
		}
		if agent.Outdated {
			warn("upgrade it", "the agent on %s is older than this daemon, and cannot take all work", agent.Host)
		}
		if agent.Problem != "" {
			warn("read its log", "the agent on %s reports: %s", agent.Host, agent.Problem)
		}
	}
	for _, problem := range state.Problems {
		warn("remove that cause, and the daemon tries again", "%s", problem)
	}
	if len(live) < proxies.ProbersPerSubnet {
		warn("run `ovnlb host-agent` on two or more hosts; `ovnlb agents` shows the last connection that was refused",
			"only %d connected, so HTTP monitors may go unchecked", len(live))
	}
	if state.Unprobed > 0 {
		warn("see `ovnlb agents`", "no agent reports on %d of %d members, which keep their last status",
			state.Unprobed, state.Members)
	}
	if state.Short > 0 {
		warn("see `ovnlb agents`", "%d load balancers have too few proxies that serve, and %d of them have none",
			state.Short, state.Unserved)
	}
	if len(findings) > 0 {
		return findings
	}
	hosts := strings.Join(live, ", ")
	return []Finding{fine(agentsSubject, "%s are connected, and probe %d members", hosts, state.Members)}
}
