const REFRESH_MS = 3000;
const PAGE_SIZE = 25;
const SHARED_KINDS = ["supervisor", "watcher", "janitor", "sweeper", "maintenance"];

const byId = (id) => document.getElementById(id);
const clock = (time) => (time ? new Date(time).toLocaleTimeString() : "");

// Strings become text nodes, so nothing that a user wrote is ever parsed as markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

function coloured(node, status) {
  node.dataset.status = status;
  return node;
}

function box({ id, status }, title, ...details) {
  const lines = details.filter(Boolean).map((text) => element("small", "", text));
  const node = element("div", "box", element("span", "", title), lines, element("b", "status", status));
  node.title = id ?? "";
  return coloured(node, status);
}

const branch = (head, className, children) => element("div", "branch", head, element("div", className, children));

function member(m) {
  const address = m.address.includes(":") ? `[${m.address}]` : m.address;
  return box(m, `${address}:${m.port}`, m.weight !== 1 && `weight ${m.weight}`, m.backup && "backup");
}

function pool(p) {
  const monitor = p.monitor && (p.monitor.disabled ? "monitor disabled" : `probed every ${p.monitor.interval} s`);
  return branch(box(p, `pool ${p.algorithm}`, monitor), "members", p.members.map(member));
}

function listener(l, pools) {
  const sources = l.allowed_cidrs && `from ${l.allowed_cidrs.join(", ")}`;
  return branch(box(l, `listener ${l.protocol}/${l.port}`, sources), "children", pools.filter((p) => p.id === l.pool_id).map(pool));
}

function graph(tree) {
  const unused = tree.pools.filter((p) => !tree.listeners.some((l) => l.pool_id === p.id));
  const front = box(tree, `VIP ${tree.vips[0] ?? "unknown"}`, ...tree.vips.slice(1), ...tree.floating_ips.map((ip) => `floating ${ip}`));
  return branch(front, "children", [...tree.listeners.map((l) => listener(l, tree.pools)), ...unused.map(pool)]);
}

function balancer(actor) {
  const tree = actor.status_tree;
  const facts = `${actor.id} · actor ${actor.state} · ${actor.queue.length} queued · ${actor.restarts} restarts`;
  return element("article", "",
    element("header", "", element("h3", "", tree?.name || "(no name)"), element("small", "", facts)),
    tree ? graph(tree) : element("p", "", "It has no rows in OVN."),
    actor.last_error && element("p", "error", `Last error, at ${clock(actor.last_error.time)}: ${actor.last_error.text}`));
}

function sharedActor(actor) {
  const cells = [actor.id, actor.state, clock(actor.since), String(actor.restarts), actor.last_error?.text];
  return element("tr", "", cells.map((text) => element("td", "", text)));
}

function database([name, state]) {
  const text = state.connected ? `connected, ${state.lock_held ? "holds the lock" : "standing by"}` : state.problem;
  return coloured(element("span", "", `${name} `, element("b", "status", text)), state.connected ? "ONLINE" : "ERROR");
}

async function actors(query) {
  const reply = await fetch(new URL(`v1/actors?${new URLSearchParams(query)}`, location.origin + location.pathname));
  if (!reply.ok) throw new Error(`the daemon answered ${reply.status}`);
  return reply.json();
}

let after = "";
let next = "";
let latest = 0;

async function refresh() {
  const turn = ++latest;
  const filter = Object.fromEntries(new FormData(byId("filter")));
  try {
    const [page, ...shared] = await Promise.all([
      actors({ ...filter, kind: "balancer", brief: true, limit: PAGE_SIZE, after }),
      ...SHARED_KINDS.map((kind) => actors({ kind })),
      actors({ kind: "reporter", state: "waiting", limit: PAGE_SIZE }),
    ]);
    if (turn !== latest) return;
    next = page.next ?? "";
    byId("databases").replaceChildren(...Object.entries(page.ovn).map(database));
    byId("count").textContent = `${page.actors.length} of ${page.total}`;
    byId("balancers").replaceChildren(...page.actors.map(balancer));
    byId("actors").replaceChildren(...shared.flatMap((p) => p.actors).map(sharedActor));
    byId("first").disabled = !after;
    byId("next").disabled = !next;
    byId("problem").textContent = "";
  } catch (error) {
    byId("problem").textContent = `Not up to date: ${error.message}`;
  }
}

function turnTo(id) {
  after = id;
  refresh();
}

byId("filter").addEventListener("input", () => turnTo(""));
byId("filter").addEventListener("submit", (event) => event.preventDefault());
byId("first").addEventListener("click", () => turnTo(""));
byId("next").addEventListener("click", () => turnTo(next));
// Redrawing would drop a selection, such as an id being copied.
setInterval(() => document.hidden || getSelection().toString() || refresh(), REFRESH_MS);
refresh();
