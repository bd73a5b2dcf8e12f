// Says whether what the page shows is live.

import { find, setText } from './dom.js';
import { moment } from './format.js';
import { setLook } from './states.js';

/** @type {Record<string, import('./states.js').Look>} */
const LOOKS = {
  live: { label: 'Live', icon: 'tick', tone: 'good' },
  draining: { label: 'Draining', icon: 'half', tone: 'warn' },
  lost: { label: 'Offline', icon: 'alert', tone: 'bad' },
};

/** @param {import('./feed.js').Feed} feed */
export function showConnection({ status, failure }) {
  setLook(find(document, '#connection'), failure ? LOOKS.lost : status?.draining ? LOOKS.draining : LOOKS.live);
  setText(find(document, '#version'), status?.version ?? '');
  document.body.classList.toggle('stale', Boolean(failure));

  const banner = find(document, '#lost');
  const staleness = status ? ` What you see is stale, from ${moment(status.now, status.now)}.` : '';
  banner.hidden = !failure;
  setText(banner, failure ? `Connection lost. ${failure}${staleness} Trying again…` : '');
}
