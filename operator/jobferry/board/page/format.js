const numbers = new Intl.NumberFormat("en");
const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

let frozenAt = null;

export const realNow = () => Date.now() / 1000;
/** The time that the page shows. It stands still while the page is stale. */
export const now = () => frozenAt ?? realNow();
export const isFrozen = () => frozenAt !== null;

/** Stops the time at the first moment that it is given, or with null lets it run again. */
export function freeze(time) {
  frozenAt = time === null ? null : (frozenAt ?? time);
}

export const epoch = (time) => (time ? Date.parse(time) / 1000 : null);
export const count = (number) => numbers.format(number);

/** The largest unit and the next, such as 2h 5m. */
export function duration(seconds, units = 2) {
  let rest = Math.max(0, Math.floor(seconds));
  const first = UNITS.findIndex(([, size]) => rest >= size);
  if (first < 0) return "0s";
  const parts = UNITS.slice(first, first + units).map(([unit, size]) => {
    const whole = Math.floor(rest / size);
    rest %= size;
    return whole && `${whole}${unit}`;
  });
  return parts.filter(Boolean).join(" ");
}

export function bytes(size) {
  const [unit, power] = [["Ti", 40], ["Gi", 30]].find(([, power]) => size >= 2 ** power) ?? ["Mi", 20];
  return `${+(size / 2 ** power).toFixed(1)}${unit}`;
}

/** In the browser's time zone, with the day unless it is today. */
export function clock(seconds) {
  const date = new Date(seconds * 1000);
  const time = date.toLocaleTimeString("en-GB");
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${time}`;
}

/** Text that sorts as people count: sample-2 before sample-10. */
export const natural = (text) => text.replace(/[0-9]+/g, (digits) => digits.padStart(20, "0"));

/** A word for a shell, quoted unless it is plain. */
export const shellWord = (word) => (/^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
