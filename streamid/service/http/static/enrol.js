// The dialog that adds a person, or more of their speech.

import { hasStatus, path, request } from "./api.js";
import { complain, field, nameInput, openDialog, toast } from "./dialogs.js";
import { button, fill, make } from "./dom.js";
import { recorder } from "./recorder.js";
import { tryVoice } from "./try.js";
import { speaking } from "./voices.js";
import { duration, explain } from "./words.js";

const WANTED_SECONDS = 25;
const PASSAGE =
  "On Saturday the whole house woke early, because the kitchen smelled of fresh bread and orange jam. " +
  "Who had been up before the birds? Nobody would say. We measured out coffee, found five odd chairs, and " +
  "argued about the music. Should it be jazz, or something loud enough to shake the windows? By noon a thick " +
  "yellow cloud had rolled over the garden, so we fetched the washing, played a very long game of cards, and " +
  "agreed that it was, all in all, a pleasure to have nowhere to go.";

/**
 * @param {string} [known] the name of someone who is enrolled
 * @param {File[]} [dropped]
 */
export function enrol(known, dropped) {
  const name = nameInput(known);
  const status = make("div", { className: "outcome", role: "status" });
  const footer = make("footer");
  const source = recorder({ wantedSeconds: WANTED_SECONDS, multiple: true, starting, take: (files) => save(files) });
  const passage = make("blockquote", { className: "passage", tabIndex: 0, ariaLabel: "A text to read" }, PASSAGE);
  const advice = make("p", { className: "muted" }, "Read this aloud in your everyday voice, alone, or say anything.");
  const asking = [Object.assign(field("Name", name), { hidden: Boolean(known) }), advice, passage, source.element];
  const dialog = openDialog(known ? `Add speech for ${known}` : "Add a person", ...asking, status, footer);
  const cancel = button("", () => dialog.close(), "Cancel");
  /** @type {Enrolment[]} */
  const saved = [];

  source.serve(dialog);
  fill(footer, cancel);
  if (dropped) save(dropped);

  function starting() {
    fill(status);
    fill(footer, cancel);
    return name.reportValidity();
  }

  /** @param {boolean} shown */
  function showQuestions(shown) {
    for (const part of known ? asking.slice(1) : asking) part.hidden = !shown;
  }

  /**
   * Audio that is refused is held, so that a mistyped name does not cost a recording.
   * @param {File[]} files
   */
  async function save(files, force = false) {
    if (!name.reportValidity()) return retry(files, [make("p", { className: "notice" }, "Type a name, then save.")]);
    showQuestions(false);
    fill(status, make("p", { className: "busy" }, "Learning the voice…"));
    fill(footer);
    const refused = [];
    for (const file of files) {
      const options = { body: file, query: { filename: file.name, force: String(force) } };
      try {
        saved.push(await request("POST", path`speakers/${name.value}`, options));
      } catch (error) {
        refused.push({ file, error });
      }
    }
    if (!dialog.open) return refused.length ? complain(refused[0].error) : toast(`${name.value} is enrolled.`);
    if (!refused.length) return succeed();
    const notices = refused.map(({ error }) => make("p", { className: "notice error" }, explain(error)));
    const doubted = refused.filter(({ error }) => hasStatus(error, 409));
    const worthRetrying = doubted.length ? doubted : refused.filter(({ error }) => !hasStatus(error, 422));
    retry(
      worthRetrying.map(({ file }) => file),
      notices,
      doubted.length > 0,
    );
  }

  /**
   * @param {File[]} files
   * @param {HTMLElement[]} notices
   */
  function retry(files, notices, force = false) {
    showQuestions(true);
    const doubtedName = name.value;
    const again = () => save(files, force && name.value === doubtedName);
    const others = saved.length > 0 && make("p", { className: "notice good" }, "The other audio was saved.");
    fill(status, ...notices, others);
    fill(footer, cancel, files.length > 0 && button("primary", again, force ? "Save anyway" : "Save"));
    if (name.value) cancel.focus();
  }

  function succeed() {
    const { name: speaker, speech_seconds, warnings } = saved[saved.length - 1];
    // What was said of the earlier files still holds, but not what was said of the speech so far.
    const earlier = saved.flatMap((each) => each.warnings).filter((warning) => !warning.includes(" has only "));
    const notices = [...new Set([...earlier, ...warnings])].map((warning) =>
      make("p", { className: "notice warning" }, explain(warning)),
    );
    fill(status, speaking({ speaker }, speaker, `Enrolled, with ${duration(speech_seconds)} of speech`), ...notices);
    const done = button("primary", () => dialog.close(), "Done");
    const then = (/** @type {() => void} */ next) => () => {
      dialog.close();
      next();
    };
    fill(footer, !known && button("", then(enrol), "Add another"), button("", then(tryVoice), "Try a voice"), done);
    done.focus();
  }
}
