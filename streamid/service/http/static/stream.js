// One stream's card: who is speaking, the timeline of its turns, and the leader under each rule.

import { chip, fill, make, redraw, say } from "./dom.js";
import { describe, initial, paint, speaking } from "./voices.js";
import { clock } from "./words.js";

const SHORTEST_SECONDS = 10; // of a timeline, which grows with its stream
const LONGEST_SECONDS = 60;
const LETTER_PIXELS = 8;
const RULES = ["fused", "product", "vote", "combo"];
const CLAIMS = /** @type {const} */ ({
  accepted: ["good", "Verified as", "check"],
  rejected: ["error", "Is not", "cross"],
  undecided: ["warning", "Claims to be", "clock"],
});

/**
 * @param {StreamView} view
 * @returns {[string, string]} a headline and its detail
 */
function wording({ latest, turns }) {
  const heard = latest.heard?.map((each) => each.label) ?? [];
  if (heard.length > 1) return [`${heard.length} people`, heard.join(", ")];
  if (latest.label) return [latest.label, describe(latest)];
  const last = turns.at(-1);
  return ["Silence", last ? `Last heard: ${last.label}` : "Nobody has spoken"];
}

/** @param {StreamView} view */
function chips({ latest: { claim, tags = {} }, watched }) {
  const tag = (/** @type {[string, string]} */ [key, value]) =>
    make("span", { className: "chip", title: value }, make("span", { className: "key" }, key), make("span", {}, value));
  return [
    ...watched.map(({ speaker, group }) => chip("error", `${speaker} is on the watch list ${group}`, "alert")),
    claim && chip(CLAIMS[claim.state][0], `${CLAIMS[claim.state][1]} ${claim.speaker}`, CLAIMS[claim.state][2]),
    ...Object.entries(tags).map(tag),
  ];
}

export function streamCard() {
  const [name, phase, who, since, until] = [make("h2"), make("span"), make("div"), make("span"), make("span")];
  const notes = make("div", { className: "chips" });
  const timeline = make("div", { className: "timeline", role: "img" });
  const leaders = make("dl", { className: "leaders", ariaLabel: "The leader under each rule" });
  const axis = make("div", { className: "axis", ariaHidden: "true" }, since, until);
  const header = make("header", {}, name, phase);
  const element = make("li", { className: "card stream" }, header, who, notes, timeline, axis, leaders);

  let width = 0;
  new ResizeObserver(([{ contentRect }]) => {
    width = contentRect.width;
  }).observe(timeline);

  /** @param {StreamView} view */
  function drawTimeline({ latest: { time }, turns }) {
    const length = Math.min(Math.max(time, SHORTEST_SECONDS), LONGEST_SECONDS);
    const origin = Math.max(time - length, 0);
    const spans = turns.filter((span) => span.end > origin);
    const bars = spans.map((span) => {
      const start = Math.max(span.start, origin);
      const share = (span.end - start) / length;
      const room = (share * width) / LETTER_PIXELS - 1;
      const text = room >= span.label.length ? span.label : room >= 1 && initial(span);
      const bar = paint(make("span", { title: span.label }, text), span.speaker);
      Object.assign(bar.style, { left: `${(100 * (start - origin)) / length}%`, width: `${100 * share}%` });
      return bar;
    });
    fill(timeline, ...bars).ariaLabel = `Turns: ${spans.map((span) => span.label).join(", ") || "none yet"}`;
    say(since, clock(origin));
    say(until, clock(origin + length));
  }

  /** @param {StreamView} view */
  function show(view) {
    const { latest, watched } = view;
    const words = wording(view);
    paint(element, latest.speaker).classList.toggle("ended", latest.event === "end");
    element.classList.toggle("watched", watched.length > 0);
    name.title = latest.stream;
    say(name, latest.stream);
    say(phase, latest.event === "end" ? "Ended" : "Live");
    redraw(who, words, () => [speaking(words[0] === latest.label ? latest : {}, ...words)]);
    redraw(notes, [latest.tags, latest.claim, watched.length], () => chips(view));
    drawTimeline(view);
    redraw(leaders, latest.leaders ?? null, () =>
      RULES.map((rule) => make("div", {}, make("dt", {}, rule), make("dd", {}, latest.leaders?.[rule] ?? "–"))),
    );
  }
  return { element, show };
}
