// What the server lets its callers install.
import { read } from "./api.js";
import { element } from "./dom.js";
import { duration } from "./format.js";
import { linkTo } from "./links.js";
import { awaiting, badge, card, code, note, notice, table } from "./widgets.js";

/** @import { Kind } from "./catalog.js" */

/**
 * @typedef {{rule: string, reason?: string}} Rule
 * @typedef {{allow?: Rule[], deny?: Rule[], needs_allow?: boolean}} Lists
 * @typedef {{upstream?: string, providers: Lists, modules: Lists, min_release_age_seconds?: number, min_release_age_except?: Rule[]}} RuleSet
 */

export function rulesView() {
  /** @type {Promise<{sets: RuleSet[]}>} */
  const answer = read("rules");
  return element("div", { className: "stack" },
    element("div", { className: "title" }, element("h1", {}, "Rules"),
      note("What may be installed through this server. They also bind the cache of every machine that runs with ", code("--server"), ".")),
    awaiting(answer, ({ sets }) => {
      const cards = sets.flatMap(cardsOf);
      return element("div", { id: "rules", className: "stack" }, ...cards, cards.length === 0 && card("No rules", note("Every version of every provider and module is offered as soon as it is released.")));
    }),
    note(element("a", { href: linkTo({ view: "uses" }) }, "See whom a new rule would stop")));
}

/**
 * Says why the rules keep a version from clients, or is nothing if they do not.
 * @param {Kind} kind
 * @param {string} address
 * @param {{version: string, published?: string}} release
 */
export async function verdictOn(kind, address, { version, published = "" }) {
  try {
    /** @type {{refusal?: string, waits_until?: string}} */
    const { refusal, waits_until } = await read("verdict", { [kind]: address, version, published });
    if (refusal) return notice("bad", `It does not install: ${refusal}.`);
    return waits_until && notice("warn", `This version is too new for the server's rules until ${new Date(waits_until).toLocaleString()}. Until then it installs only with an exact pin, through `, code("tfcache run --server"), ".");
  } catch (error) {
    return notice("warn", `Whether the rules allow this version is not known: ${/** @type {Error} */ (error).message}.`);
  }
}

/** @param {RuleSet} set */
function cardsOf({ upstream, providers, modules, min_release_age_seconds: age, min_release_age_except: exceptions = [] }) {
  const from = upstream ? `, from ${upstream}` : "";
  return [
    ...listsCard(`Providers${from}`, "provider", providers),
    ...listsCard(`Modules${from}`, "module", modules),
    ...(age ? [card(`Waiting time${from}`,
      element("p", {}, "A range passes over a version until it is ", element("strong", {}, duration(age)), " old. Through tfcache, an exact pin or a lock file is obeyed."),
      exceptions.length > 0 && table(exceptions, { "No wait for": ({ rule }) => code(rule), Reason: ({ reason }) => reason }))] : []),
  ];
}

/**
 * @param {string} title
 * @param {Kind} kind
 * @param {Lists} lists
 */
function listsCard(title, kind, { allow = [], deny = [], needs_allow }) {
  const rows = [...deny.map((rule) => ({ ...rule, denies: true })), ...allow.map((rule) => ({ ...rule, denies: false }))];
  if (rows.length === 0 && !needs_allow) return [];
  return [card(title,
    note(needs_allow ? `A ${kind} needs an allow rule, and a deny rule comes first.` : `Any ${kind} that no rule denies is offered.`),
    rows.length > 0 && table(rows, {
      Effect: ({ denies }) => (denies ? badge("deny", "bad") : badge("allow", "good")),
      Rule: ({ rule }) => code(rule),
      Reason: ({ reason }) => reason,
      Usage: ({ rule, denies }) => denies && element("a", { href: linkTo({ view: "uses", kind: `deny_${kind}`, rule }) }, "Whom it stops"),
    }))];
}
