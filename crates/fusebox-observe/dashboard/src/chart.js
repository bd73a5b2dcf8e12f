// The chart of a breaker's calls per second, with its open periods shaded.

import { short } from './format.js';
import { SERIES } from './traffic.js';

const DASHES = { successes: [], failures: [6, 3], refusals: [2, 3] };
const SHORTEST_SPAN_S = 30;

const theme = getComputedStyle(document.documentElement);
/** A colour that is read at each draw, so that it follows the colour scheme. @type {(name: string) => () => string} */
const colour = (name) => () => theme.getPropertyValue(`--${name}`);

export class Chart {
  #plot;
  #resizes;
  /** The open periods, in seconds from now, as the x axis is. @type {number[][]} */
  #openPeriods = [];

  /**
   * @param {HTMLElement} parent
   * @param {() => void} onCursor
   */
  constructor(parent, onCursor) {
    const size = () => ({ width: parent.clientWidth, height: parent.clientHeight });
    const axis = { stroke: colour('muted'), font: `11px ${theme.fontFamily}`, ticks: { show: false }, gap: 4 };
    /** @type {uPlot.Options} */
    const options = {
      ...size(),
      padding: [8, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
      scales: {
        x: { time: false, range: (plot) => [Math.min(plot.data[0][0] ?? 0, -SHORTEST_SPAN_S), 0] },
        y: { range: (_plot, _min, max) => [0, Math.max(max * 1.15, 2)] },
      },
      axes: [
        { ...axis, size: 20, space: 60, grid: { show: false }, values: (_, ticks) => ticks.map((s) => (s < 0 ? `−${-s} s` : 'now')) },
        { ...axis, size: 34, space: 22, grid: { stroke: colour('line'), width: 1 }, values: (_, ticks) => ticks.map(short) },
      ],
      series: [
        {},
        ...SERIES.map((name) => ({
          stroke: colour(name),
          width: 2,
          dash: DASHES[name].map((length) => length * devicePixelRatio),
          points: { show: false },
        })),
      ],
      hooks: { drawClear: [(plot) => this.#shade(plot)], setCursor: [onCursor] },
    };
    this.#plot = new uPlot(options, [[], ...SERIES.map(() => [])], parent);
    this.#resizes = new ResizeObserver(() => this.#plot.setSize(size()));
    this.#resizes.observe(parent);
  }

  /** The index of the sample under the pointer, if any. */
  get cursor() {
    return this.#plot.cursor.idx ?? undefined;
  }

  /**
   * @param {number[]} times
   * @param {(number | null)[][]} rates
   * @param {[number, number][]} openPeriods
   */
  draw(times, rates, openPeriods) {
    const now = times.at(-1) ?? 0;
    /** @type {(at: number) => number} */
    const fromNow = (at) => Math.min(0, (at - now) / 1000);
    this.#openPeriods = openPeriods.map((period) => period.map(fromNow));
    this.#plot.setData([times.map(fromNow), ...rates]);
  }

  dispose() {
    this.#resizes.disconnect();
    this.#plot.destroy();
  }

  /** @param {uPlot} plot */
  #shade(plot) {
    const { ctx, bbox } = plot;
    // uPlot assumes that the context keeps the styles that it last set.
    ctx.save();
    ctx.fillStyle = colour('shade')();
    for (const period of this.#openPeriods) {
      const [left, right] = period.map((seconds) => Math.max(bbox.left, plot.valToPos(seconds, 'x', true)));
      ctx.fillRect(left, bbox.top, right - left, bbox.height);
    }
    ctx.restore();
  }
}
