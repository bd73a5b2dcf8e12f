// Turns each breaker's totals into a bounded history of rates.

import { RecentLatency } from './latency.js';

export const SERIES = /** @type {const} */ (['successes', 'failures', 'refusals']);
export const SAMPLES = 120;
/** A poll that follows an override comes too soon to give a steady rate. */
const SHORTEST_SAMPLE_MS = 500;

/** One breaker's history. NaN stands for a rate that is not known. */
class Track {
  rates = new Float32Array(SAMPLES * SERIES.length).fill(NaN);
  latency = new RecentLatency();
  /** @type {Breaker['totals'] | undefined} */
  #totals;

  /**
   * @param {Breaker} breaker
   * @param {number} slot
   * @param {number} now
   * @param {number} seconds Since the last sample; NaN after a gap.
   */
  record({ totals, latency }, slot, now, seconds) {
    const before = this.#totals;
    // Totals go down only when the server, or the breaker, has started over.
    const continues = before && seconds > 0 && SERIES.every((name) => totals[name] >= before[name]);
    SERIES.forEach((name, series) => {
      this.rates[slot * SERIES.length + series] = continues ? (totals[name] - before[name]) / seconds : NaN;
    });
    if (!continues) this.latency = new RecentLatency();
    if (latency) this.latency.record(now, latency.counts);
    this.#totals = totals;
  }
}

export class Traffic {
  /** When each sample was taken, oldest first. @type {number[]} */
  times = [];
  /** @type {Map<string, Track>} */
  #tracks = new Map();
  #newestSlot = 0;
  #interrupted = false;

  /** Leaves a gap before the next sample. */
  interrupt() {
    this.#interrupted = true;
  }

  /** @param {Pick<Status, 'now' | 'breakers'>} status */
  record({ now, breakers }) {
    const elapsed = now - (this.times.at(-1) ?? NaN);
    if (elapsed < 0) this.times = [];
    else if (elapsed < SHORTEST_SAMPLE_MS) return;

    if (this.times.push(now) > SAMPLES) this.times.shift();
    this.#newestSlot = (this.#newestSlot + 1) % SAMPLES;
    const seconds = this.#interrupted ? NaN : elapsed / 1000;
    this.#interrupted = false;

    const known = this.#tracks;
    this.#tracks = new Map();
    for (const breaker of breakers) {
      const track = known.get(breaker.name) ?? new Track();
      track.record(breaker, this.#newestSlot, now, seconds);
      this.#tracks.set(breaker.name, track);
    }
  }

  /**
   * For each series, its rate at each of `times`.
   * @param {string} name
   */
  rates(name) {
    const track = this.#tracks.get(name);
    const oldestSlot = this.#newestSlot + SAMPLES + 1 - this.times.length;
    return SERIES.map((_, series) =>
      this.times.map((_, index) => {
        const rate = track?.rates[((oldestSlot + index) % SAMPLES) * SERIES.length + series] ?? NaN;
        return Number.isNaN(rate) ? null : rate;
      }),
    );
  }

  /** For each series, its latest rate over all breakers. */
  overall() {
    return SERIES.map((_, series) => {
      let sum = null;
      for (const { rates } of this.#tracks.values()) {
        const rate = rates[this.#newestSlot * SERIES.length + series];
        if (!Number.isNaN(rate)) sum = (sum ?? 0) + rate;
      }
      return sum;
    });
  }

  /** @param {string} name */
  latency(name) {
    return this.#tracks.get(name)?.latency.recent();
  }
}
