// The status page. Whatever comes from the server enters the page as text, never as HTML.
"use strict";

const pollMs = 2000;
// The list may cost a walk of the bucket: it is read after downloads, and else seldom.
const listSoonestMs = 5000;
const listLatestMs = 60000;
const maxRows = 200;
const defaultHosts = "registry.opentofu.org,registry.terraform.io";

// The server's root as this browser reaches it, behind any proxy, with no password.
const root = new URL(".", location.origin + location.pathname);
const clientRoot = new URL(root.href.replace(/^http:/, "https:"));
const byId = (id) => document.getElementById(id);

let packages = null;
let warning = "";
let listed = { at: 0, downloads: -1 };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Rewriting the same text would drop the reader's selection.
function show(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function size(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let unit = 0;
  for (; bytes >= 999.5 && unit < units.length - 1; unit++) bytes /= 1000;
  return `${bytes.toFixed(unit > 0 && bytes < 9.95 ? 1 : 0)} ${units[unit]}`;
}

function count(n, one, many = one + "s") {
  return `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
}

function ago(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  for (const [name, length] of [["day", 86400], ["hour", 3600], ["minute", 60]]) {
    if (seconds >= length) return `${count(Math.floor(seconds / length), name)} ago`;
  }
  return "just now";
}

function address(provider) {
  const cut = provider.indexOf("/") + 1;
  return [element("span", { className: "host" }, provider.slice(0, cut)), provider.slice(cut)];
}

function showStatus(status) {
  const requests = status.hits + status.misses;
  show("about", `${status.hosts.join(", ")} · started ${ago(status.started)}${status.offline ? " · offline" : ""}`);
  show("hit-rate", requests ? `${Math.floor((100 * status.hits) / requests)}%` : "–");
  show("hit-counts", `${count(status.hits, "hit")}, ${count(status.misses, "miss", "misses")}`);
  show("saved", size(status.bytes_saved));
  show("downloaded", size(status.bytes_in));
  show("download-counts", `${count(status.downloads, "package")}, ${count(status.origin_errors, "origin error")}`);
  show("config", status.client_config);
  const hosts = status.hosts.filter((host) => !host.includes(":")).join(",");
  show("command", `tfcache config --write --server ${clientRoot.href.replace(/\/$/, "")}${hosts === defaultHosts ? "" : ` --allow-host ${hosts}`}`);

  byId("no-flights").hidden = status.flights.length > 0;
  byId("flights").replaceChildren(...status.flights.map((flight) => element("li", {},
    element("span", {}, ...address(flight.provider), ` ${flight.version} ${flight.platform}`),
    element("span", { className: "note" }, size(flight.done) + (flight.total > 0 ? ` of ${size(flight.total)}` : "")),
    element("progress", flight.total > 0 ? { max: flight.total, value: flight.done } : {}))));
}

function showPackages() {
  if (packages === null) return;
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = packages.filter((p) => {
    const text = `${p.provider} ${p.version} ${p.platform}`.toLowerCase();
    return words.every((word) => text.includes(word) || (word.length >= 6 && p.sha256.startsWith(word)));
  });
  byId("packages").replaceChildren(...found.slice(0, maxRows).map((p) => element("tr", {},
    element("td", {}, ...address(p.provider)),
    element("td", {}, p.version),
    element("td", {}, p.platform),
    element("td", { className: "digest", title: p.sha256 }, p.sha256.slice(0, 12)),
    element("td", { className: "number" }, size(p.size)),
    element("td", { className: "number", title: p.last_use ?? "" }, p.last_use ? ago(p.last_use) : "–"))));

  let note = "";
  if (packages.length === 0) note = "Nothing is cached yet.";
  else if (found.length > maxRows) note = `The first ${maxRows} of ${count(found.length, "package")}; search to narrow them.`;
  else if (words.length > 0) note = `${found.length} of ${count(packages.length, "package")}.`;
  show("shown", `${note} ${warning}`.trim());
  show("stored", size(packages.reduce((sum, p) => sum + p.size, 0)));
  show("stored-count", count(packages.length, "package"));
}

async function read(path) {
  const response = await fetch(new URL(path, root));
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.errors?.join("; ") ?? `status ${response.status}`);
}

async function refresh() {
  const status = await read(`api/v1/status?server=${encodeURIComponent(clientRoot)}`);
  showStatus(status);
  // Behind a load balancer each replica has its own count, which only the highest settles.
  if (Date.now() - listed.at > (status.downloads > listed.downloads ? listSoonestMs : listLatestMs)) {
    const list = await read("api/v1/packages");
    packages = [...list.packages, ...list.modules.map((m) => ({ ...m, provider: m.module, platform: "module" }))];
    warning = list.warning ?? "";
    listed = { at: Date.now(), downloads: status.flights.length > 0 ? listed.downloads : Math.max(status.downloads, listed.downloads) };
    showPackages();
  }
}

async function poll() {
  try {
    if (!document.hidden || packages === null) await refresh();
    byId("problem").hidden = true;
  } catch (error) {
    show("problem", `These figures may be out of date: ${error.message}`);
    byId("problem").hidden = false;
  }
  setTimeout(poll, pollMs);
}

byId("search").value = new URLSearchParams(location.search).get("q") ?? "";
byId("search").addEventListener("input", () => {
  const query = byId("search").value;
  history.replaceState(null, "", query ? `?q=${encodeURIComponent(query)}` : ".");
  showPackages();
});
byId("copy").addEventListener("click", async () => {
  getSelection().selectAllChildren(byId("config"));
  try {
    await navigator.clipboard.writeText(byId("config").textContent);
    show("copy", "Copied");
  } catch {
    show("copy", "Selected"); // the browser gives no clipboard to this page
  }
  setTimeout(() => show("copy", "Copy"), 2000);
});
byId("needs-https").hidden = root.protocol === "https:";
poll();
