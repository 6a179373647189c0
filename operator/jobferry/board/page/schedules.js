// The table of CronBatchJobs.

import { byId, h, note, show, table } from "./dom.js";
import { clock, duration, natural, now } from "./format.js";
import { store } from "./store.js";

const TITLES = ["Name", "Schedule", "State", "Latest jobs", "Last tick", "Last success", "Next"];
const JOBS_SHOWN = 8;

export function drawSchedules() {
  const schedules = [...store.schedules.values()].sort((a, b) => (natural(a.key) < natural(b.key) ? -1 : 1));
  const jobs = Map.groupBy(store.jobs.values(), (job) => `${job.namespace}/${job.schedule}`);
  const denied = store.watches.cronbatchjobs?.state === "denied";
  show(byId("schedules"), [
    schedules.length
      ? table(TITLES, schedules.map((one) => row(one, jobs.get(one.key) ?? [])))
      : note(denied ? "You may not watch CronBatchJobs." : "There is no CronBatchJob. One makes a job at set times."),
  ]);
}

function row(schedule, jobs) {
  const ago = (time) => (time ? h("span", { title: clock(time) }, `${duration(now() - time, 1)} ago`) : "Never");
  const phase = schedule.reason === "Suspended" ? "Suspended" : ({ True: "Succeeded", False: "Failed" }[schedule.status] ?? "Pending");
  const latest = jobs.sort((a, b) => a.created - b.created).slice(-JOBS_SHOWN);
  const mark = (job) => {
    const label = `${job.name}: ${job.phase}`;
    return h("button.dot", { "data-job": job.key, "data-phase": job.phase, title: label, "aria-label": label }, h("i.mark"));
  };
  return [
    h("strong", store.start.namespace ? schedule.name : schedule.key),
    [h("code", schedule.schedule), " ", h("span.faint", schedule.timeZone)],
    [
      h("span.health", { "data-phase": phase }, h("i.mark"), schedule.reason),
      !["Scheduled", "Suspended"].includes(schedule.reason) && h("span.faint", schedule.message),
    ],
    latest.length ? latest.map(mark) : "None",
    ago(schedule.last),
    ago(schedule.succeeded),
    schedule.next ? `${clock(schedule.next)}, in ${duration(schedule.next - now())}` : "None",
  ];
}
