// Numbers and errors, as people say them.

/**
 * @param {number} number
 * @param {string} one
 */
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

/** @param {number} seconds */
export const duration = (seconds) =>
  seconds < 120 ? `${seconds.toFixed(seconds < 10 ? 1 : 0)} s` : `${Math.round(seconds / 60)} min`;

/** @param {number} seconds */
export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (/** @type {number} */ part) => String(part).padStart(2, "0");
  return hours ? `${hours}:${padded(minutes)}:${padded(rest)}` : `${minutes}:${padded(rest)}`;
}

/** The server's advice names flags and commands, where the page has buttons. */
const ADVICE = /** @type {const} */ ([
  [/\. To insist, add \?force=true$/, ""],
  [/If they are one person: streamid speakers merge .*/, "If they are one person, merge them"],
  [/`streamid speakers merge` joins two names/, "Merge joins two names"],
  [/^hf:\S+/, "The model"],
  [/^the audio:?/, "The recording"],
]);

/** @param {unknown} problem */
export function explain(problem) {
  const message = problem instanceof Error ? problem.message : String(problem);
  return ADVICE.reduce((text, [advice, ours]) => text.replace(advice, ours), message).replace(/\.?$/, ".");
}
