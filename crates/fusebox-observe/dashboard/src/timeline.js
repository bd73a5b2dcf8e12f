// A breaker's transitions, fetched when its state has changed.

import { fetchTransitions } from './api.js';
import { element } from './dom.js';
import { capitalised, moment } from './format.js';
import { STATES, isOpen } from './states.js';

export class Timeline {
  #list;
  /** @type {Transition[]} */
  #transitions = [];
  #shownFor = '';
  #fetching = false;

  /** @param {HTMLElement} list */
  constructor(list) {
    this.#list = list;
  }

  /**
   * Resolves to whether there was anything new.
   * @param {Breaker} breaker
   * @param {number} now
   */
  async refresh({ name, state, since }, now) {
    const wanted = `${state} ${since}`;
    if (this.#fetching || this.#shownFor === wanted) return false;
    this.#fetching = true;
    try {
      this.#transitions = await fetchTransitions(name);
      this.#shownFor = wanted;
      const entries = this.#transitions.map((transition) => entry(transition, now)).reverse();
      this.#list.replaceChildren(...(entries.length > 0 ? entries : [element('li', 'No transitions yet')]));
      return true;
    } catch {
      this.#list.replaceChildren(element('li', 'The transitions could not be fetched. Trying again…'));
      return false;
    } finally {
      this.#fetching = false;
    }
  }

  /**
   * When the breaker was open, as pairs of start and end.
   * @param {Breaker} breaker
   * @returns {[number, number][]}
   */
  openPeriods({ state, since }) {
    const changes = [...this.#transitions.filter(({ at }) => at < since), { at: since, to: state }];
    return changes.flatMap(({ at, to }, index) => (isOpen(to) ? [[at, changes[index + 1]?.at ?? Infinity]] : []));
  }
}

/**
 * @param {Transition} transition
 * @param {number} now
 */
function entry({ at, from, to, reason }, now) {
  const change = element('b', `${STATES[from].label} → ${STATES[to].label}`);
  const item = element('li', change, element('time', moment(at, now)), element('p', capitalised(reason)));
  item.dataset.tone = STATES[to].tone;
  return item;
}
