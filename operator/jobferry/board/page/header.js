// What surrounds the list: the scope, the state of the connection, and the filters.

import { byId, h, setText, show } from "./dom.js";
import { clock, count, freeze, now, shellWord } from "./format.js";
import { isFiltered, view } from "./query.js";
import { NO_ANSWER } from "./requests.js";
import { PHASES, store } from "./store.js";

const LABELS = { live: "Live", loading: "Loading", stale: "Stale" };

/** The state, and the words for one that needs a warning. */
function connection() {
  const jobs = store.watches.batchjobs;
  const stale = Object.values(store.watches).filter(({ state }) => state === "stale");
  const broken = jobs?.state === "denied" ? jobs : stale[0];
  if (!broken && !store.lostSince) return freeze(null), [jobs?.state ?? "loading", ""];
  freeze(Math.min(now(), ...[store.lostSince, ...stale.map(({ since }) => since)].filter(Boolean)));
  const why = store.lostSince ? `${NO_ANSWER}. If you start it again, open its new URL.` : `${broken.message}. Trying again.`;
  return ["stale", `This is the state at ${clock(now())}. ${why}`];
}

/** What an empty list says. */
function nothing() {
  const { namespace, context } = store.start;
  if (store.jobs.size) return [h("p", "No job matches these filters.")];
  if (store.isMissing) return [h("p", `The namespace ${namespace} does not exist. Check the name after -n.`)];
  const usable = [...store.backends.values()].filter((one) => one.ready === "True" && one.type !== "pod");
  const backend = usable.find((one) => one.default) ?? usable[0];
  const place = namespace || backend?.namespace;
  const words = [
    ...(context ? ["--context", context] : []),
    ...(place ? ["-n", place] : []),
    ...(backend ? ["--backend", backend.name] : ["--image", "busybox"]),
  ];
  const command = ["jobferry run", ...words.map(shellWord), "-- echo hello"].join(" ");
  return [h("p", "There are no jobs yet. This starts a first one:"), h("pre.command", command)];
}

export function drawHeader(found) {
  const [state, warning] = connection();
  document.body.dataset.state = byId("link").dataset.state = state;
  setText(byId("link"), LABELS[state]);
  setText(byId("banner"), warning);
  byId("banner").hidden = !warning;
  if (!store.start) return;

  const scope = [store.start.context, store.start.namespace || "all namespaces"].filter(Boolean).join(" / ");
  setText(byId("scope"), scope);
  document.title = `${state === "stale" ? "Stale · " : ""}${scope} · jobferry`;

  const total = Object.values(found.phases).reduce((sum, number) => sum + number, 0);
  show(byId("phases"), [tile("", total, 0), ...PHASES.map((phase, at) => tile(phase, found.phases[phase] ?? 0, at + 1))]);
  byId("namespace").hidden = Boolean(store.start.namespace);
  choices("namespace", "All namespaces", found.namespaces);
  choices("reason", "Any reason", found.reasons);
  if (byId("search").value !== view.text) byId("search").value = view.text;
  byId("privileged").hidden = !found.hasPrivileged && !view.privileged;
  byId("privileged").setAttribute("aria-pressed", Boolean(view.privileged));
  byId("clear").hidden = !isFiltered();
  const all = `${count(store.jobs.size)} ${store.jobs.size === 1 ? "job" : "jobs"}`;
  setText(byId("count"), isFiltered() ? `${count(found.jobs.length)} of ${all}` : all);

  for (const { dataset, parentNode } of byId("columns").querySelectorAll("button")) {
    const descending = Boolean(view.reverse) !== (view.sort === "time");
    if (dataset.sort === view.sort) parentNode.setAttribute("aria-sort", descending ? "descending" : "ascending");
    else parentNode.removeAttribute("aria-sort");
  }
  byId("empty").hidden = found.jobs.length > 0 || state !== "live";
  show(byId("empty"), byId("empty").hidden ? [] : nothing());
}

function tile(phase, number, key) {
  return h(
    number ? "button" : "button.none",
    { "data-phase": phase, "aria-pressed": String(view.phase === phase), "aria-keyshortcuts": key },
    h("span", phase && h("i.mark"), phase || "All"),
    h("strong", count(number)),
  );
}

function choices(name, any, values) {
  const sorted = [...new Set([...values, view[name]])].filter(Boolean).sort();
  const select = byId(name);
  show(select, [h("option", any), ...sorted.map((value) => h("option", value))]);
  const at = sorted.indexOf(view[name]) + 1;
  if (select.selectedIndex !== at) select.selectedIndex = at;
}
