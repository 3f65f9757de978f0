// Signs in, polls the daemon, and shows the section that the address names.

import { access, hasStatus, request, unlock } from "./api.js";
import { byId, focusHeading, say } from "./dom.js";
import { liveQuery, showLive } from "./live.js";
import { showPeople } from "./people.js";
import { showRecent } from "./recent.js";
import { explain } from "./words.js";

const SECTIONS = ["live", "people", "recent"];
const POLL_MILLISECONDS = 250; // as often as decisions are made
const RETRY_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 8000;

/** @type {Overview | null} null while even the streams are locked */
let overview = null;
let outages = 0; // part of every revision, since a daemon that has restarted counts from 0 again
let signedIn = false;

const section = () => SECTIONS.find((name) => location.hash === `#${name}`) ?? "live";

/** A link carries the token, or a ticket for it, in its fragment, which browsers never send. */
async function signIn() {
  const link = new URLSearchParams(location.hash.slice(1));
  const [token, ticket] = [link.get("token"), link.get("ticket")];
  if (token || ticket) history.replaceState(null, "", "#live");
  try {
    if (token || ticket) await unlock(token ?? (await request("POST", "token", { body: { ticket } })).token);
  } catch (error) {
    say(byId("unlock-error"), explain(error));
  }
  try {
    if (access.token) await unlock(access.token);
  } catch (error) {
    if (!hasStatus(error, 401)) throw error;
  }
  signedIn = true;
}

function draw() {
  const wanted = section();
  const shown = !overview || (access.locked && (wanted !== "live" || !overview.voices)) ? "locked" : wanted;
  for (const name of [...SECTIONS, "locked"]) byId(name).hidden = name !== shown;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#${wanted}` ? "page" : null;
  }
  if (!overview) return;
  byId("keeping").hidden = !overview.keeping_audio;
  byId("problem").hidden = !overview.problem;
  say(byId("problem"), `Changes to the voices are not in use: ${overview.problem}`);
  if (shown === "live") showLive(overview, `${outages} ${overview.voices_revision}`);
  if (shown === "people") showPeople(`${outages} ${overview.voices_revision}`);
  if (shown === "recent") showRecent(`${outages} ${overview.recent_revision}`);
}

/** @returns {Promise<boolean>} whether the daemon answered */
async function refresh() {
  try {
    if (!signedIn) await signIn();
    const query = section() === "live" ? liveQuery() : { limit: "0" };
    overview = await request("GET", "overview", { query, signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
  } catch (error) {
    if (!hasStatus(error, 401)) return false;
    overview = null;
  }
  draw();
  return true;
}

async function poll() {
  for (;;) {
    if (document.hidden)
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    // A locked page waits for its token, rather than be refused four times a second.
    const online = (signedIn && access.locked && !overview && !byId("locked").hidden) || (await refresh());
    outages += Number(!online);
    byId("offline").hidden = online;
    document.body.classList.toggle("offline", !online);
    say(byId("connection"), online ? "Connected" : "Reconnecting");
    await new Promise((wake) => setTimeout(wake, online ? POLL_MILLISECONDS : RETRY_MILLISECONDS));
  }
}

byId("unlock").onsubmit = async (event) => {
  event.preventDefault();
  const input = /** @type {HTMLInputElement} */ (byId("token"));
  try {
    await unlock(input.value.trim());
    input.value = "";
    say(byId("unlock-error"), "");
  } catch (error) {
    say(byId("unlock-error"), hasStatus(error, 401) ? "That is not the token." : explain(error));
  }
};

addEventListener("hashchange", () => {
  if (location.hash.includes("=")) signedIn = false;
  draw();
  focusHeading();
  scrollTo(0, 0);
});

// Or a file that misses its target would replace the page, and with it a recording under way.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());

poll();
