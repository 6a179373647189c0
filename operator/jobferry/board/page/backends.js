// A card for each backend. Pressing one shows only its jobs.

import { bar, byId, h, prose, show } from "./dom.js";
import { count } from "./format.js";
import { view } from "./query.js";
import { PLAIN_PODS, store } from "./store.js";

const KINDS = { batchbackends: "BatchBackends", clusterbatchbackends: "ClusterBatchBackends" };
const LOOKS = { True: "Succeeded", False: "Failed", Unknown: "Pending" };

export function drawBackends(loads) {
  const backends = [...store.backends.values()].sort(
    (a, b) => !a.namespace - !b.namespace || a.key.localeCompare(b.key),
  );
  const states = Object.keys(KINDS).map((plural) => [KINDS[plural], store.watches[plural]?.state ?? "loading"]);
  const notes = states.filter(([, state]) => state === "denied").map(([kind]) => `You may not watch ${kind}.`);
  if (loads.has(PLAIN_PODS) || view.backend === PLAIN_PODS) {
    backends.push({ key: PLAIN_PODS, name: "Pods", type: "jobs that name no backend", isPlain: true });
  } else if (!backends.length && states.every(([, state]) => state === "live")) {
    notes.push("There is no backend. Jobs that name none run as pods.");
  }
  show(byId("backends"), [
    ...backends.map((backend) => card(backend, loads.get(backend.key) ?? {})),
    ...notes.map((note) => h("p.note", note)),
  ]);
}

function card(backend, load) {
  const place = backend.namespace ? !store.start.namespace && `in ${backend.namespace}` : !backend.isPlain && "cluster-wide";
  const waiting = (load.Pending ?? 0) + (load.Queued ?? 0) + (load.Suspended ?? 0);
  const system = backend.version?.toLowerCase().includes(backend.type) ? [] : [backend.type];
  const tags = [
    place && h("span.tag", place),
    backend.default && h("span.tag.chosen", "★ default backend"),
    backend.allowPrivileged && h("span.tag.warn", "allows privileged"),
  ].filter(Boolean);
  return h(
    "button.card",
    { "data-backend": backend.key, "aria-pressed": String(view.backend === backend.key) },
    h(
      "span.line",
      { "data-phase": LOOKS[backend.ready] },
      h("strong.cut", backend.name),
      !backend.isPlain && h("span.health", h("i.mark"), { True: "Ready", False: "Not ready", Unknown: "Unknown" }[backend.ready]),
    ),
    h("span.faint.cut", [[...system, backend.version].join(" ").trim(), backend.host, backend.members?.join(", ")].filter(Boolean).join(" · ")),
    tags.length > 0 && h("span.tags", tags),
    backend.ready === "True" || backend.isPlain
      ? capacity(backend.capacity)
      : h("span.trouble", { title: backend.message }, h("strong", backend.reason), " ", backend.message),
    backend.remedy && h("span.trouble.advice", { title: backend.remedy }, prose(backend.remedy)),
    line("Jobs here", `${count(load.Running ?? 0)} running · ${count(waiting)} waiting`),
  );
}

const line = (label, value, title) => h("span.line", { title }, h("span.faint", label), h("span", value));

function capacity(seen) {
  if (!seen) return [];
  const { totalCpus: total, freeCpus: free, runningJobs = 0, queuedJobs = 0 } = seen;
  const known = total > 0 && free !== undefined;
  return [
    total > 0 && line("CPUs", known ? `${count(free)} of ${count(total)} free` : count(total)),
    known && bar([["Running", total - free]], total),
    line(
      "Scheduler",
      `${count(runningJobs)} running · ${count(queuedJobs)} queued`,
      "The account's jobs at the operator's last look, whoever submitted them",
    ),
  ];
}
