// The Recent turns section.

import { following, path, request } from "./api.js";
import { ask, complain, field, nameInput, nameSelect } from "./dialogs.js";
import { button, byId, chip, icon, keyedList, labelled, make, redraw, say } from "./dom.js";
import { playButton, stopPlaying } from "./player.js";
import { avatar } from "./voices.js";
import { duration, explain } from "./words.js";

const KEPT_FOR_GOOD = "The turn is then stored with their recordings, whoever it sounded like.";

/**
 * @param {KeptTurn} kept
 * @param {string} speaker
 */
async function teach(kept, speaker) {
  path`${speaker.trim()}`; // refuses a name that the page could not reach again
  /** @type {Lesson} */
  const lesson = await request("POST", path`recent/${kept.id}`, { body: { speaker } });
  if (lesson.enrolment) {
    return `Learnt. ${lesson.speaker} has ${duration(lesson.enrolment.speech_seconds)} of speech.`;
  }
  const missing = duration(Math.max(lesson.wanted_seconds - lesson.speech_seconds, 0.1));
  return `Noted. Mark another turn of ${lesson.speaker}: ${missing} more speech is needed.`;
}

/** @type {KeptTurn[]} */
let turns = [];

/**
 * Someone whose short turns are still adding up can be chosen too.
 * @param {KeptTurn} kept
 */
async function thisWas(kept) {
  /** @type {Person[]} */
  const people = await request("GET", "speakers");
  const names = new Set([...turns.flatMap((each) => each.said_to_be ?? []), ...people.map((person) => person.name)]);
  if (!names.size) return someoneNew(kept);
  const select = nameSelect([...names].sort((one, other) => one.localeCompare(other)));
  const act = () => teach(kept, select.value);
  ask({ title: "Who was this?", text: KEPT_FOR_GOOD, field: field("This was", select), confirm: "Learn", act });
}

/** @param {KeptTurn} kept */
function someoneNew(kept) {
  const input = nameInput();
  const text = "They are enrolled from this turn. If it is short, it waits until you have marked enough of theirs.";
  ask({
    title: "Someone new",
    text,
    field: field("Name", input),
    confirm: "Learn",
    act: () => teach(kept, input.value),
  });
}

/** @param {KeptTurn} kept */
function turnParts(kept) {
  const { turn, said_to_be, learnt } = kept;
  const time = new Date(turn.at).toLocaleTimeString();
  const address = () => path`recent/${kept.id}`;
  const forget = () => request("DELETE", address()).then(stopPlaying, complain);
  const label = said_to_be ?? turn.label ?? "";
  const mark = learnt ? chip("good", "Learnt", "check") : said_to_be && chip("warning", "Needs more", "clock");
  const details = make("p", { className: "muted" }, [time, duration(kept.seconds), turn.stream].join(" · "));
  return [
    playButton(`Play the turn of ${label} at ${time}`, address),
    avatar(said_to_be ? { speaker: said_to_be } : turn),
    make("div", { className: "about" }, make("div", { className: "chips" }, make("strong", {}, label), mark), details),
    make(
      "div",
      { className: "actions" },
      !learnt && button("small", () => thisWas(kept).catch(complain), "This was…"),
      !learnt && button("small", () => someoneNew(kept), "Someone new"),
      labelled(`Forget the turn of ${label} at ${time}`, button("round quiet", forget, icon("cross"))),
    ),
  ];
}

function turnRow() {
  const element = make("li", { className: "turn" });
  return { element, show: (/** @type {KeptTurn} */ kept) => redraw(element, kept, () => turnParts(kept)) };
}

const showTurns = keyedList(byId("turns"), (/** @type {KeptTurn} */ kept) => kept.id, turnRow);

export const showRecent = following(
  async () => {
    /** @type {Recent} */
    const recent = await request("GET", "recent");
    turns = recent.turns;
    showTurns(turns);
    byId("turns").hidden = !turns.length;
    byId("no-turns").hidden = !recent.keeping || turns.length > 0;
    byId("not-keeping").hidden = recent.keeping;
    say(
      byId("keeping-terms"),
      `It holds the last ${recent.max_turns} turns for ${recent.kept_seconds / 60} minutes, in memory only, ` +
        "until you turn it off or streamid stops. Tell the people who will be heard.",
    );
  },
  (problem) => say(byId("recent-error"), problem ? explain(problem) : ""),
);

/** @param {boolean} keeping */
const keep = (keeping) => request("PUT", "recent", { body: { keeping } }).then(stopPlaying, complain);

byId("start-keeping").onclick = () => keep(true);
byId("stop-keeping").onclick = () => keep(false);
