// Polls the status, one request at a time, and knows how old it is.

import { fetchStatus } from './api.js';

const PERIOD_MS = 1000;
const HIDDEN_PERIOD_MS = 5000;

export class Feed {
  /** The last good response. @type {Status | undefined} */
  status;
  /** Why the last poll failed, if it did. @type {string | undefined} */
  failure;
  #receivedAt = 0;
  #hurried = false;
  #wake = () => {};

  /** The age of `status`, by a clock that cannot be set. */
  get ageMs() {
    return performance.now() - this.#receivedAt;
  }

  /** Polls again as soon as it can. */
  hurry() {
    this.#hurried = true;
    this.#wake();
  }

  /** @param {() => void} onPoll */
  async run(onPoll) {
    document.addEventListener('visibilitychange', () => this.hurry());
    for (;;) {
      const started = performance.now();
      this.#hurried = false;
      await this.#poll();
      // Not called directly, so that a fault in drawing cannot end the polling.
      queueMicrotask(onPoll);
      if (!this.#hurried) await this.#rest(performance.now() - started);
    }
  }

  async #poll() {
    try {
      this.status = await fetchStatus();
      this.#receivedAt = performance.now();
      this.failure = undefined;
    } catch (error) {
      this.failure = /** @type {Error} */ (error).message;
    }
  }

  /** @param {number} spentMs */
  #rest(spentMs) {
    const period = document.hidden ? HIDDEN_PERIOD_MS : PERIOD_MS;
    return new Promise((resolve) => {
      this.#wake = () => resolve(undefined);
      setTimeout(this.#wake, Math.max(period - spentMs, period / 4));
    });
  }
}
