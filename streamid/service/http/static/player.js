// Plays stored audio, one piece at a time. An audio element cannot send the token, so it is given a blob.

import { request } from "./api.js";
import { complain } from "./dialogs.js";
import { button, fill, icon, labelled } from "./dom.js";

const audio = new Audio();
/** @type {HTMLButtonElement | null} */
let playing = null;

export function stopPlaying() {
  audio.pause();
  URL.revokeObjectURL(audio.src);
  if (playing) fill(playing, icon("play")).ariaPressed = "false";
  playing = null;
}
audio.onended = stopPlaying;

/**
 * @param {string} label
 * @param {() => string} address
 */
export function playButton(label, address) {
  const control = labelled(label, button("round", toggle, icon("play")));
  control.ariaPressed = "false";

  async function toggle() {
    const wasPlaying = playing === control;
    stopPlaying();
    if (wasPlaying) return;
    playing = control;
    fill(control, icon("stop")).ariaPressed = "true";
    try {
      const blob = await request("GET", address());
      if (playing !== control) return;
      audio.src = URL.createObjectURL(blob);
      await audio.play();
    } catch (error) {
      if (playing !== control) return;
      stopPlaying();
      complain(error);
    }
  }
  return control;
}
