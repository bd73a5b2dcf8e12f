// Recent latency, as the difference between two readings of a histogram that only grows.

const WINDOW_MS = 30_000;
const CHECKPOINT_MS = 5000;

/** @typedef {{at: number, counts: number[]}} Reading */

export class RecentLatency {
  /** @type {Reading[]} */
  #checkpoints = [];
  /** @type {Reading | undefined} */
  #latest;

  /**
   * @param {number} at
   * @param {number[]} counts
   */
  record(at, counts) {
    const checkpoints = this.#checkpoints;
    this.#latest = { at, counts };
    if (at - (checkpoints.at(-1)?.at ?? -Infinity) >= CHECKPOINT_MS) checkpoints.push(this.#latest);
    while (at - checkpoints[0].at > WINDOW_MS) checkpoints.shift();
  }

  /** Returns nothing until there are two readings. */
  recent() {
    const [oldest] = this.#checkpoints;
    if (!this.#latest || this.#latest === oldest) return undefined;
    const counts = this.#latest.counts.map((count, bucket) => Math.max(0, count - oldest.counts[bucket]));
    return { counts, calls: counts.reduce((sum, count) => sum + count, 0), spanMs: this.#latest.at - oldest.at };
  }
}

/**
 * The bucket that holds a quantile. A histogram can say no more than that.
 * @param {{counts: number[], calls: number}} histogram
 * @param {number} quantile
 */
export function bucketOf({ counts, calls }, quantile) {
  let seen = 0;
  return counts.findIndex((count) => (seen += count) >= calls * quantile);
}
