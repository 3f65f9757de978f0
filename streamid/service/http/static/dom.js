// Builds elements. Strings always become text nodes, so no name or tag is ever read as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  return fill(element, ...children);
}

/**
 * @template {HTMLElement} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
  return parent;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Where the keyboard goes on from, in a new section or when its place has gone. */
export function focusHeading() {
  /** @type {HTMLElement | null} */
  const heading = document.querySelector("main > :not([hidden]) h1");
  heading?.focus({ preventScroll: true });
}

/** @param {string} name */
export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.classList.add("icon");
  svg.ariaHidden = "true";
  svg.appendChild(document.createElementNS(namespace, "use")).setAttribute("href", `#i-${name}`);
  return svg;
}

/**
 * @param {string} className
 * @param {() => unknown} onclick
 * @param {Child[]} children
 */
export const button = (className, onclick, ...children) =>
  make("button", { type: "button", className, onclick: () => onclick() }, ...children);

/**
 * Names a control whose own text does not say enough.
 * @param {string} label
 * @param {HTMLButtonElement} control
 */
export const labelled = (label, control) => Object.assign(control, { ariaLabel: label, title: label });

/**
 * @param {"" | "good" | "warning" | "error"} tone
 * @param {string} text
 * @param {string} [symbol]
 */
export const chip = (tone, text, symbol) =>
  make("span", { className: `chip ${tone}`, title: text }, symbol && icon(symbol), make("span", {}, text));

/** @type {WeakMap<HTMLElement, string>} */
const drawn = new WeakMap();

/**
 * Refills an element only when its data has changed, which keeps focus and selection, and spares screen readers.
 * @param {HTMLElement} element
 * @param {unknown} data
 * @param {() => Child[]} children
 */
export function redraw(element, data, children) {
  const key = JSON.stringify(data);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  const hadFocus = element.contains(document.activeElement);
  fill(element, ...children());
  if (hadFocus) element.querySelector("button")?.focus();
}

/**
 * @param {HTMLElement} element
 * @param {string} text
 */
export const say = (element, text) => redraw(element, text, () => [text]);

/**
 * Keeps one row in a list for each item.
 * @template Item
 * @param {HTMLElement} list
 * @param {(item: Item) => string} keyOf
 * @param {() => { element: HTMLElement, show: (item: Item) => void }} newRow
 * @returns {(items: Item[]) => void}
 */
export function keyedList(list, keyOf, newRow) {
  /** @type {Map<string, ReturnType<typeof newRow>>} */
  let rows = new Map();
  return (items) => {
    const before = rows;
    rows = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? newRow()]));
    for (const item of items) rows.get(keyOf(item))?.show(item);
    for (const [key, { element }] of before) {
      if (rows.has(key)) continue;
      if (element.contains(document.activeElement)) focusHeading();
      element.remove();
    }
    [...rows.values()].forEach(({ element }, index) => {
      if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
    });
  };
}

/**
 * @param {HTMLElement} element
 * @param {(files: File[]) => void} take
 */
export function acceptDrops(element, take) {
  element.ondragover = () => element.classList.add("dragging");
  element.ondragleave = () => element.classList.remove("dragging");
  element.ondrop = (event) => {
    element.classList.remove("dragging");
    if (event.dataTransfer?.files.length) take([...event.dataTransfer.files]);
  };
}
