// Keeps the list of load balancers current. The filter is in the address, so a view can be linked to.
import { agentBadge, agentProblems } from "./agents.js";
import { button, clock, coloured, element, notice } from "./dom.js";
import { loadBalancer } from "./tree.js";

const REFRESH_MS = 3000;
const TIMEOUT_MS = 20000;
const PAGE_SIZE = 25;
const STATUSES = ["ERROR", "DEGRADED", "PENDING", "ONLINE", "OFFLINE"];

const byId = (id) => document.getElementById(id);
const capitalised = (word) => word[0].toUpperCase() + word.slice(1).toLowerCase();
const here = location.origin + location.pathname;

const linked = new URLSearchParams(location.search);
const view = { search: linked.get("search") ?? "", status: linked.get("status") ?? "", offset: 0 };

const actors = (query) => read(`v1/actors?${new URLSearchParams(query)}`);

async function read(path) {
  const reply = await fetch(new URL(path, here), { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!reply.ok) throw new Error(`it answered ${reply.status}`);
  return reply.json();
}

// Drawing again what has not changed would take the keyboard's focus away.
const drawn = new Map();
function draw(id, facts, children) {
  const text = JSON.stringify(facts);
  if (drawn.get(id) !== text) byId(id).replaceChildren(...children());
  drawn.set(id, text);
}

function database([name, state]) {
  const text = !state.connected ? "not connected" : state.lock_held ? "holds the lock" : "standing by";
  return coloured(element("li", "", `${capitalised(name)}: ${text}`), state.connected ? "ONLINE" : "ERROR");
}

function statusButton(status, count) {
  const number = count !== undefined && element("b", "", count.toLocaleString());
  const node = button("", () => show({ status }), status ? capitalised(status) : "All", number);
  node.setAttribute("aria-pressed", status === view.status);
  return status ? coloured(node, status) : node;
}

function sharedActor(actor) {
  const cells = [actor.id, actor.state, clock(actor.since), String(actor.restarts), actor.last_error?.text];
  return element("tr", "", cells.map((text) => element("td", "", text)));
}

function problemsOf(page) {
  const lost = Object.entries(page.ovn).filter(([, state]) => !state.connected).map(([name, state]) =>
    ["ERROR", `This may be out of date: the ${capitalised(name)} database is not connected (${state.problem}).`]);
  const unknown = ["DEGRADED", `Provisioning statuses are unknown without Octavia's API (${page.octavia_problem}).`];
  return page.octavia_problem ? [...lost, unknown] : lost;
}

const drawProblems = (problems) => draw("problems", problems, () => problems.map((problem) => notice(...problem)));

function drawPage(page, fleet, shared) {
  const none = view.search || view.status ? "No load balancer matches." : "There are no load balancers yet.";
  drawProblems([...problemsOf(page), ...agentProblems(fleet)]);
  const agents = fleet.agents.map(({ host, presence, ports, problem, proxies, drained }) =>
    ({ host, presence, ports, problem, proxies, drained }));
  draw("databases", [page.ovn, agents], () => [...Object.entries(page.ovn).map(database), ...agents.map(agentBadge)]);
  draw("statuses", [page.counts, view.status],
    () => [statusButton(""), ...STATUSES.map((status) => statusButton(status, page.counts?.[status] ?? 0))]);
  draw("balancers", [page.actors, none],
    () => (page.actors.length ? page.actors.map(loadBalancer) : [element("p", "empty", none)]));
  draw("actors", shared, () => shared.map(sharedActor));
  const last = view.offset + page.actors.length;
  byId("count").textContent = page.total ? `${view.offset + 1}–${last} of ${page.total.toLocaleString()}` : "0 of 0";
  byId("previous").disabled = view.offset === 0;
  byId("next").disabled = last >= page.total;
}

let latest = 0;
let timer;

async function refresh() {
  const turn = ++latest;
  clearTimeout(timer);
  try {
    const [page, fleet, ...shared] = await Promise.all([
      actors({
        ...view, kind: "balancer", order: "health", limit: PAGE_SIZE, brief: true, provisioning: true, explain: true,
      }),
      read("v1/agents"),
      actors({ kind: "background" }),
      actors({ kind: "reporter", state: "waiting", limit: PAGE_SIZE }),
    ]);
    if (turn !== latest) return;
    if (view.offset > 0 && view.offset >= page.total) return show({});
    drawPage(page, fleet, shared.flatMap((p) => p.actors));
  } catch (error) {
    if (turn !== latest) return;
    drawProblems([["ERROR", `This is out of date, because the daemon cannot be reached: ${error.message}`]]);
  }
  refreshLater();
}

// A redraw would drop a selection, such as an id that is being copied.
function refreshLater() {
  const selecting = () => getSelection().toString() && document.activeElement !== byId("search");
  timer = setTimeout(() => (document.hidden || selecting() ? refreshLater() : refresh()), REFRESH_MS);
}

function show(change) {
  Object.assign(view, { offset: 0 }, change);
  const filter = Object.entries({ search: view.search, status: view.status }).filter(([, value]) => value);
  history.replaceState(null, "", `?${new URLSearchParams(filter)}`);
  scrollTo(0, 0);
  refresh();
}

byId("search").value = view.search;
byId("search").addEventListener("input", (event) => show({ search: event.target.value }));
byId("previous").addEventListener("click", () => show({ offset: Math.max(0, view.offset - PAGE_SIZE) }));
byId("next").addEventListener("click", () => show({ offset: view.offset + PAGE_SIZE }));
refresh();
