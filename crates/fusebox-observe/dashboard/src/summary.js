// The verdict and the totals at the top of the page, and in its title. Search does not narrow them.

import { find, setTerms, setText } from './dom.js';
import { counted, number, rate, words } from './format.js';
import { HEALTHS, STATES, isOpen, setLook } from './states.js';
import { SERIES } from './traffic.js';

const NAMED = 5;
const summary = find(document, '#summary');

/**
 * @param {Status} status
 * @param {(number | null)[]} rates
 * @param {boolean} stale
 */
export function showSummary({ breakers, components }, rates, stale) {
  const open = breakers.filter(({ state }) => isOpen(state));
  const halfOpen = breakers.filter(({ state }) => state === 'HALF_OPEN');
  const bypassed = breakers.filter(({ state }) => state === 'DISABLED' || state === 'METRICS_ONLY');
  const closed = breakers.length - open.length - halfOpen.length - bypassed.length;
  const unwell = components.filter(({ health }) => health !== 'UP');

  /** @type {(some: unknown[], noun: string, state: string) => string} */
  const are = ({ length }, noun, state) => `${counted(length, noun)} ${length === 1 ? 'is' : 'are'} ${state}`;
  let verdict = { ...STATES.CLOSED, label: 'No breaker is open' };
  if (open.length > 0) verdict = { ...STATES.OPEN, label: are(open, 'breaker', 'open') };
  else if (halfOpen.length > 0) verdict = { ...STATES.HALF_OPEN, label: are(halfOpen, 'breaker', 'half-open') };
  else if (unwell.length > 0) verdict = { ...HEALTHS.DEGRADED, label: are(unwell, 'component', 'not healthy') };

  const culprits = [
    ...(open.length > 0 ? open : halfOpen).map(({ name }) => name),
    ...unwell.map(({ kind, name, health }) => `${words(kind)} ${name} is ${health.toLowerCase()}`),
  ];
  if (culprits.length > NAMED) culprits.splice(NAMED, Infinity, `${number(culprits.length - NAMED)} more`);

  summary.hidden = false;
  document.title = `${stale ? 'Connection lost' : verdict.label} · Fusebox`;
  setLook(find(summary, '.headline'), stale ? { ...verdict, label: `Stale: ${verdict.label.toLowerCase()}` } : verdict);
  setText(find(summary, '.culprits'), culprits.join(' · ') || `Watching ${counted(breakers.length, 'breaker')}`);
  setTerms(find(summary, 'dl'), [
    { label: 'open', value: number(open.length), tone: open.length > 0 ? 'bad' : '' },
    { label: 'half-open', value: number(halfOpen.length), tone: halfOpen.length > 0 ? 'warn' : '' },
    { label: 'bypassed', value: number(bypassed.length) },
    { label: 'closed', value: number(closed) },
    ...SERIES.map((name, series) => ({ label: `${name}/s`, value: rate(stale ? null : rates[series]) })),
  ]);
}
