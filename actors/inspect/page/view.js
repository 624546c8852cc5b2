// The address holds the whole view, so that it can be reloaded, gone back to, and pasted into a ticket.
import { element, marked } from "./dom.js";

const DEFAULTS = { view: "balancers", search: "", status: "", page: 1, open: [], background: false };

export function currentView() {
  const query = new URLSearchParams(location.search);
  return {
    view: ["hosts", "migrations"].includes(query.get("view")) ? query.get("view") : DEFAULTS.view,
    search: query.get("search") ?? "",
    status: query.get("status")?.toUpperCase() ?? "",
    page: Math.min(Math.max(Number.parseInt(query.get("page"), 10) || 1, 1), 1e6),
    // These are the large pools and hosts that the reader has unfolded.
    open: query.get("open")?.split(",").filter(Boolean) ?? [],
    background: query.has("background"),
  };
}

export function addressOf(view) {
  const changed = Object.entries(view).filter(([name, value]) => String(value) !== String(DEFAULTS[name]));
  return `?${new URLSearchParams(changed)}`;
}

// link leads to another view. Whatever that does not name is as on a fresh page.
export const link = (view, ...children) => marked(element("a", "", children), { href: addressOf(view) });

// toggle unfolds a long list, or folds it again, and leaves the reader where they are.
export function toggle(view, id, text) {
  const open = view.open.includes(id);
  const to = addressOf({ ...view, open: open ? view.open.filter((other) => other !== id) : [...view.open, id] });
  return marked(element("button", "more", open ? "Show fewer" : text), { type: "button", "aria-expanded": String(open), "data-to": to });
}
