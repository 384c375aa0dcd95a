// Starts the page, and shows the view that its address names.
import { showAccount } from "./scripts/account.js";
import { showActivity } from "./scripts/activity.js";
import { browseView } from "./scripts/browse.js";
import { keepCatalogFresh } from "./scripts/catalog.js";
import { detailView } from "./scripts/detail.js";
import { byId } from "./scripts/dom.js";
import { onNavigation } from "./scripts/links.js";
import { rulesView } from "./scripts/rules.js";
import { server, watchServer } from "./scripts/server.js";
import { setupView } from "./scripts/setup.js";
import { usesView } from "./scripts/uses.js";

/**
 * A view builds its part of the page. The signal ends when the reader leaves it.
 * @typedef {(query: URLSearchParams, signal: AbortSignal) => Node} View
 */

/** @type {Map<string, View>} */
const views = new Map([["browse", browseView], ["setup", setupView], ["uses", usesView], ["rules", rulesView]]);
let shown = new AbortController();

/** @param {URLSearchParams} query */
function show(query) {
  shown.abort();
  shown = new AbortController();
  const asked = query.get("view") ?? "";
  const name = views.has(asked) ? asked : "browse";
  const address = query.get("provider") ?? query.get("module");
  const view = address ? detailView : (views.get(name) ?? browseView);

  let subject = address ?? "";
  for (const link of document.querySelectorAll("header nav a")) {
    const current = link.getAttribute("data-view") === name;
    link.setAttribute("aria-current", current ? "page" : "false");
    if (current && name !== "browse") subject = link.textContent ?? "";
  }
  document.title = subject ? `${subject} · tfcache` : "tfcache";
  document.querySelector("main")?.replaceChildren(view(query, shown.signal));
}

server.watch(showActivity);
keepCatalogFresh();
watchServer();
showAccount(byId("account"));
onNavigation(show);
