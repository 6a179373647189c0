// The graph of the jobs that one job needs or is needed by, from top to bottom.

import { h, note, section } from "./dom.js";
import { count, natural } from "./format.js";
import { store } from "./store.js";

const MOST_JOBS = 60;
const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [128, 42, 6, 26];

const needsOf = (key) => (store.jobs.get(key)?.needs ?? []).map((name) => `${key.split("/")[0]}/${name}`);

/** The nearest jobs that are connected with this one, and whether there are more. */
function around(key) {
  const neighbours = new Map();
  const join = (from, to) => neighbours.get(from)?.push(to) ?? neighbours.set(from, [to]);
  for (const job of store.jobs.values()) {
    if (job.needs.length) for (const need of needsOf(job.key)) join(job.key, need), join(need, job.key);
  }
  const found = new Set([key]);
  for (const one of found) {
    for (const other of neighbours.get(one) ?? []) {
      if (found.size === MOST_JOBS && !found.has(other)) return [found, true];
      found.add(other);
    }
  }
  return [found, false];
}

/** Rows of keys, each below all that it needs. A cycle is cut where it closes. */
function layers(keys) {
  const [depths, rows] = [new Map(), []];
  function depth(key) {
    if (!depths.has(key)) {
      depths.set(key, -1);
      depths.set(key, 1 + Math.max(-1, ...needsOf(key).filter((need) => keys.has(need)).map(depth)));
    }
    return depths.get(key);
  }
  for (const key of [...keys].sort((a, b) => (natural(a) < natural(b) ? -1 : 1))) (rows[depth(key)] ??= []).push(key);
  return rows.filter(Boolean);
}

export function pipeline(chosen) {
  const [keys, isCut] = around(chosen);
  if (keys.size < 2) return null;
  const rows = layers(keys);
  const width = Math.max(...rows.map((row) => row.length)) * (WIDTH + GAP_X) - GAP_X;
  const height = rows.length * (HEIGHT + GAP_Y) - GAP_Y;
  const places = new Map();
  rows.forEach((row, down) => {
    const left = (width - row.length * (WIDTH + GAP_X) + GAP_X) / 2;
    row.forEach((key, across) => places.set(key, [left + across * (WIDTH + GAP_X), down * (HEIGHT + GAP_Y)]));
  });
  const edges = [...keys].flatMap((key) =>
    needsOf(key).filter((need) => keys.has(need)).map((need) => edge(places.get(need), places.get(key))),
  );
  const graph = h(
    "div.graph",
    { style: { width: `${width}px`, height: `${height}px` } },
    h("svg", { width, height, "aria-hidden": "true" }, edges),
    [...places].map(([key, place]) => box(key, place, key === chosen)),
  );
  return section("Pipeline", h("div.wide", graph), isCut && note(`It shows the nearest ${MOST_JOBS} jobs.`));
}

function edge([fromX, fromY], [toX, toY]) {
  const [x1, y1, x2] = [fromX + WIDTH / 2, fromY + HEIGHT, toX + WIDTH / 2];
  // One that passes a row bends around it.
  const aside = toY - y1 > GAP_Y && x1 === x2 ? WIDTH * 0.8 : 0;
  return h("path", { d: `M${x1} ${y1}C${x1 + aside} ${y1 + GAP_Y / 2} ${x2 + aside} ${toY - GAP_Y / 2} ${x2} ${toY}` });
}

function box(key, [x, y], isChosen) {
  const [job, name] = [store.jobs.get(key), key.split("/")[1]];
  const [total, succeeded] = job?.tasks ?? [];
  const state = job ? [job.phase, total && `${count(succeeded)}/${count(total)}`].filter(Boolean).join(" ") : "Does not exist";
  return h(
    "button.step",
    {
      "data-job": key,
      "data-phase": job?.phase ?? "Pending",
      "aria-current": isChosen && "true",
      title: name,
      style: { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` },
    },
    h("strong.cut", name),
    h("span.health", h("i.mark"), state),
  );
}
