// The panel about one job. It is fetched when it is opened, and again when the job changes.

import { byId, setText, show } from "./dom.js";
import { Latest } from "./requests.js";
import { sections } from "./sections.js";
import { store } from "./store.js";
import { drawTasks, watchTasks } from "./tasks.js";

const panel = byId("details");
const job = new Latest(() => drawDetails());
let key = "";

export function drawDetails(chosen = key) {
  if (chosen !== key) [key, panel.scrollTop] = [chosen, 0];
  panel.hidden = !key;
  if (!key || !store.start) return;
  const [namespace, name] = key.split("/");
  setText(byId("job-namespace"), namespace);
  setText(byId("job-name"), name);
  const answer = job.of(`jobs/${key}`, store.jobs.get(key)?.version);
  const [first, ...rest] = answer ? sections(answer, key) : [];
  show(byId("verdict"), [first]);
  drawTasks(key, answer?.tasks ? answer : null);
  show(byId("sections"), rest);
}

watchTasks(() => drawDetails());
