// Polls the server's status.
import { clientRoot, read } from "./api.js";
import { Watched } from "./watched.js";

/**
 * @typedef {{provider: string, version: string, platform: string, done: number, total: number}} Flight
 * @typedef {{provider?: string, module?: string, version: string, platform?: string, at: string, error: string}} Failure
 * @typedef {{issuer: string, fingerprint: string, pem?: string, trust_commands?: Record<string, string>}} Certificate
 *
 * @typedef {object} Status
 * @property {string} started
 * @property {string[]} hosts
 * @property {boolean} offline
 * @property {number} hits
 * @property {number} misses
 * @property {number} downloads
 * @property {number} bytes_in
 * @property {number} bytes_saved
 * @property {number} origin_errors
 * @property {Flight[]} flights
 * @property {Failure[]} failures
 * @property {string[]} problems
 * @property {string} client_config
 * @property {boolean} [needs_token]
 * @property {string} [token_variable]
 * @property {Certificate} [certificate]
 *
 * @typedef {object} Server
 * @property {Status} [status] The last one that was read.
 * @property {Error} [error] Why the latest could not be.
 */

const pollMs = 2000;
const patienceSeconds = 5;

/** @type {Watched<Server>} */
export const server = new Watched();

/** @type {Watched<Status>} */
export const status = new Watched();

export async function watchServer() {
  if (!document.hidden || !status.value) {
    try {
      status.set(await read("status", { server: clientRoot.href }, patienceSeconds));
      server.set({ status: status.value });
    } catch (error) {
      server.set({ status: status.value, error: /** @type {Error} */ (error) });
    }
  }
  setTimeout(watchServer, pollMs);
}
