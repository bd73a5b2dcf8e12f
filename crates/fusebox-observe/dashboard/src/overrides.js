// A breaker's override buttons.

import { Answer } from './answer.js';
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
   * @param {() => void} onAnswer
   */
  constructor(card, name, onAnswer) {
    const answer = new Answer(find(card, '.answer'));
    const group = find(card, '.overrides');
    group.setAttribute('aria-label', `Override ${name}`);

    for (const { command, label, hint } of OVERRIDES) {
      const button = group.appendChild(element('button', label));
      button.title = hint;
      button.addEventListener('click', async ({ detail: clicks }) => {
        if (clicks > 0 && performance.now() - this.#movedAt < REACTION_MS) {
          answer.say('This card had only just moved here, so nothing was sent. Check its name, and press again.', 'warn');
          return;
        }
        await answer.report(label, async () => (await override(name, command)).message);
        onAnswer();
      });
    }
  }

  moved() {
    this.#movedAt = performance.now();
  }
}
