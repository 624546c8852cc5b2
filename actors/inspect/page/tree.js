// Draws one load balancer: its addresses, then listeners, pools and members.
import { button, clock, coloured, element, notice } from "./dom.js";

const MEMBERS_SHOWN = 8;

// These are the ids of the large pools whose members the reader has asked to see in full.
const unfolded = new Set();

const code = (text) => element("code", "", text);
const badge = (status, text = status) => coloured(element("b", "status", text), status);

function node({ id, status }, className, label, details, ...rest) {
  const detail = details.filter(Boolean).join(" · ");
  const line = element("div", `node ${className}`,
    element("span", "label", label), status && badge(status), detail && element("span", "detail", detail), rest);
  if (id) line.title = id;
  return coloured(line, status ?? "");
}

const branch = (line, children) => element("li", "", line, children.length > 0 && element("ul", "", children));

function member(m, explanation) {
  const address = m.address.includes(":") ? `[${m.address}]` : m.address;
  const effect = explanation?.partial ? "No traffic from some clients" : "No traffic";
  const reasons = [
    ...(explanation?.obstacles ?? []).map((text) => element("p", "obstacle", `${effect}: ${text}`)),
    ...(explanation?.remedies ?? []).map((text) => element("p", "", ["To fix: ", code(text)])),
    ...(explanation?.notes ?? []).map((text) => element("p", "", `Note: ${text}`)),
  ];
  const details = [m.weight !== 1 && `weight ${m.weight}`, m.backup && "backup"];
  return branch(node(m, "member", code(`${address}:${m.port}`), details,
    reasons.length > 0 && element("div", "reasons", reasons)), []);
}

function pool(p, explanations) {
  const urgency = (m) => (m.status === "ERROR" ? 0 : explanations.get(m.id)?.obstacles.length ? 1 : 2);
  const members = p.members.toSorted((a, b) => urgency(a) - urgency(b));
  const shown = unfolded.has(p.id) ? members : members.slice(0, MEMBERS_SHOWN);
  const children = shown.map((m) => member(m, explanations.get(m.id)));
  if (members.length > MEMBERS_SHOWN) {
    const toggle = () => {
      if (!unfolded.delete(p.id)) unfolded.add(p.id);
      const redrawn = pool(p, explanations);
      drawn.replaceWith(redrawn);
      redrawn.querySelector(".more").focus();
    };
    const text = unfolded.has(p.id) ? "Show fewer" : `Show all ${members.length} members`;
    children.push(element("li", "", button("more", toggle, text)));
  }
  const monitor = !p.monitor ? "no health monitor"
    : p.monitor.disabled ? "health monitor disabled" : `probed every ${p.monitor.interval} s`;
  const details = [p.settings?.application, p.algorithm, monitor, p.monitor?.check?.type, !members.length && "no members"];
  const drawn = branch(node(p, "pool", "Pool", details), children);
  return drawn;
}

const poolsOf = (user, t, explanations) => t.pools.filter((p) => p.id === user.pool_id).map((p) => pool(p, explanations));

function policy(p, t, explanations) {
  const rules = (p.rules ?? []).map((r) => branch(
    node({ id: r.id, status: t.l7[r.id] }, "member", "Rule",
      [[r.type, r.key, r.invert && "not", r.compare, r.value].filter(Boolean).join(" ")]), []));
  return branch(node({ id: p.id, status: t.l7[p.id] }, "pool", "Policy", [p.action, p.url, !rules.length && "no rules"]),
    [...rules, ...poolsOf(p, t, explanations)]);
}

function listener(l, t, explanations) {
  const served = poolsOf(l, t, explanations);
  const details = [l.allowed_cidrs && `only from ${l.allowed_cidrs.join(", ")}`, !served.length && "no pool"];
  const protocol = l.settings?.application ?? l.protocol.toUpperCase();
  return branch(node(l, "listener", `Listener ${protocol} ${l.port}`, details),
    [...(l.policies ?? []).map((p) => policy(p, t, explanations)), ...served]);
}

function proxy(p) {
  const status = { serving: "ONLINE", retiring: "DRAINING" }[p.condition] ?? "ERROR";
  const rejected = Object.entries(p.rejected ?? {}).map(([id, text]) => element("p", "obstacle", `Rejected ${id}: ${text}`));
  return branch(node({ id: p.id, status }, "member", `Proxy on ${p.host}`,
    [...p.ports.map((port) => port.address), status === "ERROR" && p.condition],
    rejected.length > 0 && element("div", "reasons", rejected)), []);
}

function tree({ status_tree: t, explanations = [] }) {
  const byMember = new Map(explanations.map((e) => [e.member_id, e]));
  const users = t.listeners.flatMap((l) => [l, ...(l.policies ?? [])]);
  const unused = t.pools.filter((p) => !users.some((user) => user.pool_id === p.id));
  const addresses = [
    ...t.vips.map((ip) => element("span", "", "VIP ", code(ip))),
    ...t.floating_ips.map((ip) => element("span", "", "Floating IP ", code(ip))),
  ];
  const children = [
    ...(t.proxies ?? []).map(proxy),
    ...t.listeners.map((l) => listener(l, t, byMember)),
    ...unused.map((p) => pool(p, byMember)),
  ];
  const root = element("div", "node", addresses, !children.length && element("span", "detail", "no listeners"));
  return element("ul", "tree", branch(root, children));
}

function fact(name, value) {
  return element("div", "", element("dt", "", name), element("dd", "", value ? code(value) : "unknown"));
}

export function loadBalancer(actor) {
  const operating = actor.status_tree?.status;
  const provisioning = actor.provisioning_status;
  const inTrouble = provisioning === "ERROR" || actor.queue.length > 0 || actor.state === "waiting";
  const error = actor.last_error;
  const card = element("article", "",
    element("header", "",
      element("h3", "", actor.name || "(no name)"),
      operating && badge(operating),
      badge(provisioning, ["ERROR", "unknown"].includes(provisioning) ? `provisioning ${provisioning}` : provisioning)),
    element("dl", "", fact("ID", actor.id), fact("Project", actor.project_id), !operating && fact("VIP", actor.vip)),
    operating ? tree(actor) : element("p", "detail", "It has no rows in OVN, so it carries no traffic."),
    actor.queue.map((r) => notice("PENDING", `Unfinished request: ${r.operation}, accepted ${clock(r.accepted)}`)),
    actor.postponed && notice("", `Postponed: ${actor.postponed}`),
    error && notice(inTrouble ? "ERROR" : "", `Last error, ${clock(error.time)}: ${error.text}`));
  return coloured(card, provisioning === "ERROR" ? "ERROR" : operating ?? provisioning);
}
