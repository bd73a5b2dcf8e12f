// Bars that show a value against its limit.

import { find, fromTemplate, setChildren, setText } from './dom.js';
import { capitalised, number } from './format.js';

const NEAR_LIMIT = 0.75;

/**
 * @param {HTMLElement} parent
 * @param {Gauge[]} gauges
 */
export function showGauges(parent, gauges) {
  setChildren(parent, gauges, () => fromTemplate('gauge'), (gauge, { label, value, limit, unit }) => {
    setText(find(gauge, '.label'), capitalised(label));
    setText(find(gauge, 'b'), value === null ? '–' : number(value) + unit);
    setText(find(gauge, '.limit'), `/ limit ${number(limit)}${unit}`);

    const level = value ?? 0;
    const scale = unit === '%' ? 100 : Math.max(limit, level, 1);
    find(gauge, '.fill').style.width = `${(100 * level) / scale}%`;
    find(gauge, '.mark').style.left = `${(100 * limit) / scale}%`;
    gauge.dataset.tone = level >= limit ? 'bad' : level >= limit * NEAR_LIMIT ? 'warn' : 'plain';
  });
}
