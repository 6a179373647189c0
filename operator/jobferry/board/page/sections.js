// The parts of the panel about one job.

import { bar, h, note, percent, prose, section } from "./dom.js";
import { bytes, clock, duration, epoch, now } from "./format.js";
import { TERMINAL_CODES } from "./log.js";
import { pipeline } from "./pipeline.js";
import { store, whyStillThere } from "./store.js";

const ENDINGS = { Succeeded: "succeed", Failed: "fail", Finished: "finish" };
const SINCE = { Failed: "failed for good", Succeeded: "has succeeded since" };

const NEVER_RAN = ["Rejected", "Unsupported", "PrivilegedDenied"];
const logButton = (choice, label, text = "Log") => h("button.link", { "data-log": choice, "aria-label": label }, text);

function pairs(entries) {
  const known = entries.filter(([, value]) => value || value === 0);
  return h("dl", known.map(([label, value]) => [h("dt", label), h("dd", value)]));
}

export function sections(job, key) {
  if (job.problem) return [h("section", h("p.message", job.problem))];
  return [
    verdict(job, key),
    log(job),
    job.dependsOn.length > 0 && needs(job, key),
    pipeline(key),
    job.attempts.length > 0 && attempts(job),
    use(job),
    job.results && section("Results", pairs(Object.entries(job.results).map(([key, text]) => [key, h("code", text)]))),
    privileged(job.privileged),
    facts(job),
  ];
}

function verdict(job, key) {
  const row = job.deleting && store.jobs.get(key);
  const phase = job.phase ?? "Pending";
  return h(
    "section",
    { "aria-label": "State", "data-phase": phase },
    h(
      "p.verdict",
      h("span.pill", h("i.mark"), phase),
      job.reason !== phase && h("strong", job.reason),
      job.exitCode !== undefined && h("span.code", `exit ${job.exitCode}`),
      job.signal && h("span.code", job.signal),
      !job.tasks && !job.simulated && job.attempts.length > 0 && !NEVER_RAN.includes(job.reason) &&
        logButton("latest", "Open the log", "Open the log"),
    ),
    job.message && h("p.message", job.message),
    job.retryTime && note(`The next attempt is due at ${clock(epoch(job.retryTime))}.`),
    job.estimatedStartTime && note(`The scheduler expects it to start at ${clock(epoch(job.estimatedStartTime))}.`),
    !job.observed && !job.deleting && note("No operator has acted on the latest spec yet."),
    row && h("p.message", `${whyStillThere(row)}.`),
    row
      ? h("p.remedy", prose("If this lasts, mend the backend. To delete the job now and leave what it has on the site, annotate it with `jobferry.dev/orphan`."))
      : job.remedy && h("p.remedy", { role: "note", "aria-label": "What to do" }, prose(job.remedy)),
  );
}

function needs(job, key) {
  const item = ({ name, condition, perTask }) => {
    const other = store.jobs.get(`${key.split("/")[0]}/${name}`);
    const state = other ? [other.phase, other.reason !== other.phase && other.reason].filter(Boolean).join(", ") : null;
    return h(
      "p",
      { "data-phase": other?.phase ?? "Failed" },
      perTask ? "Each task needs its counterpart in " : "It needs ",
      other ? h("button.link", { "data-job": other.key }, name) : h("strong", name),
      ` to ${ENDINGS[condition]}. `,
      h("span.toned", state ? `That job is now ${state}.` : "That job does not exist."),
    );
  };
  return section("Depends on", job.dependsOn.map(item));
}

function attempts(job) {
  const spans = job.attempts.map((attempt) => {
    const [start, end] = [epoch(attempt.startTime), epoch(attempt.finishTime) ?? now()];
    return { attempt, submit: epoch(attempt.submitTime) ?? start ?? end, start, end };
  });
  const from = Math.min(...spans.map((span) => span.submit));
  const to = Math.max(...spans.map((span) => span.end));
  const stretch = (selector, begin, end) =>
    h(selector, { style: { left: `min(${percent(begin - from, to - from)}, 100% - 3px)`, width: percent(end - begin, to - from) } });

  const item = ({ attempt, submit, start, end }) => {
    const over = attempt.exitCode !== undefined;
    const { memory, timeLimit } = attempt.resources ?? {};
    const label = attempt.index === undefined ? "Attempt" : `${attempt.key ?? `Task ${attempt.index}`}, attempt`;
    const choice = `${attempt.index === undefined ? "" : `index=${attempt.index}&`}attempt=${attempt.number}`;
    const fate = attempt.now && `the task ${SINCE[attempt.now] ?? "is tried again"}`;
    // One that ended with no start on record may still have run.
    const times = start
      ? [`waited ${duration(start - submit)}`, `ran ${duration(end - start)}`]
      : [over ? `ended after ${duration(end - submit)}` : `waiting for ${duration(end - submit)}`];
    const asked = [memory, timeLimit].filter(Boolean).join(", ");
    return h(
      "li",
      { "data-phase": over ? (attempt.exitCode ? "Failed" : "Succeeded") : job.phase },
      h(
        "p.line",
        h("span.what", h("i.mark"), `${label} ${attempt.number}`, h("strong", attempt.reason)),
        h(
          "span.what",
          over && h("span.code", `exit ${attempt.exitCode}`),
          !job.simulated && logButton(choice, `Log of ${label.toLowerCase()} ${attempt.number}`),
        ),
      ),
      h("div.track", stretch("i.waited", submit, start ?? end), start && stretch("i", start, end)),
      h("p.faint", [fate, attempt.nativeId && `id ${attempt.nativeId}`, ...times, asked && `asked ${asked}`].filter(Boolean).join(" · ")),
    );
  };
  return section(
    job.tasks ? "Latest failed attempts" : "Attempts",
    h("ol.attempts", spans.map(item)),
    h("p.line.axis", h("span", clock(from)), h("span", clock(to))),
  );
}

function use(job) {
  if (job.tasks) return null;
  const { timeLimit, memory, cpus, wallTime, busyCpus, maxMemory } = job.use;
  const running = job.phase === "Running" && job.startTime;
  const meters = [
    meter("Time", wallTime ?? (running ? now() - epoch(job.startTime) : null), timeLimit, duration, true),
    meter("Memory", maxMemory, memory, bytes, true),
    meter("CPUs", busyCpus, cpus, (number) => +number.toFixed(2)),
  ].filter(Boolean);
  return meters.length > 0 && section("Use against request", h("div.meters", meters));
}

function meter(label, used, asked, format, isLimit) {
  if (used === null && !asked) return null;
  const words = used === null ? `${format(asked)} asked` : asked ? `${format(used)} of ${format(asked)}` : `${format(used)} used`;
  const look = isLimit && used >= 0.9 * asked ? "Queued" : "Running";
  return [h("span.faint", label), asked && used !== null ? bar([[look, used]], asked) : h("span.bar.unknown"), h("span", words)];
}

function log({ logTail, logTailOf, tasks }) {
  if (!logTail) return null;
  const title = tasks && logTailOf !== null ? `Log tail of task ${logTailOf}` : "Log tail";
  return section(title, h("pre", logTail.replace(TERMINAL_CODES, "").trimEnd()));
}

function privileged({ requested, granted, message } = {}) {
  return section(
    "Privileged mode",
    pairs([
      ["Requested", requested ? "Yes" : "No"],
      ["Granted", granted ? h("span.tag.warn", "Yes") : "No"],
      ["Why", message],
    ]),
  );
}

function facts(job) {
  const time = (value) => value && clock(epoch(value));
  const code = (text) => text && h("code", text);
  return section(
    "Job",
    pairs([
      ["Runs", job.program],
      ["Image", code(job.image)],
      ["Resources", Object.entries(job.resources).map((entry) => entry.join(" ")).join(" · ")],
      ["Backend", job.backend],
      ["Queue", job.queue],
      ["Account", job.account],
      ["Native id", code(job.nativeId)],
      ["Native state", code(job.nativeState)],
      ["Nodes", code(job.nodes?.join(" "))],
      ["Scheduled for", job.scheduledTime],
      ["Run", job.run],
      ["Submitted", time(job.submitTime)],
      ["Started", time(job.startTime)],
      ["Finished", time(job.finishTime)],
      ["Folder", code(job.workDir)],
    ]),
  );
}
