// Small helpers for the DOM. Data only ever enters it as text.

/**
 * @param {ParentNode} root
 * @param {string} selector
 */
export function find(root, selector) {
  const found = root.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @param {string} id */
export function fromTemplate(id) {
  const template = /** @type {HTMLTemplateElement} */ (find(document, `template#${id}`));
  return find(document.importNode(template.content, true), '*');
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(Node | string)[]} children
 */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/**
 * Leaves equal text alone, so that a selection survives and a screen reader does not repeat it.
 * @param {HTMLElement} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Gives `parent` one child for each item, reusing those that it has.
 * @template T
 * @param {HTMLElement} parent
 * @param {readonly T[]} items
 * @param {() => HTMLElement} create
 * @param {(child: HTMLElement, item: T) => void} update
 */
export function setChildren(parent, items, create, update) {
  while (parent.children.length > items.length) parent.lastElementChild?.remove();
  while (parent.children.length < items.length) parent.append(create());
  items.forEach((item, index) => update(/** @type {HTMLElement} */ (parent.children[index]), item));
}

/**
 * @param {HTMLElement} list A `dl`.
 * @param {{label: string, value: string, tone?: string}[]} terms
 */
export function setTerms(list, terms) {
  setChildren(list, terms, () => element('div', element('dt'), element('dd')), (term, { label, value, tone = '' }) => {
    setText(find(term, 'dt'), label);
    setText(find(term, 'dd'), value);
    term.dataset.tone = tone;
  });
}
