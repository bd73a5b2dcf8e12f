// A breaker's card. It has a chart, and keeps up with each poll, only while it is near the screen.

import { Chart } from './chart.js';
import { find, fromTemplate, setText } from './dom.js';
import { capitalised, duration, rate } from './format.js';
import { showLatency, showWindow } from './measures.js';
import { Overrides } from './overrides.js';
import { STATES, setLook } from './states.js';
import { Timeline } from './timeline.js';
import { SERIES } from './traffic.js';

const TICK_MS = 250;

/** @type {Record<State, string>} */
const OUTLOOKS = {
  OPEN: 'The next call is a probe',
  FORCED_OPEN: 'No probes until it is closed',
  HALF_OPEN: 'Probing now',
  DISABLED: 'Every call passes, uncounted',
  METRICS_ONLY: 'Every call passes',
  CLOSED: '',
};

export class Card {
  root = fromTemplate('breaker');
  #timeline = new Timeline(find(this.root, '.timeline'));
  #nearness = new IntersectionObserver((entries) => this.#setNear(entries[entries.length - 1].isIntersecting), { rootMargin: '300px' });
  /** @type {Chart | undefined} */
  #chart;
  #ticker = 0;
  #overrides;
  #breaker;
  #feed;
  #traffic;

  /**
   * @param {Breaker} breaker
   * @param {import('./feed.js').Feed} feed
   * @param {import('./traffic.js').Traffic} traffic
   */
  constructor(breaker, feed, traffic) {
    this.#breaker = breaker;
    this.#feed = feed;
    this.#traffic = traffic;
    this.#overrides = new Overrides(this.root, breaker.name, () => feed.hurry());
    setText(find(this.root, 'h3'), breaker.name);
    this.root.setAttribute('aria-label', breaker.name);
    this.#nearness.observe(this.root);
    this.#show();
  }

  /** @param {Breaker} breaker */
  update(breaker) {
    // A screen reader may be anywhere, so a change of state is shown even off the screen.
    const changed = breaker.state !== this.#breaker.state;
    this.#breaker = breaker;
    if (this.#chart || changed) this.#show();
  }

  moved() {
    this.#overrides.moved();
  }

  dispose() {
    this.#nearness.disconnect();
    this.#setNear(false);
  }

  /** @param {boolean} near */
  #setNear(near) {
    clearInterval(this.#ticker);
    this.#chart?.dispose();
    this.#chart = undefined;
    if (!near) return;
    this.#chart = new Chart(find(this.root, '.chart'), () => this.#showLegend());
    this.#ticker = setInterval(() => this.#showClocks(), TICK_MS);
    this.#show();
  }

  #show() {
    const { status, failure } = this.#feed;
    if (!status) return;
    const breaker = this.#breaker;
    this.root.dataset.tone = STATES[breaker.state].tone;
    setLook(find(this.root, '.badge'), STATES[breaker.state]);
    setText(find(this.root, '.why'), why(breaker));
    showWindow(this.root, breaker);
    showLatency(this.root, breaker, this.#traffic.latency(breaker.name), status.latencyBoundsMs);
    this.#showClocks();

    if (!this.#chart) return;
    this.#draw();
    if (!failure) this.#timeline.refresh(breaker, status.now).then((changed) => changed && this.#draw());
  }

  #showClocks() {
    const { status, failure, ageMs } = this.#feed;
    if (!status) return;
    const { state, since, probeInMs } = this.#breaker;
    const waitMs = (probeInMs ?? 0) - ageMs;
    const outlook = waitMs > 0 ? `Next probe in ${duration(Math.ceil(waitMs / 1000) * 1000)}` : OUTLOOKS[state];
    setText(find(this.root, '.age'), failure ? 'when last heard' : `for ${duration(status.now + ageMs - since)}`);
    setText(find(this.root, '.outlook'), failure ? `Stale for ${duration(ageMs)}` : outlook);
  }

  #draw() {
    const breaker = this.#breaker;
    this.#chart?.draw(this.#traffic.times, this.#traffic.rates(breaker.name), this.#timeline.openPeriods(breaker));
    this.#showLegend();
  }

  #showLegend() {
    const sample = this.#chart?.cursor ?? -1;
    this.#traffic.rates(this.#breaker.name).forEach((rates, series) => {
      setText(find(this.root, `.${SERIES[series]} b`), rate(rates.at(sample)));
    });
  }
}

/** @param {Breaker} breaker */
function why({ reason, openedBecause, adopted }) {
  const cause = openedBecause ?? reason;
  const sentence = cause === reason ? capitalised(reason) : `${capitalised(reason)}. It opened because: ${cause}`;
  return adopted ? `${sentence} (on the word of other replicas)` : sentence;
}
