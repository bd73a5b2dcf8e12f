// Connects the feed and the search box to the parts of the page.

import { showActions } from './actions.js';
import { watchAim } from './aim.js';
import { Card } from './card.js';
import { showConnection } from './connection.js';
import { find, setText } from './dom.js';
import { Feed } from './feed.js';
import { List } from './list.js';
import { partsOf, showParts } from './parts.js';
import { STATES, worstFirst } from './states.js';
import { showSummary } from './summary.js';
import { Traffic } from './traffic.js';

const PAGE_SIZE = 25;

const feed = new Feed();
const traffic = new Traffic();
const search = /** @type {HTMLInputElement} */ (find(document, '#search'));
/** @type {List<Breaker>} */
const cards = new List('Breakers', PAGE_SIZE, (breaker) => new Card(breaker, feed, traffic));
const isAiming = watchAim(cards.items);

/** @param {boolean} holdOrder */
function showLists(holdOrder) {
  if (!feed.status) return;
  const query = search.value.trim();
  const terms = query.toLowerCase().split(/\s+/);
  /** @type {(item: {name: string}) => boolean} */
  const matches = ({ name }) => terms.every((term) => name.toLowerCase().includes(term));
  const breakers = feed.status.breakers.filter(matches);
  const parts = partsOf(feed.status).filter(matches);

  keepingFocusInView(() => cards.show(worstFirst(breakers, ({ state }) => STATES[state].rank), holdOrder));
  showParts(parts);
  find(document, '#held').hidden = !cards.behind;

  const nothing = find(document, '#nothing');
  nothing.hidden = breakers.length + parts.length > 0;
  if (!nothing.hidden) setText(nothing, query ? `Nothing matches “${query}”.` : 'There are no breakers yet.');
}

/**
 * Follows the keyboard's focus if it moves with its card, unless it had been scrolled away from.
 * @param {() => void} rearrange
 */
function keepingFocusInView(rearrange) {
  const focused = cards.items.querySelector(':focus-visible');
  const top = focused?.getBoundingClientRect().top ?? NaN;
  rearrange();
  if (top >= 0 && top < innerHeight && focused?.getBoundingClientRect().top !== top) focused?.scrollIntoView({ block: 'nearest' });
}

function onPoll() {
  const { status, failure } = feed;
  showConnection(feed);
  if (!status) return;
  if (failure) traffic.interrupt();
  else traffic.record(status);
  showSummary(status, traffic.overall(), Boolean(failure));
  showActions(status.actions);
  showLists(isAiming());
}

search.addEventListener('input', () => {
  cards.rewind();
  showLists(false);
  scrollTo({ top: 0 });
});
document.addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.target === search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => showLists(isAiming()));

find(document, '#breakers').append(cards.root);
feed.run(onPoll);
