// Finds providers and modules by the words that people use for them.

/** @import { Entry, Version } from "./catalog.js" */

/**
 * Splits a search, which may be pasted from a command, a lock file or a log:
 * "null@3.2.4", "hashicorp/null v3.2.4", "terraform-provider-null" or "zh:…".
 * @param {string} text
 */
export function wordsOf(text) {
  return text.toLowerCase().split(/[\s@="',]+/).map((word) => word.replace(/^(v(?=\d)|zh:|sha256:|terraform-provider-)/, "")).filter(Boolean);
}

/**
 * Whether a word could be a version or a platform, which a published entry's summary does not show.
 * @param {string} word
 */
export const mayNameVersion = (word) => /^(\d|linux|darwin|windows|freebsd|amd64|arm)/.test(word);

/**
 * The words that an entry's address does not account for.
 * @param {Entry} entry
 * @param {string[]} words
 */
export function wordsLeft({ address }, words) {
  const [host, ...names] = address.toLowerCase().split("/");
  // A version must not be found in a host's number or port.
  return words.filter((word) => !(/^[\d.]+$/.test(word) ? names.join("/") : [host, ...names].join("/")).includes(word));
}

/**
 * @param {Version} version
 * @param {string[]} words
 */
export function hasWords({ version, platforms = [], archives = [] }, words) {
  return words.every((word) => (/^\d/.test(word) ? version.toLowerCase().startsWith(word) : version.toLowerCase().includes(word))
    || platforms.some((platform) => platform.includes(word) && !/^\d\d?$/.test(word))
    || (word.length >= 6 && archives.some(({ sha256 }) => sha256.startsWith(word))));
}

/**
 * @typedef {object} Match
 * @property {Entry} entry
 * @property {Version[]} [versions] Those that were asked for, if the words name any.
 */

/**
 * @param {Entry[]} entries
 * @param {string[]} words
 * @returns {Match[]}
 */
export function search(entries, words) {
  return entries.flatMap((entry) => {
    const left = wordsLeft(entry, words);
    if (left.length === 0) return [{ entry }];
    const versions = (entry.versions ?? [{ version: entry.latest ?? "" }]).filter((version) => hasWords(version, left));
    // The very version that was typed comes before those that only begin like it.
    versions.sort((a, b) => Number(left.includes(b.version)) - Number(left.includes(a.version)));
    return versions.length > 0 ? [{ entry, versions }] : [];
  });
}
