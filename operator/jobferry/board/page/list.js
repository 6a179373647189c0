// The table of jobs. Only the rows in sight exist, and they are used again as it scrolls.

import { bar, byId, h, setText, show } from "./dom.js";
import { clock, count, duration, now } from "./format.js";
import { ranFor } from "./query.js";
import { store, whyStillThere } from "./store.js";

const SPARE_ROWS = 6;
const COLUMNS = ["name", "phase", "reason", "backend", "news", "time", "age"];

const [grid, body] = [byId("jobs"), byId("rows")];
const shownIn = new WeakMap();
// As --row in board.css, which is higher in a narrow list.
let ROW = 32;
let jobs = [];
let cursor = "";

const positionOf = (key) => jobs.findIndex((job) => job.key === key);
export const current = () => jobs[positionOf(cursor)]?.key;
export const pageSize = () => Math.max(1, Math.floor(grid.clientHeight / ROW) - 1);
export const keyAt = (target) => shownIn.get(target.closest(".row"))?.key;

export function setJobs(next, { toTop }) {
  const first = Math.floor(grid.scrollTop / ROW);
  const [anchor, scrolled] = [jobs[first]?.key, grid.scrollTop];
  jobs = next;
  body.style.height = `${jobs.length * ROW}px`;
  grid.setAttribute("aria-rowcount", jobs.length + 1);
  if (toTop) grid.scrollTop = 0;
  // Jobs that come or go above must not move what the user is reading.
  else if (scrolled > 0) {
    const at = positionOf(anchor);
    if (at >= 0 && at !== first) grid.scrollTop = scrolled + (at - first) * ROW;
  }
  draw();
}

export function pointAt(key) {
  cursor = key;
  draw();
}

export function move(steps) {
  if (!jobs.length) return;
  const from = positionOf(cursor);
  const wanted = from < 0 && Number.isFinite(steps) ? Math.ceil(grid.scrollTop / ROW) : from + steps;
  const at = Math.max(0, Math.min(jobs.length - 1, wanted));
  reveal(at);
  pointAt(jobs[at].key);
}

function reveal(at) {
  // The heading covers one row.
  grid.scrollTop = Math.min(at * ROW, Math.max(grid.scrollTop, (at + 2) * ROW - grid.clientHeight));
}

export function draw() {
  const slots = Math.min(jobs.length, pageSize() + 2 * SPARE_ROWS);
  while (body.children.length > slots) body.lastChild.remove();
  while (body.children.length < slots) {
    body.append(h("div.row", { role: "row" }, COLUMNS.map((name) => h(`span.${name}`, { role: "gridcell" }))));
  }
  const first = Math.max(0, Math.min(Math.floor(grid.scrollTop / ROW) - SPARE_ROWS, jobs.length - slots));
  const time = now();
  let active = null;
  for (let at = first; at < first + slots; at++) {
    const [row, job] = [body.children[at % slots], jobs[at]];
    if (shownIn.get(row) !== job || job.deleting) fill(row, job);
    row.style.transform = `translateY(${at * ROW}px)`;
    row.setAttribute("aria-rowindex", at + 2);
    row.setAttribute("aria-selected", job.key === cursor);
    if (job.key === cursor) active = row.id;
    setText(row.children[5], job.started ? duration(ranFor(job, time)) : "");
    setText(row.children[6], duration(time - job.created, 1));
  }
  if (active) grid.setAttribute("aria-activedescendant", active);
  else grid.removeAttribute("aria-activedescendant");
}

function fill(row, job) {
  shownIn.set(row, job);
  const [name, phase, reason, backend, news] = row.children;
  const put = (cell, ...parts) => show(cell, parts.filter(Boolean));
  row.id = `job:${job.key}`;
  row.dataset.phase = job.phase;
  put(
    name,
    h("span.whole", { title: job.key }, !store.start.namespace && h("span.faint.cut", `${job.namespace}/`), h("span.cut", job.name)),
    job.attempt > 1 && h("span.tag", `try ${job.attempt}`),
    job.privileged && h("span.tag.warn", job.privileged === "granted" ? "privileged" : "asks privileged"),
    job.deleting && h("span.tag", "deleting"),
  );
  put(phase, h("i.mark"), h("span", job.phase));
  put(
    reason,
    job.reason !== job.phase && h("span.cut", job.reason),
    job.exitCode && h("span.code", { title: "Exit code" }, String(job.exitCode)),
  );
  put(backend, h("span.cut", job.backend));
  const words = newsOf(job);
  put(news, ...(job.tasks && !job.deleting ? progress(job.tasks) : []), words && h("span.cut", { title: words }, words));
}

function newsOf(job) {
  if (job.deleting) return whyStillThere(job);
  if (job.expected) return `Expected to start at ${clock(job.expected)}`;
  if (job.phase === "Running" && job.nodes) return `On ${job.nodes}`;
  // An array's message begins with its counts, which the bar shows.
  return job.tasks ? job.message.replace(/^\d+ of \d+ tasks succeeded[^.]*(\. |$)/, "") : job.message;
}

function progress([total, succeeded, failed, running]) {
  return [
    bar([["Succeeded", succeeded], ["Failed", failed], ["Running", running]], total),
    h("span.counts", `${count(succeeded)}/${count(total)}`, failed > 0 && h("span.bad", ` · ${count(failed)} failed`)),
  ];
}

grid.addEventListener("scroll", draw, { passive: true });
new ResizeObserver(() => {
  const [before, top] = [ROW, grid.scrollTop / ROW];
  ROW = parseInt(getComputedStyle(body).getPropertyValue("--row")) || before;
  setJobs(jobs, {});
  if (ROW === before) return;
  // Opening a job's panel makes the rows higher, which must not move that job out of sight.
  grid.scrollTop = top * ROW;
  if (current()) reveal(positionOf(cursor));
  draw();
}).observe(grid);
