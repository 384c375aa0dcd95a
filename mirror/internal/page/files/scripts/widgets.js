// The pieces that the views share.
import { element } from "./dom.js";
import { ago, count } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "warn" | "bad" | "accent" | ""} Tone */

/** @param {...Child} children */
export const note = (...children) => element("p", { className: "note" }, ...children);

/** @param {string} text */
export const code = (text) => element("code", {}, text);

/**
 * @param {Tone} tone
 * @param {...Child} children
 */
export const notice = (tone, ...children) => element("p", { className: `notice ${tone}` }, ...children);

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);

/**
 * @param {string} title
 * @param {...Child} children
 */
export const card = (title, ...children) => element("section", { className: "card" }, element("h2", {}, title), ...children);

/** @param {string | undefined} time */
export const when = (time) => (time ? element("time", { dateTime: time, title: new Date(time).toLocaleString() }, ago(time)) : "–");

/**
 * An address with its host faint, which can break after each slash.
 * @param {string} address
 */
export function addressOf(address) {
  const [host, ...names] = address.split("/");
  return element("span", { className: "address" }, element("span", { className: "host" }, `${host}/`), element("wbr", {}), names.join("/"));
}

/**
 * Text with a button that copies it.
 * @param {string} text
 * @param {string} [id]
 */
export function snippet(text, id) {
  const shown = element("pre", id ? { id } : {}, text);
  const button = element("button", { type: "button" }, "Copy");
  button.addEventListener("click", async () => {
    getSelection()?.selectAllChildren(shown);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // the browser gives this page no clipboard
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  return element("div", { className: "snippet" }, shown, button);
}

/**
 * A place that is filled once an answer is there, or says why there is none.
 * @template T
 * @param {Promise<T>} answer
 * @param {(answer: T) => Node | Promise<Node>} render
 */
export function awaiting(answer, render) {
  const place = element("div", {}, note("Loading…"));
  answer.then(render).catch((error) => notice("bad", `This could not be read: ${error.message}`)).then((node) => place.replaceChildren(node));
  return place;
}

const pageSize = 50;

/**
 * Adds items to a list a page at a time, so that its length costs nothing.
 * @template T
 * @param {Element} list
 * @param {T[]} items
 * @param {(item: T) => Node} render
 * @param {number} [atFirst] How many to show at once.
 * @returns {HTMLButtonElement} The button that shows more.
 */
export function paginate(list, items, render, atFirst = 0) {
  const more = element("button", { type: "button", className: "more" });
  /** @param {number} amount */
  const add = (amount) => {
    list.append(...items.slice(list.childElementCount, list.childElementCount + amount).map(render));
    const left = items.length - list.childElementCount;
    more.hidden = left <= 0;
    more.textContent = `Show more (${count(left, "other")})`;
  };
  more.addEventListener("click", () => add(4 * pageSize));
  add(Math.max(atFirst, pageSize));
  return more;
}

/**
 * A table that becomes a stack of labelled lines on a narrow screen.
 * @template T
 * @param {T[]} rows
 * @param {Record<string, (row: T) => Child>} columns By heading.
 */
export function table(rows, columns) {
  const body = element("tbody", {});
  const more = paginate(body, rows, (row) => element("tr", {}, ...Object.entries(columns).map(([heading, cell]) => {
    const made = element("td", {}, element("div", {}, cell(row) || "–"));
    made.dataset.label = heading;
    return made;
  })));
  const headings = element("tr", {}, ...Object.keys(columns).map((heading) => element("th", { scope: "col" }, heading)));
  return element("div", {}, element("table", { className: "rows" }, element("thead", {}, headings), body), more);
}
