// The Live section. It asks for one screenful of streams, however many are open.

import { broadcast } from "./broadcast.js";
import { byId, keyedList, say } from "./dom.js";
import { enrol } from "./enrol.js";
import { showModel } from "./model.js";
import { streamCard } from "./stream.js";
import { count } from "./words.js";

const PAGE_SIZE = 12;

const search = /** @type {HTMLInputElement} */ (byId("stream-search"));
const [previous, next] = /** @type {HTMLButtonElement[]} */ ([byId("previous"), byId("next")]);
const showStreams = keyedList(byId("streams"), (/** @type {StreamView} */ view) => view.latest.stream, streamCard);
let offset = 0;

export const liveQuery = () => ({
  search: search.value,
  first: broadcast.stream,
  offset: String(offset),
  limit: String(PAGE_SIZE),
});

/**
 * @param {Overview} overview
 * @param {string} revision
 */
export function showLive({ streams, open, matching, voices }, revision) {
  byId("welcome").hidden = voices > 0;
  if (!voices) showModel(revision);
  const found = search.value.trim() ? ` · ${count(matching, "match", "matches")}` : "";
  say(byId("live-summary"), `${count(open, "stream")} · ${count(voices, "person", "people")} enrolled${found}`);
  showStreams(streams);
  byId("no-streams").hidden = matching > 0 || found !== "";
  search.hidden = matching <= PAGE_SIZE && !search.value && document.activeElement !== search;
  if (offset >= matching) offset = Math.max(Math.ceil(matching / PAGE_SIZE) - 1, 0) * PAGE_SIZE;
  byId("pager").hidden = matching <= PAGE_SIZE;
  say(byId("range"), `${offset + 1}–${Math.min(offset + PAGE_SIZE, matching)} of ${matching.toLocaleString("en")}`);
  previous.disabled = offset === 0;
  next.disabled = offset + PAGE_SIZE >= matching;
}

/** @param {number} first */
function turnTo(first) {
  offset = Math.max(first, 0);
}

previous.onclick = () => turnTo(offset - PAGE_SIZE);
next.onclick = () => turnTo(offset + PAGE_SIZE);
search.oninput = () => turnTo(0);
byId("add-first").onclick = () => enrol();
