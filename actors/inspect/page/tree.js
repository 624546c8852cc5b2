// Draws one load balancer: its addresses, then proxies, listeners, pools and members.
// Most functions take the card, which has the status tree and all else that is known about the load balancer.
import { badge, clock, code, coloured, counted, element, keyed, marked, notice } from "./dom.js";
import { toggle } from "./view.js";

const MEMBERS_SHOWN = 8;
const NAMES_SHOWN = 5;

export const fact = (name, value) => keyed(name, element("div", "", element("dt", "", name), element("dd", "", value)));
const obstacle = (text) => element("p", "obstacle", text);
const note = (text) => element("p", "", `Note: ${text}`);

// What nobody reports on any longer must not look healthy.
const lastKnown = (status, text = status) => badge(status === "ERROR" ? status : "unknown", `${text}, last known`);

export function conditionBadge(condition, silent) {
  const status = { serving: "ONLINE", retiring: "DRAINING", starting: "PENDING", "at limit": "DEGRADED" }[condition] ?? "ERROR";
  return silent ? lastKnown(status, condition) : badge(status, condition);
}

function branch(card, { id, status, shown = badge(status) }, className, label, details, reasons, children = []) {
  const detail = details.filter(Boolean).join(" · ");
  const rejection = card.tree.rejected?.[id];
  const all = [rejection && obstacle(`Rejected by a proxy: ${rejection}`), ...reasons].filter(Boolean);
  const line = element("div", `node ${className}`,
    element("span", "label", label, card.tree.names?.[id] && [" ", element("bdi", "name", card.tree.names[id])]), shown,
    detail && element("span", "detail", detail), all.length > 0 && element("div", "reasons", all));
  marked(line, { title: id, "data-status": status, "data-match": card.matched.has(id) && "" });
  const below = [...certificates(card, id), ...children];
  return keyed(id, element("li", "", line, below.length > 0 && element("ul", "", below)));
}

function certificates(card, userID) {
  return (card.tree.certificates ?? []).filter((c) => c.user_id === userID).map(({ id, role, names = [], expires, validity }) => {
    const status = { valid: "ONLINE", expiring: "DEGRADED", expired: "ERROR" }[validity] ?? "unknown";
    const listed = names.slice(0, NAMES_SHOWN).join(", ") + (names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "");
    const when = !expires ? "no live proxy has read it" : `${validity === "expired" ? "expired" : "expires"} ${clock(expires)}`;
    return keyed(`${role} ${id}`, element("li", "", element("div", "node certificate",
      element("span", "label", role[0].toUpperCase() + role.slice(1), " ", element("bdi", "name", listed)),
      badge(status, validity), element("span", "detail", when))));
  });
}

function figures(r) {
  if (!r || r.unknown) return [];
  return [
    counted(r.requests, r.http ? "request" : "connection"),
    r.requests > 0 && [counted(r.errors, "error"), `${r.response_ms.toLocaleString("en")} ms`],
    r.requests + r.queued > 0 && `${r.queued} queued`, r.active > 0 && `${r.active} in progress`,
  ].flat();
}

function member(card, m, poolNotes) {
  const { obstacles = [], remedies = [], notes = [], partial, lingers } = card.explanations.get(m.id) ?? {};
  const effect = lingers ? "Should get no traffic, but may still get it" : partial ? "No traffic from some clients" : "No traffic";
  const reasons = [
    ...obstacles.map((text) => obstacle(`${effect}: ${text}`)),
    ...(m.recent?.stands_out ?? []).map((text) => obstacle(`Stands out: ${text}`)),
    ...remedies.map((text) => element("p", "", "To fix: ", code(text))),
    ...notes.filter((text) => !poolNotes.includes(text)).map(note),
  ];
  const unprobed = m.probes?.length > 0 && m.probes.every((probe) => !probe.state);
  const address = m.address.includes(":") ? `[${m.address}]` : m.address;
  return branch(card, { ...m, shown: unprobed ? lastKnown(m.status) : undefined }, "member", code(`${address}:${m.port}`),
    [m.weight !== 1 && `weight ${m.weight}`, m.backup && "backup", ...figures(m.recent)], reasons);
}

// The proxies have one application for both UDP and SCTP.
const protocolOf = ({ protocol, settings: { application } = {} }) => (!application || application === "UDP" ? protocol.toUpperCase() : application);

function period(recent) {
  if (!recent) return undefined;
  if (recent.unknown) return "recent requests unknown, since no proxy has answered";
  return `figures of the last ${recent.seconds} s${recent.missing ? `, without the proxy on ${recent.missing.join(" or ")}` : ""}`;
}

function pool(card, p) {
  // A pool that several listeners or policies use has its members, and their errors, only once.
  if (card.drawn.has(p.id)) {
    return keyed(p.id, element("li", "", element("div", "node", element("span", "label", "Pool ", element("bdi", "name", card.tree.names?.[p.id] ?? p.id)),
      element("span", "detail", "shown above"))));
  }
  card.drawn.add(p.id);
  const explained = (m) => card.explanations.get(m.id);
  const urgency = (m) => [card.matched.has(m.id), m.status === "ERROR", explained(m)?.obstacles.length > 0 || !!m.recent?.stands_out, true].indexOf(true);
  const members = p.members.toSorted((a, b) => urgency(a) - urgency(b));
  // The member that is being copied stays, even if others have become more urgent.
  const shown = members.filter((m, i) => i < MEMBERS_SHOWN || card.view.open.includes(p.id) || card.inUse(m.id));
  const common = members.length < 2 ? [] : (explained(members[0])?.notes ?? []).filter((text) => members.every((m) => explained(m)?.notes.includes(text)));
  const children = shown.map((m) => member(card, m, common));
  if (members.length > MEMBERS_SHOWN) children.push(keyed("more", element("li", "", toggle(card.view, p.id, `Show all ${members.length} members`))));
  const monitor = !p.monitor ? "no health monitor"
    : p.monitor.disabled ? "health monitor disabled" : [p.monitor.check?.type, `probe every ${p.monitor.interval} s`].filter(Boolean).join(" ");
  const monitorRejection = card.tree.rejected?.[p.monitor?.id];
  const details = [p.settings?.application && protocolOf(p), p.algorithm, monitor, !members.length && "no members", period(members[0]?.recent)];
  return branch(card, p, "pool", "Pool", details,
    [monitorRejection && obstacle(`Its health monitor is rejected by a proxy: ${monitorRejection}`), ...common.map(note)], children);
}

const poolsOf = (card, user) => card.tree.pools.filter((p) => p.id === user.pool_id).map((p) => pool(card, p));

function policy(card, p) {
  const rules = (p.rules ?? []).map((r) => branch(card, { id: r.id, status: card.tree.l7[r.id] }, "rule", "Rule",
    [[r.type, r.key, r.invert && "not", r.compare, r.value].filter(Boolean).join(" ")], []));
  return branch(card, { id: p.id, status: card.tree.l7[p.id] }, "policy", "Policy", [p.action, p.url, !rules.length && "no rules"], [],
    [...rules, ...poolsOf(card, p)]);
}

function listener(card, l) {
  const policies = (l.policies ?? []).map((p) => policy(card, p));
  const served = poolsOf(card, l);
  const details = [l.allowed_cidrs && `only from ${l.allowed_cidrs.join(", ")}`, !served.length && protocolOf(l) !== "PROMETHEUS" && "no default pool"];
  return branch(card, l, "listener", `Listener ${protocolOf(l)} ${l.port}`, details, [], [...policies, ...served]);
}

const CAUSES = {
  down: "it does not answer OVN's probes",
  unreachable: "it is cut off from the other proxies: look at that host's tunnels",
  outdated: "it has missed a change",
  isolated: "it reaches no member of some pool",
  incomplete: "it lacks a certificate",
};

function proxy(card, p) {
  const addresses = p.addresses ?? p.ports.map((port) => port.address);
  const cause = p.problem ?? (p.silent ? `the agent on ${p.host} does not report on it` : CAUSES[p.condition]);
  return branch(card, { id: p.id, shown: conditionBadge(p.condition, p.silent) }, "proxy", `Proxy on ${p.host}`,
    [...addresses, p.holds && "holds the VIP"], [cause && obstacle(cause)]);
}

function tree(card) {
  const t = card.tree;
  const addresses = [
    ...t.vips.map((ip) => element("span", "", "VIP ", code(ip))),
    ...t.floating_ips.map((ip) => element("span", "", "Floating IP ", code(ip))),
    t.held && element("span", "detail", "held by one proxy at a time"),
  ];
  const children = [...(t.proxies ?? []), ...(t.starting ?? [])].map((p) => proxy(card, p));
  if (t.shortage) children.push(keyed("shortage", element("li", "", element("div", "node", obstacle(`No host can take another proxy: ${t.shortage}`)))));
  children.push(...t.listeners.map((l) => listener(card, l)));
  children.push(...t.pools.filter((p) => !card.drawn.has(p.id)).map((p) => pool(card, p)));
  const root = element("div", "node", addresses, !children.length && element("span", "detail", "no listeners"));
  return element("ul", "tree", element("li", "", root, children.length > 0 && element("ul", "", children)));
}

function notices(actor) {
  const error = actor.last_error;
  const inTrouble = actor.provisioning_status === "ERROR" || actor.queue.length > 0 || actor.state === "waiting";
  const toldAlready = error && [actor.postponed, ...Object.values(actor.status_tree?.rejected ?? {})].some((text) => text && error.text.includes(text));
  return [
    actor.queue.map((r) => notice("PENDING", `Unfinished request: ${r.operation}, accepted ${clock(r.accepted)}`)),
    actor.postponed && notice("", `Postponed: ${actor.postponed}`),
    error && !toldAlready && notice(inTrouble ? "ERROR" : "", `Last error, ${clock(error.time)}: ${error.text}`),
  ];
}

export function loadBalancer(actor, view, migration, rowsKnown) {
  const { status_tree: t, provisioning_status: provisioning, explanations = [] } = actor;
  const members = t?.pools.flatMap((p) => p.members) ?? [];
  const selected = getSelection().isCollapsed ? undefined : getSelection().anchorNode.parentElement.closest("li")?.dataset.key;
  const card = {
    tree: t, view, matched: new Set(actor.match?.objects), drawn: new Set(), inUse: (id) => id === selected,
    explanations: new Map(explanations.map((e) => [e.member_id, { ...e, notes: e.notes.filter((text) => !e.routine?.includes(text)) }])),
  };
  const concerns = [...(actor.concerns ?? []), members.some((m) => m.recent?.stands_out) && "a member stands out"].filter(Boolean);
  const unheard = (t?.proxies?.length > 0 && t.proxies.every((p) => p.silent)) ||
    members.some((m) => m.probes?.length > 0 && m.probes.every((probe) => !probe.state));
  const { groups, qos_policy: qos } = t?.vip_settings ?? {};
  const article = element("article", "",
    element("header", "",
      element("h3", "", actor.name || "(no name)"),
      t && (unheard ? lastKnown(t.status) : badge(t.status)),
      badge(provisioning, ["ERROR", "unknown"].includes(provisioning) ? `provisioning ${provisioning}` : provisioning),
      concerns.map((text) => badge("DEGRADED", text)),
      migration && badge("PENDING", `migration from ${migration.from}: ${migration.phase}`),
      actor.match?.exact && element("mark", "", "exact match")),
    element("dl", "", fact("ID", code(actor.id)), fact("Project", code(actor.project_id || "unknown")),
      t ? fact("Provider", t.provider) : fact("VIP", code(actor.vip || "unknown")),
      groups && fact("Security groups", code(groups.join(", "))), qos && fact("QoS policy", code(qos))),
    t ? tree(card) : element("p", "detail", rowsKnown ? "It has no rows in OVN, so it carries no traffic." : "Its rows in OVN are unknown."),
    notices(actor));
  let status = provisioning === "ERROR" ? "ERROR" : t?.status ?? provisioning;
  if (status === "ONLINE") status = concerns.length > 0 ? "DEGRADED" : unheard ? "unknown" : status;
  return keyed(actor.id, marked(coloured(article, status), { "data-unheard": unheard && "" }));
}
