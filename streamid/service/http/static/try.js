// The dialog that names the speaker of a few words. It stores nothing.

import { request } from "./api.js";
import { openDialog } from "./dialogs.js";
import { button, fill, make } from "./dom.js";
import { recorder } from "./recorder.js";
import { describe, speaking } from "./voices.js";
import { explain } from "./words.js";

const WANTED_SECONDS = 4;

/** @param {Verdict} verdict */
function answer(verdict) {
  if (verdict.speaker) return speaking(verdict, verdict.speaker, describe(verdict));
  if (verdict.state === "silence") return speaking({}, "No speech", "Check the microphone, and try again");
  return speaking({}, verdict.state === "unknown" ? "A stranger" : "Not sure", describe(verdict));
}

export function tryVoice() {
  const status = make("div", { className: "outcome", role: "status" });

  /** @param {File[]} files */
  async function take([file]) {
    fill(status, make("p", { className: "busy" }, "Listening…"));
    try {
      fill(status, answer(await request("POST", "identify", { body: file, query: { filename: file.name } })));
    } catch (error) {
      fill(status, make("p", { className: "notice error" }, explain(error)));
    }
  }

  const source = recorder({ wantedSeconds: WANTED_SECONDS, multiple: false, starting: () => !!fill(status), take });
  const advice = make("p", { className: "muted" }, "Say a sentence or two. Nothing is stored.");
  const close = button("", () => dialog.close(), "Close");
  const dialog = openDialog("Try a voice", advice, source.element, status, make("footer", {}, close));
  source.serve(dialog);
}
