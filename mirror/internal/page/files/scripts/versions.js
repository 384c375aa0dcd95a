// The list of one provider's or module's versions.
import { element } from "./dom.js";
import { count } from "./format.js";
import { linkTo } from "./links.js";
import { hasWords, wordsOf } from "./search.js";
import { badge, card, note, paginate, when } from "./widgets.js";

/** @import { Entry, Version } from "./catalog.js" */

/** A shorter list needs no search. */
const searchFrom = 10;

/**
 * @param {Entry} entry
 * @param {Version[]} versions
 * @param {Version} chosen
 */
export function versionList(entry, versions, chosen) {
  const place = element("div", { id: "versions" });
  const input = element("input", { id: "find-version", type: "search", placeholder: "Find a version", ariaLabel: "Find a version" });
  /** @param {Version} listed */
  const row = ({ version, withdrawn, published, platforms }) => element("li", {},
    element("a", { href: linkTo({ [entry.kind]: entry.address, version }), ariaCurrent: version === chosen.version ? "page" : "false" },
      element("span", { className: "version" }, version), withdrawn && badge("withdrawn", "warn"),
      element("span", { className: "note" }, published ? when(published) : Boolean(platforms?.length) && count(platforms?.length ?? 0, "platform"))));
  const show = () => {
    const words = wordsOf(input.value);
    const found = versions.filter((version) => hasWords(version, words));
    const list = element("ul", {});
    place.replaceChildren(list, found.length > 0 ? paginate(list, found, row) : note("No version matches."));
  };
  input.addEventListener("input", show);
  show();
  return card(count(versions.length, entry.published ? "version" : "cached version"), versions.length >= searchFrom && input, place);
}
