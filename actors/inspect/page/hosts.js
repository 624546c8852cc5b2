// Draws the hosts that have an agent: their zones, their room, and their proxies.
import { badge, clock, code, coloured, counted, element, keyed, marked, notice } from "./dom.js";
import { conditionBadge, fact } from "./tree.js";
import { link, toggle } from "./view.js";

const PROXIES_SHOWN = 8;

function room(name, reserved, offered, unit) {
  const figure = (number) => number.toLocaleString("en", { maximumFractionDigits: 2 });
  const gauge = marked(element("meter"), { value: reserved, max: offered, high: offered * 0.9, "aria-hidden": "true" });
  return fact(name, [gauge, ` ${figure(reserved)} of ${figure(offered)}${unit} reserved`]);
}

function proxy(p, live) {
  const problem = p.waiting ? `It is leaving, and waits for ${p.waiting}` : p.problem;
  return keyed(p.id, element("li", "node",
    element("bdi", "label", link({ search: p.load_balancer_id }, p.load_balancer_name || p.load_balancer_id)),
    conditionBadge(p.condition, !live),
    element("span", "detail", p.addresses.join(" "), " · project ", code(p.project_id || "unknown")),
    problem && element("div", "reasons", element("p", "obstacle", problem))));
}

function host(agent, view) {
  const live = agent.presence === "live";
  const problems = [agent.problem, agent.logs?.problem, agent.offer?.unbounded && `Nothing bounds its proxies: ${agent.offer.unbounded}`].filter(Boolean);
  const well = (p) => p.condition === "serving" && !p.problem;
  const proxies = agent.proxies.toSorted((a, b) => well(a) - well(b));
  const shown = view.open.includes(agent.host) ? proxies : proxies.slice(0, PROXIES_SHOWN);
  const status = !live ? "ERROR" : problems.length > 0 || !proxies.every(well) ? "DEGRADED" : "ONLINE";
  return keyed(agent.host, coloured(element("article", "",
    element("header", "", element("h3", "", agent.host), badge(live ? "ONLINE" : "ERROR", agent.presence),
      agent.drained && badge("DRAINING", agent.revoked ? "revoked" : "drained"), agent.outdated && badge("DEGRADED", "agent outdated")),
    element("dl", "",
      fact("Zones", agent.zones?.join(", ") || "none"), agent.offer?.label && fact("Label", agent.offer.label),
      agent.haproxy && [room("Memory", agent.reserved.memory_mib ?? 0, agent.offer.memory_mib, " MiB"), room("Processors", agent.reserved.cpus ?? 0, agent.offer.cpus, "")],
      fact("Proxies", agent.haproxy || !live ? String(proxies.length) : "none, since it has no HAProxy"),
      fact("Probes", counted(agent.ports.reduce((sum, port) => sum + port.members, 0), "member")),
      agent.version && fact("Version", agent.version), !live && fact("Last heard", clock(agent.last_heard) || "never"),
      agent.logs?.lost > 0 && fact("Request logs", `${counted(agent.logs.lost, "line")} lost`)),
    problems.map((text) => notice("DEGRADED", text)),
    element("ul", "proxies", shown.map((p) => proxy(p, live))),
    proxies.length > PROXIES_SHOWN && toggle(view, agent.host, `Show all ${proxies.length} proxies`)), status));
}

export function hosts(fleet, view) {
  const urgency = (agent) => (agent.presence !== "live" ? 0 : agent.problem ? 1 : 2);
  const none = fleet.listen ? "No host agent has connected." : "No host agent can connect, because [ovnlb] agent_listen is not set.";
  return fleet.agents.length ? fleet.agents.toSorted((a, b) => urgency(a) - urgency(b)).map((agent) => host(agent, view)) : [element("p", "empty", none)];
}
