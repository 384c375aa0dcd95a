// Reads the server's JSON.

/** The server's root as this browser reaches it, behind any proxy, with no password. */
export const root = new URL(".", location.origin + location.pathname);

/** The same for a client, which takes a mirror only over HTTPS. */
export const clientRoot = new URL(root.href.replace(/^http:/, "https:"));

/** The server answered, and not with what was asked for. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} [reason]
   */
  constructor(status, reason) {
    super(reason || `the server answered with status ${status}`);
    this.status = status;
  }
}

/**
 * @template T
 * @param {string} path Below api/v1/.
 * @param {Record<string, string> | string[][]} [query]
 * @param {number} [patience] In seconds.
 * @returns {Promise<T>}
 */
export async function read(path, query = {}, patience = 30) {
  const address = new URL(`api/v1/${path}`, root);
  address.search = new URLSearchParams(query).toString();
  const signal = AbortSignal.timeout(patience * 1000);
  try {
    const response = await fetch(address, { signal });
    if (response.ok) return await response.json();
    const refusal = await response.json().catch(() => ({}));
    throw new Refusal(response.status, refusal.errors?.join("; "));
  } catch (error) {
    if (signal.aborted) throw new Error(`the server gave no answer in ${patience} seconds`);
    throw error instanceof TypeError ? new Error("the server cannot be reached") : error;
  }
}

/**
 * Makes a path of names, which may come from a link that somebody else wrote.
 * @param {...string} names
 */
export const pathOf = (...names) => names.map(encodeURIComponent).join("/");
