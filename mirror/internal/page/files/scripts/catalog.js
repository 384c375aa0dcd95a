// Keeps the list of all providers and modules that the reader may see, cached and published.
import { pathOf, read, root } from "./api.js";
import { server } from "./server.js";
import { Watched } from "./watched.js";

/**
 * @typedef {"provider" | "module"} Kind
 * @typedef {{platform?: string, sha256: string, size: number, via?: string, last_use?: string}} Archive
 * @typedef {Archive & {provider?: string, module?: string, version: string}} CachedArchive
 * @typedef {{packages: CachedArchive[], modules: CachedArchive[], warning?: string}} CachedList
 * @typedef {{address: string, latest?: string, versions: number, published: string}} PublishedSummary
 * @typedef {{providers: PublishedSummary[], modules: PublishedSummary[]}} PublishedList
 *
 * @typedef {object} Version
 * @property {string} version
 * @property {string[]} [platforms]
 * @property {Archive[]} [archives]
 * @property {string} [published]
 * @property {boolean} [withdrawn]
 *
 * @typedef {object} Entry One provider or module.
 * @property {Kind} kind
 * @property {string} address With its host.
 * @property {boolean} published Whether it was published here. If not, it is cached.
 * @property {string} [latest]
 * @property {number} count Of versions.
 * @property {string} [time] When it was last published or used.
 * @property {Version[]} [versions] Newest first. See {@link versionsOf}.
 *
 * @typedef {object} Catalog
 * @property {Entry[]} entries
 * @property {{archives: number, bytes: number}} [cached] Absent if that is not known.
 * @property {string[]} gaps Why the entries may not be all that there are.
 */

// The lists may cost a walk of the bucket: they are read after downloads, and else seldom.
const soonestMs = 2000;
const latestMs = 20000;

/** @type {Watched<Catalog>} */
export const catalog = new Watched();

export function keepCatalogFresh() {
  /** @type {Map<string, string>} What each replica last said, by its start. A restart makes a new one. */
  const seen = new Map();
  let readAt = -Infinity;
  let [reading, outdated] = [false, false];
  server.watch(async ({ status, error }) => {
    if (error || !status) {
      outdated = true;
      if (!catalog.value) catalog.set({ entries: [], gaps: [`The lists could not be read: ${error?.message}.`] });
      return;
    }
    const state = `${status.downloads} ${status.flights.length} ${status.problems.length}`;
    outdated ||= seen.get(status.started) !== state;
    seen.set(status.started, state);
    if (reading || performance.now() - readAt < (outdated ? soonestMs : latestMs)) return;
    [reading, outdated, readAt] = [true, false, performance.now()];
    catalog.set(await readCatalog());
    reading = false;
  });
}

/** @returns {Promise<Catalog>} */
async function readCatalog() {
  /** @type {[PromiseSettledResult<PublishedList>, PromiseSettledResult<CachedList>]} */
  const [published, cached] = await Promise.allSettled([read("published"), read("packages", { recent: "true" })]);
  /** @type {Catalog} */
  const found = { entries: [], gaps: [] };
  if (published.status === "fulfilled") {
    found.entries = [...publishedEntries("provider", published.value.providers), ...publishedEntries("module", published.value.modules)];
  } else {
    found.gaps.push(`What is published here could not be listed: ${published.reason.message}.`);
  }
  if (cached.status === "rejected") {
    found.gaps.push(`What is cached could not be listed: ${cached.reason.message}.`);
    return found;
  }
  const { packages, modules, warning } = cached.value;
  found.entries = [...found.entries, ...cachedEntries("provider", packages), ...cachedEntries("module", modules)];
  if (warning) {
    found.gaps.push(`More may be cached, since ${warning}.`);
  } else {
    found.cached = { archives: packages.length + modules.length, bytes: [...packages, ...modules].reduce((sum, { size }) => sum + size, 0) };
  }
  return found;
}

/**
 * @param {Kind} kind
 * @param {PublishedSummary[]} summaries
 * @returns {Entry[]}
 */
function publishedEntries(kind, summaries) {
  return summaries.map(({ address, latest, versions, published }) => ({ kind, address: `${root.host}/${address}`, published: true, latest, count: versions, time: published }));
}

/**
 * @param {Kind} kind
 * @param {CachedArchive[]} archives In the server's order: by address, and oldest version first.
 * @returns {Entry[]}
 */
function cachedEntries(kind, archives) {
  return [...Map.groupBy(archives, (archive) => archive[kind] ?? "")].map(([address, own]) => {
    const versions = [...Map.groupBy(own, (archive) => archive.version)].reverse().map(([version, archives]) => (
      { version, archives, platforms: [...new Set(archives.flatMap((archive) => archive.platform ?? []))] }));
    const time = own.reduce((last, { last_use = "" }) => (last_use > last ? last_use : last), "");
    return { kind, address, published: false, latest: latestOf(versions)?.version, count: versions.length, time, versions };
  });
}

/**
 * The newest version that a range would take, or else the newest.
 * @param {Version[]} versions
 * @returns {Version | undefined}
 */
export function latestOf(versions) {
  const listed = versions.filter(({ withdrawn }) => !withdrawn);
  return listed.find(({ version }) => !/^[^+]*-/.test(version)) ?? listed[0] ?? versions[0];
}

/**
 * The path in the API of something that is published here.
 * @param {Pick<Entry, "kind" | "address">} entry
 */
export const publishedPath = ({ kind, address }) => pathOf("published", `${kind}s`, ...address.split("/").slice(1));

/**
 * A published entry's versions are read when they are first needed.
 * @param {Entry} entry
 * @returns {Promise<Version[]>}
 */
export async function versionsOf(entry) {
  if (!entry.versions) {
    /** @type {{versions: Version[]}} */
    const listed = await read(publishedPath(entry));
    entry.versions = listed.versions;
  }
  return entry.versions;
}
