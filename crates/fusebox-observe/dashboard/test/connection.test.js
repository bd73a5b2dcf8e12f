import assert from 'node:assert/strict';
import { request as forward } from 'node:http';
import { describe, test } from 'node:test';
import { button, expectOrder, expectText, visit } from './support/browser.js';
import { run, serve } from './support/fusebox.js';

describe('the connection', { concurrency: 3 }, () => {
  test('a server that stops is reported, and so is its return', async (t) => {
    const fusebox = await run(t);
    await fusebox.trip('inventory');
    const check = async (page) => {
      await expectText(page.locator('.outlook'), /Next probe/);
      await fusebox.stop();
      await expectText(page.getByRole('alert'), /Connection lost.*cannot be reached.*stale/);
      await expectText(page.locator('.outlook'), /^Stale/);
      await button(page, 'Close').click();
      await expectText(page.locator('.breaker .status-line'), /^Close was not confirmed/);

      await run(t, { admin: new URL(fusebox.url).host });
      await expectText(page.locator('#connection'), /^Live$/);
      await expectText(page.locator('.breaker .badge'), /^Closed$/);
      await expectText(page.locator('.timeline'), /^No transitions yet$/);
      assert.ok(await page.locator('#lost').isHidden());
    };
    await visit(fusebox.url, check, { tolerated: /net::ERR_/ });
  });

  test('a server that hangs is reported, and so is its return', async (t) => {
    const fusebox = await run(t);
    await visit(fusebox.url, async (page) => {
      await expectText(page.locator('#connection'), /^Live$/);
      fusebox.signal('SIGSTOP');
      await expectText(page.getByRole('alert'), /did not respond within/);
      fusebox.signal('SIGCONT');
      await expectText(page.locator('#connection'), /^Live$/);
    });
  });

  test('a token is needed, and works from the URL', async (t) => {
    const token = 'a-token-for-this-test';
    const fusebox = await run(t, { env: { FUSEBOX_ADMIN_TOKEN: token } });
    assert.equal((await fetch(`${fusebox.url}/fusebox/status`)).status, 401);
    await visit(fusebox.url.replace('//', `//admin:${token}@`), async (page) => {
      await button(page, 'Force open').click();
      await expectText(page.locator('.timeline'), /Closed → Forced open/);
    });
  });

  test("it works at /fusebox under a prefix, and shows the server's errors", async (t) => {
    const fusebox = await run(t);
    // The detour makes the real server refuse: it asks for a breaker that does not exist.
    const gateway = await serve(t, (request, response) => {
      if (!request.url.startsWith('/ops/')) return response.writeHead(404).end();
      const path = request.url.slice('/ops'.length).replace('circuitbreakers/inventory', 'circuitbreakers/missing');
      const relay = (upstream) => upstream.pipe(response.writeHead(upstream.statusCode, upstream.headers));
      request.pipe(forward(fusebox.url + path, { method: request.method, headers: request.headers }, relay)).on('error', () => response.destroy());
    });
    const check = async (page) => {
      await expectOrder(page, ['inventory']);
      await page.locator('canvas').waitFor();
      await button(page, 'Reset').click();
      await expectText(page.locator('.breaker .status-line'), /^Reset was not confirmed: .*missing/);
    };
    await visit(`${gateway}/ops/fusebox`, check, { tolerated: /status of 404/ });
  });
});
