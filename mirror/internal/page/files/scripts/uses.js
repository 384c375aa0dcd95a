// Who uses a provider or a module, and whom a proposed rule would stop.
import { read } from "./api.js";
import { element } from "./dom.js";
import { count } from "./format.js";
import { linkTo, remember } from "./links.js";
import { addressOf, awaiting, badge, card, note, table, when } from "./widgets.js";

/** @import { Kind } from "./catalog.js" */
/** @import { Child } from "./dom.js" */

/**
 * @typedef {object} Use
 * @property {string} [caller]
 * @property {string} [repository]
 * @property {string} [unit]
 * @property {string} [provider]
 * @property {string} [module]
 * @property {string} [version]
 * @property {string} [constraint] In place of the version, if the unit has yet to choose one.
 * @property {string} last_seen
 * @property {boolean} [download] Whether a plain client's download is all that is known.
 * @property {boolean} [superseded] Whether the unit has since reported without it.
 * @property {string} [stopped_by]
 *
 * @typedef {{uses: Use[], warning?: string}} Uses
 */

const ruleKinds = { deny_provider: "Deny provider", allow_provider: "Allow only provider", deny_module: "Deny module", allow_module: "Allow only module" };

/** @param {Use} use */
const unitOf = ({ download, unit, repository }) => (download ? badge("plain client") : element("span", {}, unit, repository && element("span", { className: "note cause" }, repository)));

/** @param {Use} use */
const versionOf = ({ version, constraint, superseded }) => element("span", { className: "kinds" }, element("span", { className: "version" }, version ?? constraint ?? "–"), superseded && badge("moved on"));

/** @param {Use} use */
function subjectOf({ provider, module, version }) {
  const address = provider ?? module ?? "";
  const fromRegistry = provider !== undefined || /^[^/]+(\/[\w-]+){3}$/.test(address);
  return fromRegistry ? element("a", { href: linkTo({ provider, module, version }) }, addressOf(address)) : address;
}

/**
 * @param {Uses} answer
 * @param {string} summary
 * @param {Record<string, (use: Use) => Child>} more Columns between the unit and its version.
 */
function usesTable({ uses, warning }, summary, more) {
  return element("div", { id: "uses" }, note(summary, warning && ` Note that ${warning}.`),
    uses.length > 0 && table(uses, { Unit: unitOf, Caller: (use) => use.caller, ...more, Version: versionOf, "Last seen": (use) => when(use.last_seen) }));
}

/**
 * @param {Kind} kind
 * @param {string} address
 */
export function usedBy(kind, address) {
  /** @type {Promise<Uses>} */
  const answer = read("uses", { match: address });
  return card("Used by",
    awaiting(answer, (found) => usesTable(found, found.uses.length > 0 ? `${count(found.uses.length, "use")}, of all versions.` : "No use is on record.", {})),
    element("p", {}, element("a", { href: linkTo({ view: "uses", kind: `deny_${kind}`, rule: address }) }, "See whom a rule would stop")));
}

/** @param {URLSearchParams} query */
export function usesView(query) {
  const text = { type: "text", autocapitalize: "off", spellcheck: false };
  const match = element("input", { ...text, id: "match", value: query.get("match") ?? "", placeholder: "hashicorp/aws@< 6" });
  const rule = element("input", { ...text, id: "rule", value: query.get("rule") ?? "", placeholder: "hashicorp/aws < 6", ariaLabel: "The rule" });
  const kind = element("select", { ariaLabel: "The kind of rule" }, ...Object.entries(ruleKinds).map(([value, label]) => element("option", { value, selected: value === query.get("kind") }, label)));
  const results = element("section", { className: "card", ariaLive: "polite" });

  const show = () => {
    const proposed = rule.value.trim();
    /** @type {Promise<Uses>} */
    const answer = read("uses", [["match", match.value.trim()], [kind.value, proposed]].filter(([, value]) => value));
    results.replaceChildren(awaiting(answer, (found) => {
      const amount = found.uses.length;
      const listed = amount > 0 ? `${count(amount, "use")}.` : "No use is on record. Runners report theirs when they are given --server, and plain clients count by their downloads.";
      return usesTable(found, proposed ? `This rule would stop ${amount > 0 ? count(amount, "use") : "nobody on record"}.` : listed, { Uses: subjectOf });
    }));
  };
  const form = element("form", { className: "card question" },
    element("label", {}, "Who uses", match),
    element("div", {}, element("label", { htmlFor: "rule" }, "Try a rule, which changes nothing"), element("div", { className: "toolbar" }, kind, rule)),
    element("button", { type: "submit", className: "primary" }, "Show"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    remember({ view: "uses", match: match.value, kind: rule.value && kind.value, rule: rule.value });
    show();
  });
  show();
  return element("div", { className: "stack" }, element("div", { className: "title" }, element("h1", {}, "Usage"), note("Which units use which versions, across the organisation.")), form, results);
}
