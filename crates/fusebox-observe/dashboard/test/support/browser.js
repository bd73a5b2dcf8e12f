// Opens the dashboard in Chromium, and fails any test in which it misbehaves.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { after } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';
import { chromium } from 'playwright-core';

const TIMEOUT_MS = 15_000;

const executablePath = process.env.CHROMIUM ?? process.env.PATH.split(delimiter).map((path) => join(path, 'chromium')).find(existsSync);
assert.ok(executablePath, 'put chromium on PATH, or name it in $CHROMIUM');
const browser = await chromium.launch({ executablePath, args: ['--disable-background-networking', '--disable-component-update'] });
after(() => browser.close());

/** Runs `check` on the page, which must log no error that is not `tolerated`, and ask nothing of another origin. */
export async function visit(url, check, { tolerated, ...options } = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options });
  context.setDefaultTimeout(TIMEOUT_MS);
  const page = await context.newPage();
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.stack));
  page.on('console', (message) => message.type() === 'error' && !tolerated?.test(message.text()) && faults.push(message.text()));
  page.on('request', (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  try {
    await page.goto(url);
    await check(page);
  } finally {
    await context.close();
    assert.deepEqual(faults, []);
  }
}

/** Retries an assertion until it holds. */
export async function eventually(assertion) {
  const deadline = performance.now() + TIMEOUT_MS;
  for (;;) {
    try {
      return await assertion();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await pause(50);
    }
  }
}

export const card = (page, name) => page.locator('.breaker').filter({ has: page.getByRole('heading', { name, exact: true }) });
export const button = (within, name) => within.getByRole('button', { name, exact: true });
export const names = (page) => page.locator('.breaker h3').allTextContents();
export const expectOrder = (page, expected) => eventually(async () => assert.deepEqual(await names(page), expected));
export const expectText = (locator, pattern) => eventually(async () => assert.match(await locator.textContent(), pattern));
