// Modal dialogs, and passing messages.

import { button, byId, focusHeading, make } from "./dom.js";
import { explain } from "./words.js";

const TOAST_MILLISECONDS = 6000;

/** @param {string} text */
export function toast(text) {
  const line = byId("toasts").appendChild(make("p", {}, text));
  setTimeout(() => line.remove(), TOAST_MILLISECONDS);
}

/** @param {unknown} problem */
export const complain = (problem) => toast(explain(problem));

/**
 * @param {string} title
 * @param {import("./dom.js").Child[]} content
 */
export function openDialog(title, ...content) {
  const form = make("form", { onsubmit: (event) => event.preventDefault() }, make("h2", {}, title), ...content);
  const dialog = document.body.appendChild(make("dialog", { ariaLabel: title }, form));
  dialog.addEventListener("close", () => {
    dialog.remove();
    if (document.activeElement === document.body) focusHeading();
  });
  dialog.showModal();
  return dialog;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) => make("label", { className: "field" }, make("span", {}, label), control);

export const nameInput = (value = "") => make("input", { value, required: true, maxLength: 100, autocomplete: "off" });

/**
 * Nobody is chosen unasked, so that a hasty Enter cannot give a voice to the wrong person.
 * @param {string[]} names
 */
export const nameSelect = (names) =>
  make("select", { required: true }, new Option("Choose…", ""), ...names.map((name) => new Option(name, name)));

/**
 * Asks before acting, and stays open to show why if the action fails.
 * @param {object} question
 * @param {string} question.title
 * @param {string} [question.text]
 * @param {HTMLElement} [question.field]
 * @param {string} question.confirm
 * @param {boolean} [question.danger]
 * @param {() => Promise<string>} question.act returns what to say of its success
 */
export function ask({ title, text, field, confirm, danger, act }) {
  const error = make("p", { className: "notice error", role: "alert" });
  const submit = make("button", { className: danger ? "primary danger" : "primary" }, confirm);
  const cancel = button("", () => dialog.close(), "Cancel");
  const dialog = openDialog(title, text && make("p", {}, text), field, error, make("footer", {}, cancel, submit));
  dialog.addEventListener("submit", async () => {
    if (submit.classList.contains("busy")) return;
    submit.classList.add("busy");
    try {
      toast(await act());
      dialog.close();
    } catch (problem) {
      if (dialog.open) error.textContent = explain(problem);
      else complain(problem);
    }
    submit.classList.remove("busy");
  });
}
