// A published module's README, inputs and outputs.
import { pathOf, read } from "./api.js";
import { publishedPath } from "./catalog.js";
import { element } from "./dom.js";
import { linkTo } from "./links.js";
import { awaiting, badge, code, note, table } from "./widgets.js";

/**
 * @typedef {{name: string, type?: string, description?: string, default?: string, required?: boolean, sensitive?: boolean}} Input
 * @typedef {{name: string, description?: string, sensitive?: boolean}} Output
 * @typedef {{version: string, readme?: string, inputs?: Input[], outputs?: Output[]}} Docs
 */

/**
 * @param {string} address
 * @param {Docs} docs
 * @param {string | null} asked The tab that the page's address names.
 */
export function moduleDocs(address, { version, readme, inputs = [], outputs = [] }, asked) {
  const tabs = [
    { name: "", label: "README", body: () => (readme ? readmeOf(address, version) : note("This version has no README.")) },
    { name: "inputs", label: `Inputs (${inputs.length})`, body: () => inputsOf(inputs) },
    { name: "outputs", label: `Outputs (${outputs.length})`, body: () => outputsOf(outputs) },
  ];
  const open = tabs.find(({ name }) => name === asked) ?? tabs[0];
  return element("section", { className: "card", id: "docs" },
    element("nav", { className: "tabs", ariaLabel: "Documentation" }, ...tabs.map((tab) => (
      element("a", { href: linkTo({ module: address, version, tab: tab.name }), ariaCurrent: tab === open ? "page" : "false" }, tab.label)))),
    open.body());
}

/**
 * @param {string} address
 * @param {string} version
 */
function readmeOf(address, version) {
  /** @type {Promise<{html: string}>} */
  const rendered = read(`${publishedPath({ kind: "module", address })}/${pathOf(version, "readme")}`);
  // This is the page's only HTML from the server, whose renderer lets no markup of the publisher's through.
  return awaiting(rendered, ({ html }) => {
    const readme = element("article", { className: "readme", innerHTML: html });
    requestAnimationFrame(() => readme.querySelector(`[id="${CSS.escape(location.hash.slice(1))}"]`)?.scrollIntoView());
    return readme;
  });
}

/** @param {Input & Output} value */
const nameOf = ({ name, required, sensitive }) => element("span", { className: "kinds" }, code(name), required && badge("required", "accent"), sensitive && badge("sensitive", "warn"));

/** @param {Input | Output} value */
const descriptionOf = ({ description }) => description && element("span", { className: "prose" }, description);

/** @param {Input[]} inputs */
function inputsOf(inputs) {
  if (inputs.length === 0) return note("This version has no inputs.");
  const requiredFirst = inputs.toSorted((a, b) => Number(b.required ?? false) - Number(a.required ?? false));
  return table(requiredFirst, {
    Name: nameOf, Description: descriptionOf, Type: (input) => code(input.type || "any"), Default: (input) => input.default && code(input.default),
  });
}

/** @param {Output[]} outputs */
function outputsOf(outputs) {
  return outputs.length === 0 ? note("This version has no outputs.") : table(outputs, { Name: nameOf, Description: descriptionOf });
}
