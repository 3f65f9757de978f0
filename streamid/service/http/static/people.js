// The People section.

import { following, request } from "./api.js";
import { byId, keyedList, say } from "./dom.js";
import { enrol } from "./enrol.js";
import { showModel } from "./model.js";
import { personCard } from "./person.js";
import { tryVoice } from "./try.js";
import { count, explain } from "./words.js";

const MAX_SHOWN = 48;
const SEARCHABLE_FROM = 10;

const search = /** @type {HTMLInputElement} */ (byId("people-search"));
/** @type {Person[]} */
let people = [];
/** @type {string[]} */
let names = [];
const showCards = keyedList(
  byId("persons"),
  (/** @type {Person} */ person) => person.name,
  () => personCard(() => names),
);

function draw() {
  const wanted = search.value.trim().toLowerCase();
  const found = people.filter(({ name, groups }) => [name, ...groups].join("\n").toLowerCase().includes(wanted));
  const summary = [
    `${count(people.length, "person", "people")} enrolled`,
    wanted && count(found.length, "match", "matches"),
    found.length > MAX_SHOWN && `showing the first ${MAX_SHOWN}`,
  ];
  say(byId("people-summary"), summary.filter(Boolean).join(" · "));
  showCards(found.slice(0, MAX_SHOWN));
  search.hidden = people.length < SEARCHABLE_FROM && !search.value;
  byId("nobody").hidden = people.length > 0;
  byId("try").hidden = !people.length;
}

const load = following(
  async () => {
    people = await request("GET", "speakers");
    people.sort((one, other) => one.name.localeCompare(other.name));
    names = people.map((person) => person.name);
    draw();
  },
  (problem) => say(byId("people-error"), problem ? explain(problem) : ""),
);

/** @param {string} revision */
export function showPeople(revision) {
  load(revision);
  showModel(revision);
}

search.oninput = draw;
byId("add").onclick = () => enrol();
byId("try").onclick = tryVoice;
