// Gets audio from a person: by recording, with a level meter and progress, or from their files.

import { acceptDrops, button, fill, icon, make } from "./dom.js";
import { INSECURE, openMicrophone, wavFile } from "./microphone.js";
import { explain } from "./words.js";

const MAX_SECONDS = 180;
const QUIETEST_DB = -65;
const ABOVE_NOISE_DB = 10;
const NOISE_RISE_DB = 2; // a second: the estimate falls at once, and climbs back slowly
const PAUSE_SECONDS = 0.15; // shorter ones are part of speech

/** Guesses from loudness how much of a recording is speech. The server has the last word. */
class Take {
  /** @type {import("./microphone.js").Pcm[]} */
  chunks = [];
  rate = 0;
  seconds = 0;
  speechSeconds = 0;
  levelDb = QUIETEST_DB;
  #noiseDb = 0;
  #spokeAt = -1;
  #clippedAt = -1;

  /**
   * @param {import("./microphone.js").Pcm} pcm
   * @param {number} rate
   */
  add(pcm, rate) {
    const seconds = pcm.length / rate;
    const power = pcm.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / pcm.length;
    this.chunks.push(pcm);
    this.rate = rate;
    this.seconds += seconds;
    this.levelDb = Math.max(10 * Math.log10(power), QUIETEST_DB);
    this.#noiseDb = Math.min(this.#noiseDb + NOISE_RISE_DB * seconds, this.levelDb);
    if (this.levelDb > this.#noiseDb + ABOVE_NOISE_DB) this.#spokeAt = this.seconds;
    if (this.seconds - this.#spokeAt < PAUSE_SECONDS) this.speechSeconds += seconds;
    if (pcm.some((sample) => Math.abs(sample) > 32500)) this.#clippedAt = this.seconds;
  }

  get advice() {
    if (this.seconds - this.#clippedAt < 1) return "Too loud";
    return this.seconds - this.#spokeAt > 4 ? "Too quiet" : "";
  }
}

/**
 * @param {"meter" | "progressbar"} role
 * @param {string} label
 */
function gauge(role, label) {
  const bar = make("div", { className: "gauge", role, ariaLabel: label });
  const note = make("span");
  /**
   * @param {number} share
   * @param {string} text
   */
  function show(share, text) {
    bar.ariaValueNow = String(Math.round(100 * Math.min(share, 1)));
    bar.style.setProperty("--share", `${bar.ariaValueNow}%`);
    note.textContent = text;
  }
  return { parts: [make("span", {}, label), bar, note], show };
}

/**
 * @param {object} options
 * @param {number} options.wantedSeconds of speech, at which recording ends by itself
 * @param {boolean} options.multiple whether to take several files
 * @param {() => boolean} options.starting may refuse to let a recording start
 * @param {(files: File[]) => void} options.take
 */
export function recorder({ wantedSeconds, multiple, starting, take }) {
  const level = gauge("meter", "Level");
  const progress = gauge("progressbar", "Speech");
  const gauges = make("div", { className: "gauges" }, ...level.parts, ...progress.parts);
  const problem = make("p", { className: "notice warning", role: "alert" }, !isSecureContext && INSECURE);
  const record = button("", () => (microphone ? finish() : start()));
  const picker = make("input", { type: "file", multiple, hidden: true });
  const invitation = multiple ? "Drop or choose audio files" : "Drop or choose an audio file";
  const drop = button("drop", () => picker.click(), icon("upload"), invitation);
  const element = make("div", { className: "recorder" }, gauges, problem, record, drop, picker);
  let current = new Take();
  let opening = false;
  /** @type {import("./microphone.js").Microphone | null} */
  let microphone = null;

  function draw() {
    record.className = microphone ? "large" : "primary large";
    fill(record, icon(microphone ? "stop" : "microphone"), microphone ? "Finish now" : "Start recording");
    record.hidden = !isSecureContext;
    gauges.hidden = !microphone;
    drop.hidden = Boolean(microphone);
  }

  async function start() {
    if (opening || !starting()) return;
    [current, opening, problem.textContent] = [new Take(), true, ""];
    try {
      microphone = await openMicrophone(hear, finish);
    } catch (error) {
      problem.textContent = explain(error);
    }
    opening = false;
    if (element.isConnected) draw();
    else close();
  }

  /**
   * @param {import("./microphone.js").Pcm} pcm
   * @param {number} rate
   */
  function hear(pcm, rate) {
    current.add(pcm, rate);
    level.show(1 - current.levelDb / QUIETEST_DB, current.advice);
    progress.show(current.speechSeconds / wantedSeconds, `${Math.floor(current.speechSeconds)} of ${wantedSeconds} s`);
    if (current.speechSeconds >= wantedSeconds || current.seconds >= MAX_SECONDS) finish();
  }

  function close() {
    microphone?.close();
    microphone = null;
    draw();
  }

  function finish() {
    close();
    if (current.chunks.length) take([wavFile(current.chunks, current.rate)]);
  }

  picker.onchange = () => {
    if (picker.files?.length) take([...picker.files]);
    picker.value = ""; // or the same file could not be chosen again
  };
  draw();

  /** @param {HTMLDialogElement} dialog */
  function serve(dialog) {
    dialog.addEventListener("close", close);
    acceptDrops(dialog, (files) => microphone || element.hidden || take(files));
  }
  return { element, serve };
}
