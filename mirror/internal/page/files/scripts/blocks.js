// Writes the block of configuration that uses a provider or a module.

/** @import { Input } from "./moduledocs.js" */

/** An address with no host means the client's own registry, and so suits both clients. */
export const publicHosts = ["registry.opentofu.org", "registry.terraform.io"];

/** @param {string} address */
function sourceOf(address) {
  const [host, ...names] = address.split("/");
  return publicHosts.includes(host) ? names.join("/") : address;
}

/**
 * Keeps a publisher's text from being read as code when the block is pasted.
 * @param {string} text
 */
const quote = (text) => JSON.stringify(text).replace(/([$%])\{/g, "$1$1{");

/** @param {string} name */
const identifier = (name) => name.replace(/[^\p{L}\p{N}_-]/gu, "_").replace(/^(?=[\p{N}-])/u, "_");

/**
 * @param {string} address
 * @param {string} version
 */
export function providerBlock(address, version) {
  const name = (address.split("/").at(-1) ?? "").replace(/^(?=\d)/, "p"); // a provider's local name cannot have "_"
  return `terraform {
  required_providers {
    ${name} = {
      source  = ${quote(sourceOf(address))}
      version = ${quote(version)}
    }
  }
}
`;
}

/**
 * The required inputs are there as comments, so that the block passes init as it is.
 * @param {string} address
 * @param {string} version
 * @param {Input[]} inputs
 */
export function moduleBlock(address, version, inputs) {
  const required = inputs.filter((input) => input.required).map(({ name }) => `  # ${identifier(name)} =\n`).join("");
  return `module ${quote(identifier(address.split("/").at(-2) ?? ""))} {
  source  = ${quote(sourceOf(address))}
  version = ${quote(version)}
${required && `\n  # Required:\n${required}`}}
`;
}
