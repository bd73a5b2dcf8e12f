// The server's API. Every URL is relative, so that the page works under a prefix.

const TIMEOUT_MS = 4000;

/**
 * Fails with a sentence that is fit to show.
 * @param {string} path
 * @param {object} [body] Makes it a POST.
 */
async function request(path, body) {
  const url = new URL(path, document.baseURI);
  // fetch refuses a URL with credentials, and the browser has already remembered them.
  url.username = url.password = '';
  const post = body && { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  const signal = AbortSignal.timeout(TIMEOUT_MS);

  let response;
  let text;
  try {
    response = await fetch(url, { cache: 'no-store', signal, ...post });
    text = await response.text();
  } catch {
    throw new Error(signal.aborted ? `Fusebox did not respond within ${TIMEOUT_MS / 1000} s.` : 'Fusebox cannot be reached.');
  }
  if (response.status === 204) return undefined;

  const json = parse(text);
  if (!response.ok) throw new Error(json?.detail ?? json?.message ?? `The server responded ${response.status}.`);
  if (!json) throw new Error('The response was not from Fusebox.');
  return json;
}

/** @param {string} text */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** @param {string} name */
function segment(name) {
  // Browsers resolve these two away, however they are encoded.
  if (name === '.' || name === '..') throw new Error(`A browser cannot put the name “${name}” in a URL.`);
  return encodeURIComponent(name);
}

/** @type {() => Promise<Status>} */
export const fetchStatus = () => request('fusebox/status');

/** @type {(name: string) => Promise<Transition[]>} */
export const fetchTransitions = (name) => request(`fusebox/transitions?name=${encodeURIComponent(name)}`);

/** @type {(name: string, updateState: string) => Promise<{message: string}>} */
export const override = async (name, updateState) => request(`actuator/circuitbreakers/${segment(name)}`, { updateState });

/** @type {(id: string) => Promise<void>} */
export const act = async (id) => request(`fusebox/actions/${segment(id)}`, {});
