// Joins the parts, and turns keys and clicks into changes of the view.

import { drawBackends } from "./backends.js";
import { drawDetails } from "./details.js";
import { byId, setText } from "./dom.js";
import { drawHeader } from "./header.js";
import * as list from "./list.js";
import { drawLog, logChoice } from "./log.js";
import { NO_FILTERS, loadView, openLayer, saveView, select, view } from "./query.js";
import { drawSchedules } from "./schedules.js";
import { PHASES, connect, store } from "./store.js";
import { drawUsage } from "./usage.js";

const [grid, panel, search, keys, log] = ["jobs", "details", "search", "keys", "log"].map(byId);
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (view.theme ? view.theme === "dark" : systemIsDark.matches);

function draw({ toTop = false } = {}) {
  const found = select();
  document.documentElement.dataset.theme = view.theme;
  setText(byId("theme"), isDark() ? "Light" : "Dark");
  drawHeader(found);
  drawBackends(found.loads);
  drawDetails(view.job);
  drawLog(view.job, view.log);
  drawTab();
  list.setJobs(found.jobs, { toTop });
}

function drawTab() {
  for (const button of byId("tabs").children) {
    const isChosen = button.dataset.tab === view.tab;
    button.setAttribute("aria-pressed", isChosen);
    byId(button.dataset.tab || "job-list").hidden = !isChosen;
  }
  if (store.start) ({ schedules: drawSchedules, usage: drawUsage })[view.tab]?.();
}

function choose(changes, options = { toTop: true }) {
  Object.assign(view, changes);
  saveView();
  draw(options);
}

function open(job = "") {
  openLayer(job ? 1 : 0, { job, log: "" });
  drawDetails(job);
}

function openLog(choice) {
  openLayer(2, { log: choice });
  drawLog(view.job, choice);
}

function closeLog() {
  if (history.state?.layer === 2) history.back();
  else choose({ log: "" }, {});
}

function close() {
  open();
  grid.focus();
}

function move(steps) {
  grid.focus();
  list.move(steps);
  if (view.job && list.current()) open(list.current());
}

function clear() {
  choose(NO_FILTERS);
  grid.focus();
}

const switchTheme = () => choose({ theme: isDark() ? "light" : "dark" }, {});
const toggle = (name, value) => choose({ [name]: view[name] === value ? "" : value });

const ANYWHERE = {
  j: () => move(1),
  k: () => move(-1),
  b: () => byId("backends").querySelector("button")?.focus(),
  t: switchTheme,
  "/": () => (choose({ tab: "" }, {}), search.focus(), search.select()),
  "?": () => keys.showModal(),
  Escape: () => (view.job ? close() : clear()),
  ...Object.fromEntries(["", ...PHASES].map((phase, digit) => [digit, () => choose({ phase })])),
};
const IN_LIST = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(list.pageSize()),
  PageUp: () => move(-list.pageSize()),
  Home: () => move(-Infinity),
  End: () => move(Infinity),
  Enter() {
    const wasOpen = view.job && view.job === list.current();
    move(0);
    if (wasOpen) panel.focus();
    else open(list.current());
  },
};
const IN_SEARCH = { ArrowDown: () => move(0), Enter: () => move(0), Escape: () => grid.focus() };

function actionFor({ key, target }) {
  if (target === search) return IN_SEARCH[key];
  // A field or a list of choices has its own use for letters.
  if (target.tagName === "SELECT" || target.tagName === "INPUT") return key === "Escape" && view.job ? close : null;
  return ((target === grid || target === document.body) && IN_LIST[key]) || ANYWHERE[key];
}

document.addEventListener("keydown", (event) => {
  const action = !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing || keys.open || log.open) && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});

function onButton(id, act) {
  byId(id).addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button) act(button.dataset);
  });
}

onButton("phases", ({ phase = "" }) => toggle("phase", phase));
onButton("backends", ({ backend }) => choose({ backend: view.backend === backend ? "" : backend, tab: "" }));
onButton("columns", ({ sort }) => choose({ sort, reverse: view.sort === sort && !view.reverse ? "yes" : "" }));
onButton("tabs", ({ tab }) => choose({ tab }, {}));
onButton("privileged", () => toggle("privileged", "yes"));
onButton("log-close", closeLog);
log.addEventListener("cancel", (event) => (event.preventDefault(), closeLog()));
log.addEventListener("change", () => openLog(logChoice(view.log)));
for (const id of ["details", "schedules"]) {
  onButton(id, ({ job, log: choice }) => {
    if (choice) openLog(choice);
    else if (job) list.pointAt(job), open(job);
  });
}
onButton("clear", clear);
onButton("close", close);
onButton("theme", switchTheme);
onButton("help", () => keys.showModal());
onButton("dismiss", () => keys.close());
byId("rows").addEventListener("click", ({ target }) => {
  const key = list.keyAt(target);
  if (!key) return;
  list.pointAt(key);
  open(key);
});
search.addEventListener("input", () => choose({ text: search.value }));
for (const name of ["namespace", "reason"]) {
  byId(name).addEventListener("change", ({ target }) => choose({ [name]: target.selectedIndex ? target.value : "" }));
}

function restore() {
  loadView();
  list.pointAt(view.job);
  draw();
}

window.addEventListener("popstate", restore);
systemIsDark.addEventListener("change", () => draw());
// Ages and running times move on between messages.
setInterval(() => (list.draw(), drawDetails(), drawTab()), 1000);
restore();
connect(draw);
