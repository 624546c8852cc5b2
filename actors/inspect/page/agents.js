// Draws the host agents, and says when members go unprobed.
import { coloured, element } from "./dom.js";

export function agentBadge({ host, presence, ports, problem, proxies, drained }) {
  const members = ports.reduce((sum, port) => sum + port.members, 0);
  const work = [`probes ${members.toLocaleString()}`, proxies.length > 0 && `proxies ${proxies.length}`, drained && "drained"];
  const text = presence === "live" ? work.filter(Boolean).join(", ") : presence;
  const badge = element("li", "", `Agent ${host}: ${text}`);
  badge.title = ports.slice(0, 20).map((port) => `subnet ${port.subnet_id} from ${port.address}`).join("\n");
  return coloured(badge, presence !== "live" ? "ERROR" : problem ? "DEGRADED" : "ONLINE");
}

export function agentProblems({ agents, problems, unprobed, short, unserved }) {
  const own = agents.filter((agent) => agent.problem).map((agent) => `Host agent ${agent.host}: ${agent.problem}`);
  const notices = [...problems, ...own].map((text) => ["DEGRADED", text]);
  if (short > 0) {
    const text = `${short} load balancers have fewer than two proxies that serve, and ${unserved} of them have none.`;
    notices.unshift([unserved > 0 ? "ERROR" : "DEGRADED", text]);
  }
  const silence = ["ERROR", `No host agent reports on ${unprobed} members. They keep their last status.`];
  return unprobed > 0 ? [silence, ...notices] : notices;
}
