// How each state looks, and where it sorts.

/** @typedef {{label: string, icon: string, tone: 'bad' | 'warn' | 'plain' | 'good'}} Look */

/** @type {Record<State, Look & {rank: number}>} */
export const STATES = {
  OPEN: { rank: 0, label: 'Open', icon: 'alert', tone: 'bad' },
  FORCED_OPEN: { rank: 1, label: 'Forced open', icon: 'lock', tone: 'bad' },
  HALF_OPEN: { rank: 2, label: 'Half-open', icon: 'half', tone: 'warn' },
  DISABLED: { rank: 3, label: 'Disabled', icon: 'off', tone: 'plain' },
  METRICS_ONLY: { rank: 3, label: 'Metrics only', icon: 'bars', tone: 'plain' },
  CLOSED: { rank: 4, label: 'Closed', icon: 'tick', tone: 'good' },
};

/** @type {Record<Health, Look & {rank: number}>} */
export const HEALTHS = {
  DOWN: { rank: 0, label: 'Down', icon: 'alert', tone: 'bad' },
  DEGRADED: { rank: 1, label: 'Degraded', icon: 'half', tone: 'warn' },
  UP: { rank: 2, label: 'Up', icon: 'tick', tone: 'good' },
};

/** @type {(state: State) => boolean} */
export const isOpen = (state) => state === 'OPEN' || state === 'FORCED_OPEN';

const collator = new Intl.Collator('en', { numeric: true });

/**
 * @template {{name: string}} T
 * @param {T[]} items
 * @param {(item: T) => number} rank
 */
export function worstFirst(items, rank) {
  return [...items].sort((a, b) => rank(a) - rank(b) || collator.compare(a.name, b.name));
}

/**
 * Shows an icon and words, so that colour is never the only sign.
 * @param {HTMLElement} target
 * @param {Look} look
 */
export function setLook(target, { label, icon, tone }) {
  if (target.textContent === label && target.dataset.tone === tone) return;
  const svg = document.createElementNS('http://www.w3.org/2000/svg', 'svg');
  svg.setAttribute('class', 'icon');
  svg.setAttribute('aria-hidden', 'true');
  svg.appendChild(document.createElementNS(svg.namespaceURI, 'use')).setAttribute('href', `#icon-${icon}`);
  target.replaceChildren(svg, label);
  target.dataset.tone = tone;
}
