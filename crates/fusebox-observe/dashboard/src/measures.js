// What a breaker judges by, and how long its recent calls took.

import { find, setText } from './dom.js';
import { counted, duration, milliseconds, number } from './format.js';
import { showGauges } from './gauges.js';
import { bucketOf } from './latency.js';

/**
 * @param {HTMLElement} card
 * @param {Breaker} breaker
 */
export function showWindow(card, { state, gauges, window: { calls, failed, slow, minimum } }) {
  showGauges(find(card, '.gauges'), gauges);
  let text = calls > 0 ? `${number(failed)} of ${counted(calls, 'call')} failed` : '';
  if (slow > 0) text += `, ${number(slow)} slow`;
  if (gauges.some(({ value }) => value === null)) text = `Too few calls to judge: ${number(calls)} of ${number(minimum)}`;
  if (state === 'DISABLED' || state === 'FORCED_OPEN') text = 'No calls are judged in this state';
  setText(find(card, '.window'), text);
}

/**
 * @param {HTMLElement} card
 * @param {Breaker} breaker
 * @param {ReturnType<import('./traffic.js').Traffic['latency']>} recent
 * @param {number[]} bounds
 */
export function showLatency(card, breaker, recent, bounds) {
  let quantiles = '–';
  let sample = breaker.latency ? 'Measuring…' : 'Not measured';
  if (recent) sample = `${recent.calls > 0 ? counted(recent.calls, 'call') : 'No calls'} in the last ${duration(recent.spanMs)}`;
  if (recent && recent.calls > 0) {
    quantiles = `p50 ${bound(bucketOf(recent, 0.5), bounds)} · p99 ${bound(bucketOf(recent, 0.99), bounds)}`;
  }
  setText(find(card, '.latency b'), quantiles);
  setText(find(card, '.sample'), sample);
}

/**
 * @param {number} bucket
 * @param {number[]} bounds
 */
function bound(bucket, bounds) {
  return bucket < bounds.length ? `≤ ${milliseconds(bounds[bucket])}` : `> ${milliseconds(bounds[bucket - 1])}`;
}
