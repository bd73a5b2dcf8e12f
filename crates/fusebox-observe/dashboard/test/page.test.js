import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { button, card, eventually, expectOrder, expectText, names, visit } from './support/browser.js';
import { launch, named, run, serve } from './support/fusebox.js';

/** The WCAG contrast of an element's text with the panel that it is on, and that panel's luminance. */
function contrast(element) {
  const luminance = (colour) => {
    const [red, green, blue] = colour.match(/\d+/g).map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const text = luminance(getComputedStyle(element).color);
  const panel = luminance(getComputedStyle(element.closest('.panel')).backgroundColor);
  return { panel, ratio: (Math.max(text, panel) + 0.05) / (Math.min(text, panel) + 0.05) };
}

describe('the page', { concurrency: 3 }, () => {
  test('search narrows every list', async (t) => {
    const fusebox = await run(t, { routes: ['inventory', 'payments', 'payroll'] });
    await visit(fusebox.url, async (page) => {
      await expectOrder(page, ['inventory', 'payments', 'payroll']);
      await page.keyboard.type('/PAY');
      await expectOrder(page, ['payments', 'payroll']);
      assert.deepEqual(await page.getByRole('region', { name: 'Routes' }).locator('h3').allTextContents(), ['payments', 'payroll']);
      await page.keyboard.type('x');
      await page.getByText('Nothing matches “PAYx”.').waitFor();
      await page.keyboard.press('Escape');
      await expectOrder(page, ['inventory', 'payments', 'payroll']);
    });
  });

  test('consumers, rate limiters, bulkheads and routes are shown', async (t) => {
    const notABroker = await serve(t, (request) => request.destroy());
    const source = { type: 'nats', url: notABroker.replace('http', 'nats'), stream: 'ORDERS', consumer: 'orders' };
    const fusebox = await run(t, {
      fusebox: { consumers: { orders: { source, deliverTo: notABroker, deadLetter: 'dead.orders' } } },
      modules: {
        ratelimiter: {
          instances: {
            search: { limitForPeriod: 7, limitRefreshPeriod: '1s' },
            sms: { limitForPeriod: 8, limitRefreshPeriod: '1s', shared: true },
          },
        },
        bulkhead: { instances: { reports: { maxConcurrentCalls: 9 } } },
      },
    });
    await fusebox.call('/inventory', 3);
    await visit(fusebox.url, async (page) => {
      const list = (name) => page.getByRole('region', { name });
      await expectText(list('Consumers'), /orders.*Held/s);
      await expectText(list('Rate limiters'), /search.*Taken per 1 s0 \/ limit 7/s);
      await expectText(list('Rate limiters'), /sms.*Shared: 8 per 1 s, with 8 in hand here/s);
      await expectText(list('Bulkheads'), /reports.*In flight0 \/ limit 9/s);
      await expectText(list('Routes'), /inventory.*Responses: 2xx3/s);
      assert.ok(await page.locator('#actions').isHidden());
    });
  });

  test('1,000 breakers keep the DOM and the charts small', async (t) => {
    const breakers = named(Array.from({ length: 999 }, (_, index) => `service-${index + 1}`));
    const fusebox = await run(t, { routes: ['zebra'], breakers });
    await fusebox.trip('zebra');
    await visit(fusebox.url, async (page) => {
      const expectChartsOnlyNear = async (near, far) => {
        await card(page, near).locator('canvas').waitFor();
        await card(page, far).locator('canvas').waitFor({ state: 'detached' });
        assert.ok((await page.locator('canvas').count()) <= 8);
        assert.ok((await page.locator('*').count()) < 2500);
      };
      await expectText(page.locator('#breakers .range'), /^1–25 of 1,000$/);
      await expectChartsOnlyNear('zebra', 'service-24');
      await card(page, 'service-24').scrollIntoViewIfNeeded();
      await expectChartsOnlyNear('service-24', 'zebra');

      await button(page.locator('#breakers'), 'Next').click();
      assert.equal((await names(page))[0], 'service-25');
      await page.getByRole('searchbox').fill('999');
      await expectOrder(page, ['service-999']);
    });
  });

  test('a phone does not scroll sideways', async (t) => {
    const long = 'VeryLongName'.repeat(10);
    const fusebox = await run(t, { routes: [long] });
    await fusebox.trip(long);
    const check = async (page) => {
      await page.locator('canvas').waitFor();
      await expectText(page.locator('.timeline'), /Closed → Open/);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
      await button(page, 'Close').tap();
      await expectText(page.locator('.breaker .badge'), /^Closed$/);
    };
    await visit(fusebox.url, check, { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true });
  });

  test('it follows the colour scheme, with good contrast in both', async (t) => {
    const fusebox = await run(t, { routes: ['a', 'b'] });
    await fusebox.trip('a');
    await visit(fusebox.url, async (page) => {
      for (const colorScheme of ['dark', 'light']) {
        await page.emulateMedia({ colorScheme });
        for (const selector of ['h3', '.age', '.outlook', '.badge[data-tone=good]', 'button']) {
          const { panel, ratio } = await page.locator(`.breaker ${selector}`).first().evaluate(contrast);
          assert.equal(panel < 0.1, colorScheme === 'dark');
          assert.ok(ratio >= 4.5, `${selector} has a contrast of ${ratio} when ${colorScheme}`);
        }
      }
    });
  });

  test("the demo's buttons break and heal its service", async (t) => {
    const { match } = await launch(t, ['demo'], /dashboard: (http:\S+)\s/);
    await visit(match[1], async (page) => {
      const bar = page.locator('#actions');
      await eventually(async () => assert.equal(await bar.getByRole('button').count(), 3));
      await bar.getByRole('button', { name: /break/i }).click();
      await expectText(bar.locator('.status-line'), /^Break.*done\.$/);
      await expectText(page.locator('.headline'), /1 breaker is open/);
      await bar.getByRole('button', { name: /heal/i }).click();
      await expectText(page.locator('.headline'), /No breaker is open/);
    });
  });
});
