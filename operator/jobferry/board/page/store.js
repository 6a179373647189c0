// The page's copy of the feed, and the connection that keeps it current.

import { natural, realNow } from "./format.js";

export const PHASES = ["Pending", "Queued", "Running", "Suspended", "Succeeded", "Failed"];
const RETRY_MS = 2000;

export const store = {
  start: null,
  jobs: new Map(),
  backends: new Map(),
  schedules: new Map(),
  watches: {},
  isMissing: false,
  /** When the board's process was last heard, if it is out of reach. */
  lostSince: null,
};

function named(key) {
  const [namespace, name] = key.split("/");
  return { key, namespace, name };
}

function job(key, values) {
  const made = named(key);
  store.start.fields.forEach((field, at) => (made[field] = values[at]));
  const words = [store.start.namespace ? made.name : key, made.reason, made.backend, made.nativeId, made.nodes, made.message];
  made.text = words.join(" ").toLowerCase();
  made.order = natural(key);
  return made;
}

function merge(table, changes, make) {
  for (const [key, value] of Object.entries(changes ?? {})) {
    if (value === null) table.delete(key);
    else table.set(key, make(key, value));
  }
}

function apply(message) {
  if (message.start) {
    Object.assign(store, { start: message.start, jobs: new Map(), backends: new Map(), schedules: new Map(), isMissing: false });
  }
  if (message.scope) store.isMissing = Boolean(message.scope.missing);
  merge(store.schedules, message.cronbatchjobs, (key, row) => ({ ...row, ...named(key) }));
  merge(store.jobs, message.batchjobs, job);
  for (const changes of [message.batchbackends, message.clusterbatchbackends]) {
    merge(store.backends, changes, (key, card) => ({ ...card, ...named(key) }));
  }
  Object.assign(store.watches, message.watches);
}

/** Stands for the pods that run without a backend. */
export const PLAIN_PODS = "pods";

/** As in the operator, the namespace's own backend outranks the cluster's. */
function keyOf(namespace, name, kind) {
  const own = `${namespace}/${name}`;
  return (kind ? kind === "BatchBackend" : store.backends.has(own)) ? own : `/${name}`;
}

export function backendOf({ namespace, backend, backendKind, askedBackend, askedKind }) {
  const key = keyOf(namespace, backend, backendKind || (backend === askedBackend && askedKind));
  const isPlain = backendKind ? backendKind === "None" : backend === "pod" && !askedBackend && !store.backends.has(key);
  return isPlain ? PLAIN_PODS : key;
}

/** The keys of a job's backend and, if it was sent to one, of its pool. */
export function backendsOf(job, defaults) {
  const { namespace, askedBackend, askedKind } = job;
  const asked = askedBackend ? store.backends.get(keyOf(namespace, askedBackend, askedKind)) : (defaults.get(namespace) ?? defaults.get(""));
  const own = backendOf(job);
  return asked?.members && asked.key !== own && (askedBackend || asked.members.includes(job.backend)) ? [own, asked.key] : [own];
}

/** What a job that is being deleted waits for. */
export function whyStillThere(job) {
  const backend = store.backends.get(backendOf(job));
  if (backend?.ready === "False") return `Its deletion waits for backend ${backend.name}, which is not ready: ${backend.reason}`;
  return `It is being deleted${job.backend ? `, and waits for backend ${job.backend} to confirm that` : ""}`;
}

export function connect(changed) {
  let source, timer;
  let heard = realNow();

  function stop() {
    source?.close();
    clearTimeout(timer);
  }

  function lost() {
    stop();
    store.lostSince = heard;
    timer = setTimeout(open, RETRY_MS);
    changed();
  }

  function expectNews() {
    clearTimeout(timer);
    timer = setTimeout(lost, 3000 * (store.start?.heartbeat ?? 10));
  }

  function open() {
    stop();
    source = new EventSource("events");
    source.onerror = lost;
    source.onmessage = ({ data }) => {
      heard = realNow();
      store.lostSince = null;
      expectNews();
      if (data === "{}") return;
      apply(JSON.parse(data));
      changed();
    };
    expectNews();
  }

  // A browser allows six connections to one server, so a hidden tab gives its own up.
  document.addEventListener("visibilitychange", () => (document.hidden ? stop() : open()));
  if (!document.hidden) open();
}
