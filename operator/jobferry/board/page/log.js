// The log of a job, an attempt or a task, which follows while that runs.

import { byId, h, prose, setText, show } from "./dom.js";
import { NO_ANSWER } from "./requests.js";
import { store } from "./store.js";

const MOST_CHARACTERS = 2 ** 21;
// Colours and cursor movements, which mean nothing here.
export const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

const [dialog, text] = [byId("log"), byId("log-text")];
let [shown, reading, size] = ["", null, 0];

/** `choice` is such as index=19&attempt=2, or `latest`. Without one, the log closes. */
export function drawLog(key, choice) {
  const wanted = key && choice && store.start ? `${key}?${choice}` : "";
  if (wanted === shown) return;
  shown = wanted;
  reading?.abort();
  if (!wanted) return dialog.close();
  const query = new URLSearchParams(choice);
  const task = query.has("index") ? `, task ${query.get("index")}` : "";
  setText(byId("log-title"), `${key.split("/")[1]}${task}`);
  for (const name of ["attempt", "run"]) byId(`log-${name}`).value = query.get(name) ?? "";
  text.replaceChildren();
  size = 0;
  if (!dialog.open) dialog.showModal();
  reading = new AbortController();
  read(`jobs/${key}/log?${query}`, reading.signal);
}

/** The choice that the two fields now make. */
export function logChoice(choice) {
  const query = new URLSearchParams(choice);
  for (const name of ["attempt", "run"]) {
    const { value, validity } = byId(`log-${name}`);
    if (value && validity.valid) query.set(name, value);
    else query.delete(name);
  }
  return String(query) || "latest";
}

async function read(url, signal) {
  say("Reading…");
  try {
    const response = await fetch(url, { signal });
    if (!response.ok) return take(await response.json());
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", part; !(part = await reader.read()).done; ) {
      const lines = (rest + part.value).split("\n");
      rest = lines.pop();
      for (const line of lines) take(JSON.parse(line));
    }
  } catch {
    if (!signal.aborted) say(`${NO_ANSWER}.`);
  }
}

const say = (words) => show(byId("log-state"), [h("span", prose(words))]);

function take(message) {
  if (message.problem) return say(message.problem);
  if (message.end) return say(size ? "That is the end. It shows the last 2,000 lines of each stream." : "The log is empty.");
  const atEnd = text.scrollHeight - text.scrollTop - text.clientHeight < 40;
  const words = message.note ? `${message.note}\n` : message.text.replace(TERMINAL_CODES, "");
  text.append(h(`span.${message.note ? "notice" : message.stream}`, words));
  for (size += words.length; size > MOST_CHARACTERS; text.firstChild.remove()) size -= text.firstChild.textContent.length;
  if (atEnd) text.scrollTop = text.scrollHeight;
  say("Following…");
}
