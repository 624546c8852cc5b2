// Keeps the page current, and says how current it is.
import { clock, coloured, element, keyed, marked } from "./dom.js";
import { hosts } from "./hosts.js";
import { migrations } from "./migrations.js";
import { keepingPlace, patch } from "./patch.js";
import { loadBalancer } from "./tree.js";
import { addressOf, currentView, link } from "./view.js";
import { capitalised, doubts, ovnProblem, problems, spoken, whyOld } from "./warnings.js";

const REFRESH_MS = 2000;
const TYPING_MS = 150;
const TIMEOUT_MS = 20000;
const PAGE_SIZE = 25;
const STATUSES = ["ERROR", "DEGRADED", "ATTENTION", "PENDING", "ONLINE", "OFFLINE"];

const byId = (id) => document.getElementById(id);
const here = location.origin + location.pathname;

// known is the daemon's last answer, with the view that it is for. It came at answeredAt, and OVN last answered at currentAt.
// Both are by the wall clock, which goes on while a laptop sleeps.
const known = { answeredAt: Date.now() };

async function read(path, ifMissing) {
  const reply = await fetch(new URL(path, here), { signal: AbortSignal.timeout(TIMEOUT_MS), cache: "no-store" });
  if (reply.status === 404 && ifMissing) return ifMissing;
  if (!reply.ok) throw new Error(`it answered ${reply.status}`);
  return reply.json();
}

const actors = (query) => read(`v1/actors?${new URLSearchParams(query)}`);

// A list that is slow to come must not hold up the rest, so it is shown with the next answer.
let migrating = null;
let askingMigrations;
function readMigrations() {
  askingMigrations ??= read("v1/migrations", {}).then((answer) => answer.migrations ?? [], () => null)
    .then((list) => { migrating = list; askingMigrations = undefined; });
  return Promise.race([askingMigrations, new Promise((done) => { setTimeout(done, 500); })]);
}

function database([name, state]) {
  const text = !state.connected ? "not connected" : state.lock_held ? "holds the lock" : "standing by";
  return coloured(element("li", "", `${capitalised(name)}: ${text}`), state.connected ? "ONLINE" : "ERROR");
}

function statusButton(view, status, count) {
  const node = element("button", "", status ? capitalised(status) : "All", count !== undefined && element("b", "", count.toLocaleString("en")));
  return keyed(status, marked(node, {
    type: "button", "aria-pressed": String(status === view.status), "data-status": status || false,
    "data-to": addressOf({ ...view, status, page: 1 }),
  }));
}

function tab(view, name, text, count) {
  return keyed(name, marked(link({ view: name }, text, count !== undefined && element("b", "", count.toLocaleString("en"))),
    { "aria-current": view.view === name && "page" }));
}

function sharedActor(actor) {
  const cells = [actor.id, actor.state, clock(actor.since), String(actor.restarts), actor.last_error?.text];
  return keyed(actor.id, element("tr", "", cells.map((text) => element("td", "", text))));
}

function balancers(page, view) {
  const rowsKnown = page.ovn.northbound.connected;
  const migration = new Map((migrating ?? []).map((m) => [m.load_balancer_id, m]));
  const none = !rowsKnown ? "The load balancers are unknown until the Northbound database is connected."
    : view.search || view.status ? "No load balancer matches." : "There are no load balancers yet.";
  if (page.actors.length === 0) return [element("p", "empty", none)];
  return page.actors.map((actor) => loadBalancer(actor, view, migration.get(actor.id), rowsKnown));
}

function drawPager(page, view) {
  const first = (view.page - 1) * PAGE_SIZE;
  const last = first + page.actors.length;
  byId("count").textContent = page.total ? `${first + 1}–${last} of ${page.total.toLocaleString("en")}` : "0 of 0";
  Object.assign(byId("previous"), { disabled: first === 0 }).dataset.to = addressOf({ ...view, page: view.page - 1 });
  Object.assign(byId("next"), { disabled: last >= page.total }).dataset.to = addressOf({ ...view, page: view.page + 1 });
}

function draw() {
  const { page, fleet, shared, view } = known;
  document.body.dataset.view = view.view;
  patch(byId("views"), [
    tab(view, "balancers", "Load balancers"), tab(view, "hosts", "Hosts", fleet.agents.length), tab(view, "migrations", "Migrations", migrating?.length),
  ]);
  patch(byId("databases"), Object.entries(page.ovn).map(database));
  patch(byId("problems"), problems(fleet, view));
  patch(byId("statuses"), [
    statusButton(view, ""),
    ...[...new Set([...STATUSES, view.status])].filter(Boolean).map((status) => statusButton(view, status, page.counts?.[status] ?? 0)),
  ]);
  patch(byId("cards"), view.view === "hosts" ? hosts(fleet, view) : view.view === "migrations" ? migrations(migrating) : balancers(page, view));
  patch(byId("actors"), shared.map(sharedActor));
  drawPager(page, view);
}

// drawAge runs on a timer of its own, because a daemon that hangs gives no event.
function drawAge() {
  const secondsSince = (time) => Math.max(0, Math.floor((Date.now() - time) / 1000));
  const old = whyOld(known, secondsSince(known.answeredAt));
  document.body.toggleAttribute("data-old", Boolean(old));
  const age = known.currentAt ? `Updated ${spoken(secondsSince(known.currentAt))} ago` : old ? "Age unknown" : "Loading…";
  patch(byId("age"), [document.createTextNode(age)]);
  patch(byId("doubts"), doubts(known, old));
}

function showMatch() {
  const match = document.querySelector("article:first-child [data-match]");
  if (match && match.getBoundingClientRect().bottom > innerHeight) match.scrollIntoView({ block: "center" });
}

const subjectOf = (view) => JSON.stringify([view?.view, view?.search, view?.status, view?.page]);

let latest = 0;
let timer;

async function refresh() {
  const turn = ++latest;
  const [view, began] = [currentView(), Date.now()];
  const listed = view.view !== "balancers" ? { limit: 1 } : {
    search: view.search, status: view.status, offset: (view.page - 1) * PAGE_SIZE, limit: PAGE_SIZE, order: "health", explain: true,
  };
  clearTimeout(timer);
  try {
    const [page, fleet, , ...shared] = await Promise.all([
      actors({ ...listed, kind: "balancer", brief: true, provisioning: true }), read("v1/agents"), readMigrations(),
      actors({ kind: "background" }), actors({ kind: "reporter", state: "waiting", limit: PAGE_SIZE }),
    ]);
    if (turn !== latest) return;
    const lastPage = Math.max(1, Math.ceil(page.total / PAGE_SIZE));
    if (view.page > lastPage && !ovnProblem(page)) return go(addressOf({ ...view, page: lastPage }), "replaceState");
    const moved = subjectOf(view) !== subjectOf(known.view);
    Object.assign(known, { page, fleet, shared: shared.flatMap((p) => p.actors), view: currentView(), answeredAt: Date.now(), failure: "" });
    if (!ovnProblem(page)) known.currentAt = known.answeredAt;
    keepingPlace(() => { draw(); drawAge(); });
    if (moved) {
      scrollTo(0, 0);
      showMatch();
    }
  } catch (error) {
    if (turn !== latest) return;
    known.failure = error.message;
    keepingPlace(drawAge);
  }
  if (!document.hidden) timer = setTimeout(refresh, Math.max(began + REFRESH_MS - Date.now(), REFRESH_MS / 4));
}

// follow makes the page show what the address says.
function follow(delay = 0) {
  const view = currentView();
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("background").open = view.background;
  if (known.view && subjectOf(view) === subjectOf(known.view)) {
    known.view = view;
    keepingPlace(draw);
  }
  latest++;
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

function go(address, how = "pushState", delay = 0) {
  history[how](null, "", address);
  follow(delay);
}

document.addEventListener("click", (event) => {
  const control = event.target.closest("a[href], [data-to]");
  if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(control.dataset.to ?? control.getAttribute("href"), control.matches(".more") ? "replaceState" : "pushState");
});
// A new search drops the status filter, which would otherwise hide what it finds.
byId("search").addEventListener("input", ({ target }) =>
  go(addressOf({ search: target.value }), currentView().search ? "replaceState" : "pushState", TYPING_MS));
byId("background").addEventListener("toggle", ({ target }) => history.replaceState(null, "", addressOf({ ...currentView(), background: target.open })));
addEventListener("popstate", () => follow());
document.addEventListener("visibilitychange", () => {
  drawAge();
  if (!document.hidden) refresh();
});
setInterval(() => keepingPlace(drawAge), 500);
follow();
