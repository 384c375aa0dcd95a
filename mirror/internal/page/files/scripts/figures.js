// The server's counts since its start.
import { catalog } from "./catalog.js";
import { element, fill } from "./dom.js";
import { count, size } from "./format.js";
import { status } from "./server.js";

/**
 * @param {string} id
 * @param {string} name
 */
function figure(id, name) {
  const [value, detail] = [element("dd", { id }, "–"), element("dd", { id: `${id}-note`, className: "note" })];
  /** @type {(valueText: string, detailText: string) => void} */
  const show = (valueText, detailText) => {
    fill(value, valueText);
    fill(detail, detailText);
  };
  return { node: element("div", {}, element("dt", {}, name), value, detail), show };
}

/** @param {AbortSignal} signal */
export function figures(signal) {
  const all = [figure("hit-rate", "Hit rate"), figure("saved", "Bytes saved"), figure("downloaded", "Downloaded"), figure("stored", "Cached")];
  const [hitRate, saved, downloaded, stored] = all;
  status.watch(({ hits, misses, bytes_saved, bytes_in, downloads, origin_errors }) => {
    hitRate.show(hits + misses > 0 ? `${Math.floor((100 * hits) / (hits + misses))}%` : "–", `${count(hits, "hit")}, ${count(misses, "miss", "misses")}`);
    saved.show(size(bytes_saved), "not fetched again");
    downloaded.show(size(bytes_in), count(downloads, "package") + (origin_errors > 0 ? `, ${count(origin_errors, "origin error")}` : ""));
  }, signal);
  catalog.watch(({ cached }) => stored.show(cached ? size(cached.bytes) : "–", cached ? count(cached.archives, "package") : "not known now"), signal);
  return element("dl", { className: "figures" }, ...all.map(({ node }) => node));
}
