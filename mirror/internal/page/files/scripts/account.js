// Says who the reader is to the server.
import { read, root } from "./api.js";
import { element, fill } from "./dom.js";

/**
 * @typedef {object} Caller
 * @property {string} [caller]
 * @property {string[]} [scopes]
 * @property {boolean} [login] Whether "tofu login" works with this server.
 * @property {string} [expires] Set for one who has signed in.
 */

/**
 * A failure here leaves the reader unnamed. The status says what is wrong with the server.
 * @type {Promise<Caller>}
 */
export const caller = read("caller").catch(() => ({}));

/** @param {Element} place */
export async function showAccount(place) {
  const { caller: name, scopes, expires } = await caller;
  const signOut = element("button", { type: "button" }, "Sign out");
  signOut.addEventListener("click", async () => {
    await fetch(new URL("oauth/logout", root), { method: "POST" });
    location.assign(root);
  });
  fill(place, name && element("span", { title: scopes?.length ? `Scopes: ${scopes.join(", ")}` : "No scopes" }, name.replace(/^login:/, "")), expires && signOut);
}
