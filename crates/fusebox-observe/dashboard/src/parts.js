// Everything but the breakers, in a list for each kind. A kind that is new to the page gets one too.

import { find, fromTemplate, setTerms, setText } from './dom.js';
import { capitalised, milliseconds, number, words } from './format.js';
import { showGauges } from './gauges.js';
import { List } from './list.js';
import { HEALTHS, setLook, worstFirst } from './states.js';

/** @typedef {Partial<Component> & {kind: string, name: string, figures: Figures, gauges?: Gauge[]}} Part */

const PAGE_SIZE = 6;
const FIRST_KINDS = ['consumer', 'fleet', 'replica', 'rate_limiter', 'route', 'bulkhead'];

/** @type {Map<string, List<Part>>} */
const lists = new Map();
FIRST_KINDS.forEach(addList);

/** @type {(status: Status) => Part[]} */
export const partsOf = ({ components, rateLimiters, bulkheads }) => [
  ...components,
  ...rateLimiters.map(limiterPart),
  ...bulkheads.map(({ name, limit, inFlight, waiting, refusals }) => ({
    kind: 'bulkhead',
    name,
    gauges: [{ label: 'in flight', value: inFlight, limit, unit: '' }],
    figures: { waiting, refusals },
  })),
];

/** @type {(limiter: RateLimiter) => Part} */
function limiterPart({ name, limit, periodMs, isShared, available, waiting, granted, refusals }) {
  const part = { kind: 'rate_limiter', name, figures: { granted, waiting, refusals } };
  const period = `per ${milliseconds(periodMs)}`;
  // A replica knows what it has in hand, and not what the fleet has taken.
  if (isShared) return { ...part, summary: `Shared: ${limit} ${period}, with ${available} in hand here` };
  return { ...part, gauges: [{ label: `taken ${period}`, value: Math.max(0, limit - available), limit, unit: '' }] };
}

/** @param {Part[]} parts */
export function showParts(parts) {
  for (const { kind } of parts) if (!lists.has(kind)) addList(kind);
  for (const [kind, list] of lists) {
    list.show(worstFirst(parts.filter((part) => part.kind === kind), ({ health = 'UP' }) => HEALTHS[health].rank));
  }
}

/** @param {string} kind */
function addList(kind) {
  const list = new List(`${capitalised(words(kind))}${kind === 'fleet' ? '' : 's'}`, PAGE_SIZE, tile);
  list.items.classList.add('panel');
  find(document, '#parts').append(list.root);
  lists.set(kind, list);
}

/** @returns {import('./list.js').View<Part>} */
function tile() {
  const root = fromTemplate('part');
  return {
    root,
    update({ name, health = 'UP', summary = '', breaker, gauges = [], figures }) {
      setText(find(root, 'h3'), name);
      // What has no health of its own is always up, which would mislead beside its open breaker.
      find(root, '.badge').hidden = health === 'UP' && !summary;
      setLook(find(root, '.badge'), HEALTHS[health]);
      const guard = breaker && breaker !== name ? `Breaker: ${breaker}` : '';
      setText(find(root, '.note'), [capitalised(summary), guard].filter(Boolean).join('\n'));
      showGauges(find(root, '.gauges'), gauges);
      setTerms(find(root, 'dl'), terms(figures));
    },
  };
}

/**
 * A figure with labels has a term for each that is not zero.
 * @param {Figures} figures
 */
function terms(figures) {
  /** @type {(label: string, value: number) => {label: string, value: string}} */
  const term = (label, value) => ({ label: capitalised(words(label)), value: number(value) });
  return Object.entries(figures).flatMap(([name, figure]) => {
    if (typeof figure === 'number') return [term(name, figure)];
    return Object.entries(figure).flatMap(([label, value]) => (value === 0 ? [] : [term(`${name}: ${label}`, value)]));
  });
}
