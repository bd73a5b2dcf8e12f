// A titled list that shows a page of its items at a time, so that the DOM stays small.

import { find, fromTemplate, setText } from './dom.js';
import { number } from './format.js';

/**
 * @template T
 * @typedef {{root: HTMLElement, update(item: T): void, moved?(): void, dispose?(): void}} View
 */

/** @template {{name: string}} T */
export class List {
  root = fromTemplate('list');
  items = find(this.root, '.items');
  /** Whether `show` last kept an order that is out of date. */
  behind = false;
  /** What is on the page, in order. @type {Map<string, View<T>>} */
  #views = new Map();
  /** @type {T[]} */
  #all = [];
  #page = 0;
  #pageSize;
  #create;

  /**
   * @param {string} title
   * @param {number} pageSize
   * @param {(item: T) => View<T>} create
   */
  constructor(title, pageSize, create) {
    this.#pageSize = pageSize;
    this.#create = create;
    setText(find(this.root, 'h2'), title);
    this.root.setAttribute('aria-label', title);
    find(this.root, '.previous').addEventListener('click', () => this.#turn(-1));
    find(this.root, '.next').addEventListener('click', () => this.#turn(1));
  }

  /** Goes back to the first page at the next `show`. */
  rewind() {
    this.#page = 0;
  }

  /**
   * @param {T[]} all
   * @param {boolean} [holdOrder] Updates what is shown, and moves nothing.
   */
  show(all, holdOrder = false) {
    this.#all = all;
    const lastPage = Math.max(0, Math.ceil(all.length / this.#pageSize) - 1);
    this.#page = Math.max(0, Math.min(this.#page, lastPage));
    const start = this.#page * this.#pageSize;
    const page = all.slice(start, start + this.#pageSize);

    const shown = [...this.#views.keys()];
    const differs = page.length !== shown.length || page.some(({ name }, index) => name !== shown[index]);
    this.behind = differs && holdOrder;
    if (differs && !holdOrder) this.#arrange(page);
    for (const item of all) this.#views.get(item.name)?.update(item);

    this.root.hidden = this.#views.size === 0;
    const range = lastPage > 0 ? `${number(start + 1)}–${number(start + page.length)} of ` : '';
    setText(find(this.root, '.range'), range + number(all.length));
    find(this.root, '.pager').hidden = lastPage === 0;
    // Unlike `disabled`, this lets a button keep the focus.
    find(this.root, '.previous').setAttribute('aria-disabled', String(this.#page === 0));
    find(this.root, '.next').setAttribute('aria-disabled', String(this.#page === lastPage));
  }

  /** @param {number} pages */
  #turn(pages) {
    this.#page += pages;
    this.show(this.#all);
    if (this.root.getBoundingClientRect().top < 0) this.root.scrollIntoView();
  }

  /** @param {T[]} page */
  #arrange(page) {
    const before = this.#views;
    const places = [...before.values()];
    const focused = this.#all.find(({ name }) => before.get(name)?.root.contains(document.activeElement));
    const items = focused && !page.includes(focused) ? [...page, focused] : page;
    this.#views = new Map(items.map((item) => [item.name, before.get(item.name) ?? this.#create(item)]));

    for (const [name, view] of before) {
      if (this.#views.has(name)) continue;
      view.dispose?.();
      view.root.remove();
    }

    // Moving an element drops its focus, so the others move around the one that has it.
    const views = [...this.#views.values()];
    const pivot = views.findIndex(({ root }) => root.contains(document.activeElement));
    views.forEach((view, index) => {
      if (index < pivot) views[pivot].root.before(view.root);
      if (index > pivot) this.items.append(view.root);
      if (places[index] && places[index] !== view) view.moved?.();
    });
  }
}
