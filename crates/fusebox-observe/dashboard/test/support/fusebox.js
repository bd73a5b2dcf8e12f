// Runs the real binary, and the upstreams behind it, on loopback for the length of a test.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const BINARY = process.env.FUSEBOX ?? fileURLToPath(new URL('../../../../../target/debug/fusebox', import.meta.url));

/** Resolves to the address of an HTTP server. */
export async function serve(t, handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Resolves when the binary has printed a line that matches `ready`. */
export async function launch(t, args, ready, env = {}) {
  const child = spawn(BINARY, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
  const closed = new Promise((resolve) => child.on('close', resolve));
  const stop = () => (child.kill('SIGKILL'), closed);
  t.after(stop);

  let output = '';
  const match = await new Promise((resolve, reject) => {
    const read = (chunk) => {
      const found = (output += chunk).match(ready);
      if (found) resolve(found);
    };
    child.stdout.on('data', read);
    child.stderr.on('data', read);
    child.on('error', reject);
    closed.then(() => reject(new Error(`fusebox ended early:\n${output}`)));
    setTimeout(() => reject(new Error(`fusebox did not start:\n${output}`)), 30_000).unref();
  });
  return { match, stop, signal: (name) => child.kill(name) };
}

/**
 * Each of `routes` has a breaker of its name, which four failures open for a minute.
 * The upstream fails any path that ends in `/fail`.
 */
export async function run(t, { routes = ['inventory'], breakers = {}, fusebox = {}, modules = {}, admin = '127.0.0.1:0', env } = {}) {
  const upstream = await serve(t, (request, response) => response.writeHead(request.url.endsWith('/fail') ? 500 : 200).end());
  const settings = { slidingWindowSize: 4, minimumNumberOfCalls: 4, waitDurationInOpenState: '60s' };
  const config = {
    resilience4j: { circuitbreaker: { configs: { default: settings }, instances: breakers }, ...modules },
    fusebox: { routes: Object.fromEntries(routes.map((name) => [name, { path: `/${name}`, upstream }])), ...fusebox },
  };
  const directory = await mkdtemp(join(tmpdir(), 'fusebox-dashboard-'));
  t.after(() => rm(directory, { recursive: true }));
  const file = join(directory, 'fusebox.yml');
  await writeFile(file, JSON.stringify(config, null, 1));

  const args = ['run', file, '--listen', '127.0.0.1:0', '--admin', admin];
  const { match, stop, signal } = await launch(t, args, /listening on (http:\S+), admin on (http:\/\/[\d.]+:\d+)\D/, env);
  const [, proxy, url] = match;

  const call = async (path, times = 1) => {
    for (let made = 0; made < times; made++) await (await fetch(proxy + path)).arrayBuffer();
  };
  const status = async () => (await fetch(`${url}/fusebox/status`)).json();
  return {
    url,
    stop,
    signal,
    call,
    trip: (name) => call(`/${name}/fail`, 4),
    stateOf: async (name) => (await status()).breakers.find((breaker) => breaker.name === name).state,
  };
}

/** Instances with these names, all with the default settings. */
export const named = (names) => Object.fromEntries(names.map((name) => [name, { baseConfig: 'default' }]));
