import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { button, card, eventually, expectOrder, expectText, names, visit } from './support/browser.js';
import { named, run } from './support/fusebox.js';

describe('breakers', { concurrency: 3 }, () => {
  test('an open breaker comes first, with its reason and a countdown', async (t) => {
    const states = { b: 'DISABLED', c: 'HALF_OPEN', d: 'FORCED_OPEN' };
    const breakers = Object.fromEntries(Object.entries(states).map(([name, initialState]) => [name, { initialState }]));
    const fusebox = await run(t, { routes: ['a', 'zebra'], breakers });
    await visit(fusebox.url, async (page) => {
      await expectOrder(page, ['d', 'c', 'b', 'a', 'zebra']);
      await fusebox.trip('zebra');
      await expectOrder(page, ['zebra', 'd', 'c', 'b', 'a']);

      const zebra = card(page, 'zebra');
      await expectText(zebra.locator('.badge'), /^Open$/);
      await expectText(zebra.locator('.why'), /Failure rate 100% against a limit of 50%/);
      await expectText(zebra.locator('.gauge').first(), /100% \/ limit 50%/);
      await expectText(zebra.locator('.timeline'), /Closed → Open.*Failure rate 100%/);
      await expectText(page.locator('.headline'), /2 breakers are open/);

      const seconds = async () => Number((await zebra.locator('.outlook').textContent()).match(/^Next probe in (\d+) s$/)[1]);
      const first = await eventually(seconds);
      assert.ok(first > 40 && first < 60, `${first} s`);
      await eventually(async () => assert.ok((await seconds()) < first));
    });
  });

  test('traffic shows as rates and latency, and its absence is said', async (t) => {
    const fusebox = await run(t);
    await visit(fusebox.url, async (page) => {
      await expectText(page.locator('.sample'), /^No calls in the last \d+ s$/);
      await fusebox.call('/inventory', 10);
      await expectText(page.locator('.successes b'), /^[1-9]/);
      await expectText(page.locator('.sample'), /^10 calls/);
      await expectText(page.locator('.latency'), /p50 ≤ [\d.]+ m?s · p99 ≤ [\d.]+ m?s/);
    });
  });

  test('the keyboard makes each override, and keeps its place as the card moves', async (t) => {
    const fusebox = await run(t, { routes: ['a', 'b'] });
    await visit(fusebox.url, async (page) => {
      await expectOrder(page, ['a', 'b']);
      const focus = card(page, 'b').locator(':focus');
      for (let presses = 0; presses < 10 && (await focus.count()) === 0; presses++) await page.keyboard.press('Tab');

      for (const [label, state, badge, order] of [
        ['Force open', 'FORCED_OPEN', /^Forced open$/, ['b', 'a']],
        ['Close', 'CLOSED', /^Closed$/, ['a', 'b']],
        ['Disable', 'DISABLED', /^Disabled$/, ['b', 'a']],
        ['Reset', 'CLOSED', /^Closed$/, ['a', 'b']],
      ]) {
        await page.keyboard.press('Enter');
        await expectText(card(page, 'b').locator('.badge'), badge);
        await expectOrder(page, order);
        await expectText(card(page, 'b').locator('.status-line'), /^(?!.*(sending|not confirmed)).+/);
        assert.equal(await focus.textContent(), label);
        assert.deepEqual([await fusebox.stateOf('a'), await fusebox.stateOf('b')], ['CLOSED', state]);
        await page.keyboard.press('Tab');
      }
    });
  });

  test('no card moves from under the pointer', async (t) => {
    const fusebox = await run(t, { routes: ['a', 'b'] });
    await visit(fusebox.url, async (page) => {
      await button(card(page, 'a'), 'Disable').hover();
      await fusebox.trip('b');
      await page.locator('#held').waitFor();
      await expectText(card(page, 'b').locator('.badge'), /^Open$/);
      assert.deepEqual(await names(page), ['a', 'b']);

      await page.mouse.down();
      await page.mouse.up();
      await eventually(async () => assert.equal(await fusebox.stateOf('a'), 'DISABLED'));
      await page.mouse.move(0, 0);
      await expectOrder(page, ['b', 'a']);
    });
  });

  test('a click that lands just as a card arrives is not sent', async (t) => {
    const fusebox = await run(t, { routes: ['a', 'b'] });
    await visit(fusebox.url, async (page) => {
      await expectOrder(page, ['a', 'b']);
      await page.locator('#breakers .items').evaluate((list) => {
        const click = () => list.querySelector('button').dispatchEvent(new MouseEvent('click', { detail: 1 }));
        new MutationObserver(click).observe(list, { childList: true });
      });
      await fusebox.trip('b');
      await expectText(card(page, 'b').locator('.status-line'), /nothing was sent/);
      assert.equal(await fusebox.stateOf('b'), 'OPEN');
    });
  });

  test('awkward names stay text, and can be steered', async (t) => {
    const awkward = ['<img src=x onerror=alert(1)>', `a/b?c#d%2F&e="f",'g'`, 'two\nlines +é'];
    const fusebox = await run(t, { breakers: named(awkward) });
    await visit(fusebox.url, async (page) => {
      await eventually(async () => assert.deepEqual((await names(page)).sort(), [...awkward, 'inventory'].sort()));
      for (const name of awkward) {
        await button(card(page, name), 'Force open').press('Enter');
        await expectText(card(page, name).locator('.timeline'), /Closed → Forced open/);
        assert.equal(await fusebox.stateOf(name), 'FORCED_OPEN');
      }
      assert.equal(await page.locator('img').count(), 0);
    });
  });
});
