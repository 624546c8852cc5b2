// Says what on the page cannot be believed, and what is wrong with the cloud as a whole.
import { counted, element, keyed, notice } from "./dom.js";
import { link } from "./view.js";

// The page asks every two seconds, and the daemon answers within four even while another service hangs.
const OLD_AFTER_S = 7;
const NAMES_SHOWN = 5;

export const capitalised = (word) => word[0].toUpperCase() + word.slice(1).toLowerCase();

export function spoken(seconds) {
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

export function ovnProblem(page) {
  const [name, state] = Object.entries(page.ovn).find(([, { connected }]) => !connected) ?? [];
  if (name) return `the ${capitalised(name)} database is not connected (${state.problem})`;
  return page.ovn_problem && `one of OVN's databases does not answer (${page.ovn_problem})`;
}

// whyOld returns nothing while the page is current.
export function whyOld({ page, failure }, secondsSinceAnswer) {
  if (failure) return `the daemon cannot be reached (${failure})`;
  if (secondsSinceAnswer >= OLD_AFTER_S) return "the daemon does not answer";
  return page && ovnProblem(page);
}

// doubts stay in view wherever the reader has scrolled.
export function doubts({ page }, old) {
  return [
    old && keyed("old", notice("ERROR", `This is out of date, because ${old}.`)),
    !old && page?.octavia_problem &&
      keyed("octavia", notice("DEGRADED", `Provisioning statuses are unknown without Octavia's API (${page.octavia_problem}).`)),
  ];
}

function shortage({ short, unserved, lacking = [] }) {
  const names = lacking.slice(0, NAMES_SHOWN).map(({ id, name }, i) => [i > 0 && ", ", element("bdi", "", link({ search: id }, name || id))]);
  const none = unserved === 0 ? "" : short === 1 ? ", and has none that serves" : `, and ${counted(unserved, "has", "have")} none that serves`;
  return notice(unserved > 0 ? "ERROR" : "DEGRADED", `${counted(short, "load balancer lacks", "load balancers lack")} a proxy${none}: `,
    names, short > NAMES_SHOWN && [" and ", link({ status: "SHORT" }, `${short - NAMES_SHOWN} more`)]);
}

// problems leaves those of one host to the view of the hosts, where they stand beside it.
export function problems(fleet, view) {
  const troubled = fleet.agents.filter((a) => (a.presence !== "live" && !a.drained) || a.problem || a.logs?.problem);
  return [
    fleet.unprobed > 0 && notice("ERROR", `No host agent reports on ${counted(fleet.unprobed, "member")}. The status shown is the last that was known.`),
    fleet.short > 0 && shortage(fleet),
    ...fleet.problems.map((text) => notice("DEGRADED", text)),
    troubled.length > 0 && view.view !== "hosts" && notice("DEGRADED", `${counted(troubled.length, "host has", "hosts have")} a problem: `,
      link({ view: "hosts" }, troubled.slice(0, NAMES_SHOWN).map((a) => a.host).join(", "), troubled.length > NAMES_SHOWN && " and others")),
  ];
}
