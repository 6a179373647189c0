// What the user has chosen to see. It lives in the URL's fragment, so a reload keeps it.

import { now } from "./format.js";
import { PHASES, backendsOf, store } from "./store.js";

export const NO_FILTERS = { phase: "", text: "", namespace: "", reason: "", backend: "", privileged: "" };
const DEFAULTS = { ...NO_FILTERS, sort: "age", reverse: "", job: "", log: "", tab: "", theme: "" };

export const view = { ...DEFAULTS };

export function loadView() {
  clearTimeout(saving);
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, usual] of Object.entries(DEFAULTS)) view[name] = given.get(name) ?? usual;
  if (!Object.hasOwn(ORDERS, view.sort)) view.sort = DEFAULTS.sort;
  if (!["schedules", "usage"].includes(view.tab)) view.tab = "";
  if (!/^[a-z0-9][-a-z0-9]*\/[a-z0-9][-.a-z0-9]*$/.test(view.job)) view.job = "";
}

let saving;

function address() {
  const chosen = Object.entries(view).filter(([name, value]) => value !== DEFAULTS[name]);
  return chosen.length ? `#${new URLSearchParams(chosen)}` : location.pathname;
}

export function saveView() {
  // Browsers limit how often a page may do this, and a held key would reach the limit.
  clearTimeout(saving);
  saving = setTimeout(() => history.replaceState(history.state, "", address()), 200);
}

/** Opens the panel (layer 1) or the log (layer 2) in an entry of its own, so that Back closes it. */
export function openLayer(layer, changes) {
  const isNew = (history.state?.layer ?? 0) < layer;
  if (isNew) history.replaceState(history.state, "", address());
  Object.assign(view, changes);
  if (!isNew) return saveView();
  clearTimeout(saving);
  history.pushState({ layer }, "", address());
}

export const isFiltered = () => Object.keys(NO_FILTERS).some((name) => view[name]);
export const ranFor = (job, time) => (job.started ? (job.finished ?? time) - job.started : -1);

const compare = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
const ORDERS = {
  age: (a, b) => b.created - a.created,
  name: (a, b) => compare(a.order, b.order),
  phase: (a, b) => PHASES.indexOf(a.phase) - PHASES.indexOf(b.phase),
  reason: (a, b) => compare(a.reason, b.reason),
  backend: (a, b) => compare(a.backend, b.backend),
  time: (a, b, time) => ranFor(b, time) - ranFor(a, time),
};

/** The jobs to list, in order, and the counts that the filters show. */
export function select() {
  const words = view.text.toLowerCase().split(/\s+/).filter(Boolean);
  const found = { jobs: [], phases: {}, reasons: new Set(), namespaces: new Set(), loads: new Map() };
  const defaults = new Map([...store.backends.values()].filter((one) => one.default).map((one) => [one.namespace, one]));
  for (const job of store.jobs.values()) {
    const backends = backendsOf(job, defaults);
    for (const backend of backends) {
      if (!found.loads.has(backend)) found.loads.set(backend, {});
      const load = found.loads.get(backend);
      load[job.phase] = (load[job.phase] ?? 0) + 1;
    }
    found.hasPrivileged ||= Boolean(job.privileged);
    found.namespaces.add(job.namespace);
    if (view.namespace && job.namespace !== view.namespace) continue;
    if (view.backend && !backends.includes(view.backend)) continue;
    if (view.privileged && !job.privileged) continue;
    if (!words.every((word) => job.text.includes(word))) continue;
    const inPhase = !view.phase || job.phase === view.phase;
    if (inPhase && job.reason) found.reasons.add(job.reason);
    if (view.reason && job.reason !== view.reason) continue;
    found.phases[job.phase] = (found.phases[job.phase] ?? 0) + 1;
    if (inPhase) found.jobs.push(job);
  }
  const [order, sign, time] = [ORDERS[view.sort], view.reverse ? -1 : 1, now()];
  found.jobs.sort((a, b) => sign * (order(a, b, time) || b.created - a.created || compare(a.order, b.order)));
  return found;
}
