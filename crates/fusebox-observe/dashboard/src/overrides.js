// A breaker's override buttons.

import { StatusLine } from './status-line.js';
import { override } from './api.js';
import { element, find } from './dom.js';

const OVERRIDES = [
  { command: 'FORCE_OPEN', label: 'Force open', hint: 'Refuse every call, until it is closed or reset' },
  { command: 'CLOSE', label: 'Close', hint: 'Let calls through, and judge them again' },
  { command: 'DISABLE', label: 'Disable', hint: 'Let every call through, and never open' },
  { command: 'RESET', label: 'Reset', hint: 'Close, and forget the calls so far' },
];
/** A click this soon after a card moved was aimed at the card that was there before. */
const REACTION_MS = 600;

export class Overrides {
  #movedAt = -Infinity;

  /**
   * @param {HTMLElement} card
   * @param {string} name
   * @param {() => void} onResponse
   */
  constructor(card, name, onResponse) {
    const statusLine = new StatusLine(find(card, '.status-line'));
    const group = find(card, '.overrides');
    group.setAttribute('aria-label', `Override ${name}`);

    for (const { command, label, hint } of OVERRIDES) {
      const button = group.appendChild(element('button', label));
      button.title = hint;
      button.addEventListener('click', async ({ detail: clicks }) => {
        if (clicks > 0 && performance.now() - this.#movedAt < REACTION_MS) {
          statusLine.say('This card had only just moved here, so nothing was sent. Check its name, and press again.', 'warn');
          return;
        }
        await statusLine.report(label, async () => (await override(name, command)).message);
        onResponse();
      });
    }
  }

  moved() {
    this.#movedAt = performance.now();
  }
}
