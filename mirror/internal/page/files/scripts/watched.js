/**
 * A value that arrives from the server and changes, with those who show it.
 * @template T
 */
export class Watched {
  /** @type {T | undefined} */
  value;
  #changes = new EventTarget();

  /** @param {T} value */
  set(value) {
    this.value = value;
    this.#changes.dispatchEvent(new Event("change"));
  }

  /**
   * Calls show with the value, if there is one yet, and with each later one.
   * @param {(value: T) => void} show
   * @param {AbortSignal} [signal] Ends the watch.
   */
  watch(show, signal) {
    const call = () => this.value !== undefined && show(this.value);
    this.#changes.addEventListener("change", call, { signal });
    call();
  }

  /** @returns {Promise<T>} The value, as soon as there is one. */
  first() {
    const done = new AbortController();
    return new Promise((resolve) => this.watch(resolve, done.signal)).finally(() => done.abort());
  }
}
