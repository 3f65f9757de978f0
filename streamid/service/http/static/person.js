// One person's card, and what can be done from it.

import { path, request } from "./api.js";
import { ask, field, nameInput, nameSelect } from "./dialogs.js";
import { acceptDrops, button, chip, fill, icon, labelled, make, redraw } from "./dom.js";
import { enrol } from "./enrol.js";
import { playButton, stopPlaying } from "./player.js";
import { avatar } from "./voices.js";
import { count, duration, explain } from "./words.js";

const GOOD_SPEECH_SECONDS = 20;

/** @param {string} name */
function rename(name) {
  const input = nameInput(name);
  ask({
    title: `Rename ${name}`,
    text: "Automations that use the old name will need the new one.",
    field: field("New name", input),
    confirm: "Rename",
    async act() {
      path`${input.value.trim()}`; // refuses a name that the page could not reach again
      const renamed = await request("PATCH", path`speakers/${name}`, { body: { name: input.value } });
      return `${name} is now ${renamed.name}.`;
    },
  });
  input.select();
}

/**
 * @param {string} name
 * @param {string[]} others
 */
function merge(name, others) {
  const select = nameSelect(others);
  ask({
    title: `Merge ${name}`,
    text: `For one person under two names. The other name gains these recordings, and ${name} goes. This cannot be undone.`,
    field: field("Merge into", select),
    confirm: "Merge",
    async act() {
      await request("POST", path`speakers/${name}/merge`, { body: { into: select.value } });
      return `${name} is merged into ${select.value}.`;
    },
  });
}

/**
 * @param {{ title: string, text: string, confirm: string }} question
 * @param {() => string} address
 * @param {string} done
 */
function destroy(question, address, done) {
  async function act() {
    stopPlaying();
    await request("DELETE", address());
    return done;
  }
  ask({ ...question, danger: true, act });
}

/** @param {string} name */
function remove(name) {
  const text = "Their recordings and their voiceprint are deleted from the disk. This cannot be undone.";
  destroy({ title: `Remove ${name}?`, text, confirm: "Remove" }, () => path`speakers/${name}`, `${name} is removed.`);
}

/**
 * @param {string} name
 * @param {Recording} recording
 * @param {number} number
 */
function recordingRow(name, recording, number) {
  const address = () => path`speakers/${name}/recordings/${recording.id}`;
  const which = `recording ${number} of ${name}`;
  const text = "It is deleted from the disk, and the voice is learnt again without it.";
  const confirm = () => destroy({ title: `Delete ${which}?`, text, confirm: "Delete" }, address, "It is deleted.");
  return make(
    "li",
    { className: "row" },
    playButton(`Play ${which}`, address),
    make("span", {}, `Recording ${number} · ${duration(recording.seconds)}`),
    labelled(`Delete ${which}`, button("round quiet", confirm, icon("bin"))),
  );
}

/**
 * @param {Person} person
 * @param {boolean} open
 */
function recordings(person, open) {
  const list = make("ul");
  const details = make("details", { open }, make("summary", {}, count(person.recordings, "recording")), list);
  details.ontoggle = async () => {
    if (!details.open) return;
    try {
      /** @type {Recording[]} */
      const found = await request("GET", path`speakers/${person.name}/recordings`);
      fill(list, ...found.map((recording, index) => recordingRow(person.name, recording, index + 1)));
    } catch (error) {
      fill(list, make("li", { className: "notice error", role: "alert" }, explain(error)));
    }
  };
  return details;
}

/** @param {() => string[]} everyone */
export function personCard(everyone) {
  const element = make("li", { className: "card person" });

  /** @param {Person} person */
  function parts(person) {
    const { name, speech_seconds, band, groups } = person;
    const speech = make("p", { className: "muted" }, `${duration(speech_seconds)} of speech`);
    const others = () => everyone().filter((other) => other !== name);
    acceptDrops(element, (files) => enrol(name, files));
    return [
      make(
        "header",
        {},
        avatar({ speaker: name }),
        make("div", {}, make("h2", {}, name), speech),
        labelled(
          `Remove ${name}`,
          button("round quiet", () => remove(name), icon("bin")),
        ),
      ),
      make(
        "div",
        { className: "chips" },
        speech_seconds < GOOD_SPEECH_SECONDS && chip("warning", "More speech would help"),
        band === "telephone" && chip("warning", "Telephone audio only"),
        ...groups.map((group) => chip("", group, "people")),
      ),
      make(
        "div",
        { className: "actions" },
        labelled(
          `Add speech for ${name}`,
          button("small", () => enrol(name), icon("plus"), "Add speech"),
        ),
        labelled(
          `Rename ${name}`,
          button("small", () => rename(name), "Rename"),
        ),
        everyone().length > 1 &&
          labelled(
            `Merge ${name}`,
            button("small", () => merge(name, others()), "Merge"),
          ),
      ),
      recordings(person, Boolean(element.querySelector("details")?.open)),
    ];
  }

  const show = (/** @type {Person} */ person) => redraw(element, [person, everyone().length > 1], () => parts(person));
  return { element, show };
}
