// What each team has used. It asks the sites, so it is read only when the user asks for it.

import { bar, byId, h, note, prose, show, table } from "./dom.js";
import { count } from "./format.js";
import { Latest } from "./requests.js";

const [days, by] = [byId("usage-days"), byId("usage-by")];
const report = new Latest(() => byId("usage").hidden || drawUsage());
let refreshes = 0;

const hours = (value) => (value >= 100 ? count(Math.round(value)) : String(+value.toPrecision(2)));

function resource(asked, used, efficiency) {
  if (!asked) return "None";
  if (used === null) return [hours(asked), h("span.faint", " asked; use not measured")];
  const share = efficiency === null ? "" : ` (${Math.round(100 * efficiency)}%)`;
  return [hours(asked), h("span.faint", ` asked; ${hours(used)} used${share}`), bar([["Running", efficiency]], 1)];
}

export function drawUsage() {
  const answer = report.of(`usage?days=${days.value}&by=${by.value}`, refreshes);
  if (!answer?.rows) return show(byId("usage-table"), [note(answer ? prose(answer.problem) : "Reading…")]);
  const names = by.value === "backend" ? ["Team", "Backend"] : ["Team"];
  const cells = (row) => [
    ...names.map((name) => h("strong", row[name.toLowerCase()])),
    count(row.attempts),
    resource(row.cpu_hours, row.cpu_used_hours, row.cpu_efficiency),
    resource(row.memory_gib_hours, row.memory_used_gib_hours, row.memory_efficiency),
    resource(row.gpu_hours, row.gpu_used_hours, row.gpu_efficiency),
  ];
  const rows = answer.rows.toSorted((a, b) => b.cpu_hours - a.cpu_hours);
  show(byId("usage-table"), [
    ...answer.gaps.map((gap) => h("p.bad", `The figures are too low. ${gap}`)),
    rows.length
      ? table([...names, "Attempts", "CPU hours", "GiB hours", "GPU hours"], rows.map(cells))
      : note("No attempt has ended in this period."),
    note(prose("An attempt counts once it has ended, and deleted jobs count too. `jobferry usage -o csv` gives the figures in full.")),
  ]);
}

for (const control of [days, by]) control.addEventListener("change", drawUsage);
byId("usage-refresh").addEventListener("click", () => (refreshes++, drawUsage()));
