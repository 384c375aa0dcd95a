// The first view: how to use the server, its figures, and a search of all that it has.
import { catalog, versionsOf } from "./catalog.js";
import { element, fill } from "./dom.js";
import { figures } from "./figures.js";
import { count } from "./format.js";
import { linkTo, remember } from "./links.js";
import { mayNameVersion, search, wordsLeft, wordsOf } from "./search.js";
import { quickStart } from "./setup.js";
import { addressOf, badge, note, notice, paginate, when } from "./widgets.js";

/** @import { Catalog, Entry } from "./catalog.js" */
/** @import { Match } from "./search.js" */

/** @type {Map<string, {label: string, takes: (entry: Entry) => boolean}>} */
const filters = new Map([
  ["", { label: "All", takes: () => true }],
  ["providers", { label: "Providers", takes: ({ kind }) => kind === "provider" }],
  ["modules", { label: "Modules", takes: ({ kind }) => kind === "module" }],
  ["published", { label: "Published", takes: ({ published }) => published }],
]);

/** How many published entries one search may ask for their versions. */
const maxVersionLists = 40;

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function browseView(query, signal) {
  const input = element("input", {
    id: "search", type: "search", value: query.get("q") ?? "", placeholder: "Search: aws, null@3.2.4, linux", ariaLabel: "Search the providers and modules",
    autocapitalize: "off", spellcheck: false,
  });
  const results = element("div", { id: "packages" });
  const summary = element("div", { id: "shown", ariaLive: "polite" }, note("Loading…"));
  let only = filters.has(query.get("only") ?? "") ? (query.get("only") ?? "") : "";
  let searches = 0;

  /** @param {boolean} keepLength Whether to show as many rows as the reader has asked for. */
  async function show(keepLength) {
    const known = catalog.value;
    if (!known) return;
    const [words, ownSearch] = [wordsOf(input.value), ++searches];
    const entries = known.entries.filter((entry) => filters.get(only)?.takes(entry));
    const unread = await readVersionsFor(entries, words);
    if (ownSearch !== searches) return;
    const found = search(entries, words);
    const list = element("ul", { className: "entries" });
    const more = paginate(list, found, entryRow, keepLength ? results.querySelectorAll("li").length : 0);
    if (!keepLength) results.replaceChildren();
    fill(results, list, more);
    fill(summary, ...known.gaps.map((gap) => notice("bad", gap)), note(describe(known, found.length),
      unread > 0 && ` Of ${count(unread, "published one")}, only the latest version was searched; add a name to search them all.`));
  }

  const changed = () => {
    remember({ q: input.value, only });
    show(false);
  };
  input.addEventListener("input", changed);
  const choices = [...filters].map(([name, { label }]) => {
    const choice = element("input", { type: "radio", name: "only", value: name, checked: name === only });
    choice.addEventListener("change", () => {
      only = name;
      changed();
    });
    return element("label", {}, choice, label);
  });
  catalog.watch(() => show(true), signal);

  return element("div", { className: "stack" }, quickStart(), figures(signal),
    element("section", { className: "card" },
      element("div", { className: "toolbar" }, input, element("div", { className: "choices", role: "radiogroup", ariaLabel: "Show" }, ...choices)),
      summary, results));
}

/**
 * Reads the versions of the published entries that the words may mean.
 * @param {Entry[]} entries
 * @param {string[]} words
 * @returns {Promise<number>} How many are left unread.
 */
async function readVersionsFor(entries, words) {
  const wanted = entries.filter((entry) => {
    const left = entry.versions ? [] : wordsLeft(entry, words);
    return left.length > 0 && left.every(mayNameVersion);
  });
  if (wanted.length <= maxVersionLists) await Promise.allSettled(wanted.map(versionsOf));
  return wanted.filter(({ versions }) => !versions).length;
}

/**
 * @param {Catalog} known
 * @param {number} found
 */
function describe({ entries, gaps }, found) {
  if (entries.length === 0) return gaps.length > 0 ? "" : "Nothing is cached yet. A provider or module shows here once a client asks for it, or it is published.";
  const all = count(entries.length, "provider or module", "providers and modules");
  if (found === 0) return `None of ${all} matches.`;
  return found === entries.length ? all : `${found.toLocaleString("en")} of ${all}`;
}

/** @param {Match} match */
function entryRow({ entry, versions }) {
  const version = versions?.[0].version;
  const amount = versions ? `${versions.length.toLocaleString("en")} of ${count(entry.count, "version")}` : count(entry.count, "version");
  return element("li", {}, element("a", { href: linkTo({ [entry.kind]: entry.address, version }) },
    element("span", { className: "name" }, addressOf(entry.address)),
    element("span", { className: "version" }, version ?? entry.latest ?? badge("withdrawn", "warn")),
    element("span", { className: "kinds" }, badge(entry.kind), entry.published && badge("published", "accent")),
    element("span", { className: "note facts" }, `${amount} · ${entry.published ? "published" : "used"} `, when(entry.time))));
}
