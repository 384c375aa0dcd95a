// Shows above every view what the server is doing, and what is wrong with it.
import { Refusal, root } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { ago, count, size } from "./format.js";
import { addressOf, note, when } from "./widgets.js";

/** @import { Failure, Flight, Server } from "./server.js" */

/** @param {Server} server */
export function showActivity({ status, error }) {
  // What a server said before it fell silent is no longer known to hold.
  const current = error ? undefined : status;
  document.body.classList.toggle("stale", Boolean(error));
  fill(byId("problem"), error && silence(error), ...(current?.problems ?? []).map((text) => element("p", {}, text)));
  fill(byId("flights"), ...(current?.flights ?? []).map(flightRow));
  if (!status) return;
  showFailures(status.failures);
  fill(byId("about"), `Answers for ${status.hosts.join(", ")} · started ${ago(status.started)}${status.offline ? " · offline" : ""}`);
}

/** @param {Error} error */
function silence(error) {
  if (error instanceof Refusal && error.status === 401) {
    return element("p", {}, "The server no longer takes your token, so this page is out of date. ", element("a", { href: root.href + location.search }, "Sign in again"));
  }
  return element("p", {}, `This page is out of date: ${error.message}. It keeps trying.`);
}

/** @param {Flight} flight */
function flightRow({ provider, version, platform, done, total }) {
  return element("div", { className: "flight" },
    element("span", {}, "Downloading ", addressOf(provider), ` ${version} ${platform}`),
    note(size(done), total > 0 && ` of ${size(total)}`),
    element("progress", total > 0 ? { max: total, value: done } : {}));
}

/** @param {Failure[]} failures */
function showFailures(failures) {
  const place = byId("failures");
  const open = place.querySelector("details")?.open ?? failures.length <= 2;
  fill(place, failures.length > 0 && element("details", { className: "notice warn", open },
    element("summary", {}, `${count(failures.length, "download")} failed in the last hour`),
    ...failures.map((failure) => element("p", {},
      addressOf(failure.provider ?? failure.module ?? ""), ` ${failure.version} ${failure.platform ?? ""}`.trimEnd(), ", ", when(failure.at),
      element("span", { className: "cause" }, failure.error)))));
}
