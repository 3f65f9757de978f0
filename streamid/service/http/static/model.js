// Offers the larger model, and follows the switch to it.

import { following, request } from "./api.js";
import { complain, toast } from "./dialogs.js";
import { button, icon, make, redraw } from "./dom.js";
import { explain } from "./words.js";

const POLL_MILLISECONDS = 2000;

let switching = false;

/** @param {ModelStatus} status */
function offer(status) {
  const emblem = icon("spark");
  emblem.classList.add("emblem");
  const [title, text] = status.switching
    ? ["Fetching and calibrating the larger model", "That takes a few minutes. You can carry on meanwhile."]
    : [
        "A larger model names people more often",
        `It is a ${status.large_megabytes} MB download from Hugging Face, and takes a few minutes to calibrate, once. ` +
          "Nobody has to enrol again.",
      ];
  return make(
    "div",
    { className: "card offer" },
    emblem,
    make(
      "div",
      { role: "status" },
      make("h2", { className: switching ? "busy" : "" }, title),
      make("p", { className: "muted" }, text),
    ),
    !switching && button("", start, "Use the larger model"),
    status.problem && make("p", { className: "notice error", role: "alert" }, explain(status.problem)),
  );
}

/** @param {ModelStatus} status */
function draw(status) {
  if (switching && status.model === "large") toast("The larger model is in use.");
  switching = status.switching;
  for (const place of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".model"))) {
    redraw(place, status, () => [status.model === "built-in" && offer(status)]);
  }
}

const start = () => request("PUT", "model", { body: { model: "large" } }).then(draw, complain);
const load = following(
  () => request("GET", "model").then(draw),
  () => {}, // the offer just stays away; People reports what is wrong with the folder
);

/** @param {string} revision */
export const showModel = (revision) => load(switching ? `${Math.floor(Date.now() / POLL_MILLISECONDS)}` : revision);
