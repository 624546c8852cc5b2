// Draws the load balancers that are on their way from another provider.
import { badge, clock, code, coloured, element, keyed } from "./dom.js";
import { fact } from "./tree.js";
import { link } from "./view.js";

function migration(m) {
  return keyed(m.load_balancer_id, coloured(element("article", "",
    element("header", "", element("h3", "", link({ search: m.load_balancer_id }, m.name || "(no name)")), badge("PENDING", m.phase)),
    element("dl", "", fact("From", m.from), fact("Since", clock(m.since) || "unknown"),
      fact("ID", code(m.load_balancer_id)), fact("Project", code(m.project_id || "unknown")))), "PENDING"));
}

// The list is null if the daemon could not give it.
export function migrations(all) {
  if (all?.length) return all.map(migration);
  return [element("p", "empty", all ? "No load balancer is being migrated." : "The migrations are unknown, because the daemon could not list them.")];
}
