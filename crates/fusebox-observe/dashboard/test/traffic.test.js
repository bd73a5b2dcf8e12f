import assert from 'node:assert/strict';
import { test } from 'node:test';
import { bucketOf } from '../src/latency.js';
import { SAMPLES, Traffic } from '../src/traffic.js';

function poll(traffic, seconds, successes, counts = [successes, 0]) {
  const totals = { successes, failures: 0, refusals: 0 };
  traffic.record({ now: seconds * 1000, breakers: [{ name: 'a', totals, latency: { counts } }] });
}

const successRates = (traffic) => traffic.rates('a')[0];

test('a restart, a lost connection and a clock set back leave gaps, not spikes', () => {
  const traffic = new Traffic();
  poll(traffic, 1, 1000);
  poll(traffic, 3, 1020);
  poll(traffic, 4, 5);
  poll(traffic, 5, 12);
  traffic.interrupt();
  poll(traffic, 9, 900);
  assert.deepEqual(successRates(traffic), [null, 10, null, 7, null]);
  poll(traffic, 2, 910);
  poll(traffic, 3, 913);
  assert.deepEqual(successRates(traffic), [null, 3]);
});

test('history is bounded, and forgets a breaker that is gone', () => {
  const traffic = new Traffic();
  for (let second = 0; second <= 500; second++) poll(traffic, second, (second * (second + 1)) / 2);
  assert.deepEqual(successRates(traffic), Array.from({ length: SAMPLES }, (_, index) => 501 - SAMPLES + index));
  traffic.record({ now: 501_000, breakers: [] });
  assert.ok(successRates(traffic).every((rate) => rate === null));
});

test('latency is of recent calls only', () => {
  const traffic = new Traffic();
  poll(traffic, 0, 5000, [0, 5000]);
  poll(traffic, 1, 5100, [98, 5002]);
  assert.deepEqual([0.5, 0.99].map((quantile) => bucketOf(traffic.latency('a'), quantile)), [0, 1]);
  for (let second = 2; second < 40; second++) poll(traffic, second, 5100, [98, 5002]);
  assert.equal(traffic.latency('a').calls, 0);
});
