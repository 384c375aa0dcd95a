// The view of one provider or module, at one version.
import { pathOf, read, root } from "./api.js";
import { moduleBlock, providerBlock } from "./blocks.js";
import { catalog, latestOf, publishedPath, versionsOf } from "./catalog.js";
import { element } from "./dom.js";
import { size } from "./format.js";
import { linkTo } from "./links.js";
import { moduleDocs } from "./moduledocs.js";
import { verdictOn } from "./rules.js";
import { usedBy } from "./uses.js";
import { versionList } from "./versions.js";
import { addressOf, awaiting, badge, card, code, note, notice, snippet, table, when } from "./widgets.js";

/** @import { Archive, Catalog, Entry, Kind, Version } from "./catalog.js" */
/** @import { Docs } from "./moduledocs.js" */

/**
 * All that is known of one version.
 * @typedef {Version & Docs & {publisher?: string, reason?: string, signer?: string, key?: string, protocols?: string[]}} Release
 */

/** @param {URLSearchParams} query */
export function detailView(query) {
  /** @type {Kind} */
  const kind = query.has("provider") ? "provider" : "module";
  const address = query.get(kind) ?? "";
  return awaiting(catalog.first(), (known) => {
    // A link may have been made under another of the server's host names.
    const ownAddress = [root.host, ...address.split("/").slice(1)].join("/");
    const named = (/** @type {string} */ wanted) => known.entries.find((entry) => entry.kind === kind && entry.address.toLowerCase() === wanted.toLowerCase());
    const entry = named(address);
    return entry ? awaiting(versionsOf(entry), (versions) => describe(entry, versions, query)) : absent(known, address, named(ownAddress));
  });
}

/**
 * @param {Catalog} known
 * @param {string} address
 * @param {Entry} [namesake] What is published here under the same name.
 */
function absent({ gaps }, address, namesake) {
  return card(address, ...gaps.map((gap) => notice("bad", gap)),
    gaps.length === 0 && note("This server has not cached or published it, or your token may not read it."),
    element("p", {}, namesake ? element("a", { href: linkTo({ [namesake.kind]: namesake.address }) }, `See ${namesake.address}`) : element("a", { href: "?" }, "Browse what it has")));
}

/**
 * @param {Entry} entry
 * @param {Version[]} versions
 * @param {URLSearchParams} query
 */
async function describe(entry, versions, query) {
  const asked = query.get("version")?.replace(/^v/, "");
  const latest = latestOf(versions);
  const chosen = versions.find(({ version }) => version === asked) ?? latest;
  if (!chosen) return note("It has no versions.");
  /** @type {Release} */
  const release = entry.published ? await read(`${publishedPath(entry)}/${pathOf(chosen.version)}`) : chosen;
  const { kind, address } = entry;
  const verdict = await verdictOn(kind, address, release);
  const block = kind === "provider" ? providerBlock(address, chosen.version) : moduleBlock(address, chosen.version, release.inputs ?? []);
  const use = card(`Use this ${kind}`, snippet(block, "block"), note("First time? ", element("a", { href: linkTo({ view: "setup" }) }, "Set up your client"), "."));

  return element("div", { className: "stack" },
    element("div", { className: "title" },
      element("h1", {}, addressOf(address)),
      element("p", { className: "kinds" }, element("span", { className: "version" }, chosen.version), chosen === latest && !release.withdrawn && badge(entry.published ? "latest" : "newest here", "good"),
        badge(kind), entry.published ? badge("published", "accent") : badge("cached"),
        entry.published && element("span", { className: "note" }, "Published ", when(release.published), release.publisher && ` by ${release.publisher}`))),
    Boolean(asked) && asked !== chosen.version && notice("warn", `This server does not have version ${asked}.`),
    verdict,
    release.withdrawn && notice("warn", `This version is withdrawn${release.reason ? `: ${release.reason}` : ""}. No range chooses it, but it installs where it is locked or pinned.`),
    element("div", { className: "columns" },
      element("div", { className: "use" }, use),
      element("div", { className: "stack body" }, kind === "module" && entry.published && moduleDocs(address, release, query.get("tab")), archivesOf(entry, release), usedBy(kind, address)),
      element("div", { className: "history" }, versionList(entry, versions, chosen))));
}

/** @param {Archive} archive */
const digestOf = ({ sha256 }) => element("code", { className: "digest", title: sha256 }, sha256);

/** @param {string | undefined} signer */
const signerOf = (signer) => (signer ? code(signer) : badge("unsigned", "warn"));

/**
 * @param {Entry} entry
 * @param {Release} release
 */
function archivesOf({ kind, address, published }, { version, archives = [], signer, key, protocols }) {
  /** @type {Record<string, (archive: Archive) => import("./dom.js").Child>} */
  const common = { "SHA-256": digestOf, Size: (archive) => size(archive.size), ...(published ? {} : { "Last use": (archive) => when(archive.last_use) }) };
  if (kind === "module") return card("Archive", table(archives, common));
  /** @param {Archive} archive */
  const platformOf = ({ platform, via }) => element("span", { className: "kinds" }, platform, via?.startsWith("import") && badge("imported"));
  if (published) {
    return card("Platforms", table(archives, { Platform: platformOf, ...common }),
      element("p", { id: "signer" }, "Signed with the key ", signerOf(signer), Boolean(protocols?.length) && `. Plugin protocol ${protocols?.join(", ")}`, "."),
      key && element("details", {}, element("summary", {}, "The public key"), snippet(key)));
  }
  /** @type {Promise<{signers: Record<string, string>}>} */
  const listed = read("signers", { provider: address, version });
  const signers = listed.then((answer) => answer.signers).catch(() => /** @type {Record<string, string>} */ ({}));
  return card("Cached platforms", awaiting(signers, (known) => (
    table(archives, { Platform: platformOf, Signer: ({ sha256 }) => (sha256 in known ? signerOf(known[sha256]) : "not known now"), ...common }))));
}
