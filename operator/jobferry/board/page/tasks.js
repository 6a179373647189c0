// An array's tasks: all of them as squares, and a page of them by name, with those that failed first.

import { byId, h, note, prose, setText, show } from "./dom.js";
import { count } from "./format.js";
import { Latest } from "./requests.js";
import { store } from "./store.js";

const STATES = ["Succeeded", "Failed", "Running", "Queued", "Pending"];
const [match, state] = [byId("task-match"), byId("task-state")];
let changed = () => {};
let [shownFor, start] = ["", 0];
const page = new Latest(() => changed(), 200);

export function watchTasks(redraw) {
  changed = redraw;
  const turnTo = (first) => ((start = first), redraw());
  for (const control of [match, state]) control.addEventListener("input", () => turnTo(0));
  byId("task-pages").addEventListener("click", ({ target }) => target.dataset.start && turnTo(+target.dataset.start));
}

export function drawTasks(key, job) {
  if (key !== shownFor) [shownFor, start, match.value, state.value] = [key, 0, "", ""];
  byId("tasks").hidden = !job;
  if (!job) return;
  setText(byId("tasks-title"), `${count(job.tasks.total)} ${job.tasks.total === 1 ? "task" : "tasks"}`);
  show(byId("task-map"), overview(job));
  const query = new URLSearchParams({ match: match.value, state: state.value, start });
  const answer = page.of(`jobs/${key}/tasks?${query}`, store.jobs.get(key)?.version);
  const tasks = answer?.tasks ?? [];
  show(byId("task-list"), tasks.map((task, at) => item(task, tasks[at - 1], job)));
  show(byId("task-pages"), answer ? footer(answer, tasks) : []);
}

function overview({ tasks, cells }) {
  const cell = (phase, at) => {
    const [first, last] = [at * cells.size, Math.min(tasks.total, (at + 1) * cells.size) - 1];
    return h("i", { "data-phase": phase, title: `${first === last ? first : `${first}–${last}`}: ${phase}` });
  };
  const legend = (phase) =>
    h("span", { "data-phase": phase }, h("i.mark"), `${count(tasks[phase.toLowerCase()])} ${phase.toLowerCase()}`);
  return [
    cells && h("div.cells", { "aria-hidden": "true" }, cells.states.map(cell)),
    h("p.legend", STATES.filter((phase) => tasks[phase.toLowerCase()]).map(legend)),
    cells?.size > 1 && note(`A square stands for ${count(cells.size)} tasks, and is red if any of them failed.`),
  ];
}

function item({ index, key, state, failure }, before, job) {
  const unmet = state === "DependencyFailed";
  const name = key === null ? `Task ${index}` : key;
  const remedy = failure?.remedy;
  return h(
    "li",
    { "data-phase": unmet ? "Failed" : state },
    h(
      "p.line",
      h("span.what", h("i.mark"), h("span", name), key !== null && h("span.faint", `task ${index}`)),
      h(
        "span.what",
        h("strong", failure?.reason ?? state),
        failure && h("span.code", `exit ${failure.exitCode}`),
        !unmet && !job.simulated && h("button.link", { "data-log": `index=${index}`, "aria-label": `Log of ${name}` }, "Log"),
      ),
    ),
    failure?.message && h("p.faint", failure.message),
    remedy && remedy !== job.remedy && remedy !== before?.failure?.remedy && h("p.remedy", prose(remedy)),
  );
}

function footer({ problem, note: lack, count: all, size }, tasks) {
  if (problem) return [note(prose(problem))];
  const turn = (label, first) => h("button.link", { "data-start": String(first) }, label);
  return [
    lack && note(prose(`${lack}.`)),
    !all && note("No task matches."),
    (all > size || start > 0) &&
      h(
        "p.line",
        h("span.faint", `${count(Math.min(all, start + 1))} to ${count(start + tasks.length)} of ${count(all)}`),
        h("span.what", start > 0 && turn("Previous", start - size), start + size < all && turn("Next", start + size)),
      ),
  ];
}
