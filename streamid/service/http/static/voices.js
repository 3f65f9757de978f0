// How a voice looks: its colour, its avatar, and a verdict about it.

import { icon, make } from "./dom.js";

const HUES = [185, 35, 265, 140, 330, 75, 230, 300, 5, 110];

/** @type {Map<string, number>} */
const hues = new Map();

/**
 * A name picks its own colour, unless someone else has that one and others are free.
 * @param {string} name
 */
function hueOf(name) {
  const known = hues.get(name);
  if (known !== undefined) return known;
  const hash = [...name].reduce((sum, letter) => (sum * 31 + (letter.codePointAt(0) ?? 0)) % 1009, 0);
  const preferred = HUES.map((_, step) => HUES[(hash + step) % HUES.length]);
  const free = preferred.find((hue) => ![...hues.values()].includes(hue));
  if (free !== undefined) hues.set(name, free);
  return free ?? preferred[0];
}

/**
 * @template {HTMLElement} Target
 * @param {Target} element
 * @param {string | null | undefined} speaker
 */
export function paint(element, speaker) {
  element.classList.add("voice");
  element.classList.toggle("named", Boolean(speaker));
  element.style.setProperty("--hue", speaker ? String(hueOf(speaker)) : null);
  return element;
}

/** @param {{ speaker?: string | null, label?: string | null }} voice */
export const initial = ({ speaker, label }) => (speaker ? [...speaker][0].toUpperCase() : label?.match(/\d+$/)?.[0]);

/** @param {{ speaker?: string | null, label?: string | null }} voice */
export const avatar = (voice) =>
  paint(make("span", { className: "avatar", ariaHidden: "true" }, initial(voice) ?? icon("wave")), voice.speaker);

/** @param {Partial<Verdict>} verdict */
export function describe({ state, confidence = 0 }) {
  if (state === "speaker") return `${Math.min(Math.round(100 * confidence), 99)}% sure`;
  return state === "unknown" ? "Not someone enrolled" : "Too little heard to tell";
}

/**
 * @param {{ speaker?: string | null, label?: string | null }} voice
 * @param {string} headline
 * @param {string} detail
 */
export function speaking(voice, headline, detail) {
  const words = make(
    "div",
    {},
    make("strong", { title: headline }, headline),
    make("p", { className: "muted" }, detail),
  );
  return make("div", { className: "speaking" }, avatar(voice), words);
}
