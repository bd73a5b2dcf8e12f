// The bar of buttons that a demo offers.

import { Answer } from './answer.js';
import { act } from './api.js';
import { element, find, setChildren, setText } from './dom.js';

const bar = find(document, '#actions');
const answer = new Answer(find(bar, '.answer'));

/** @param {Action[]} actions */
export function showActions(actions) {
  bar.hidden = actions.length === 0;
  setChildren(find(bar, '.buttons'), actions, () => element('button'), (button, { id, label }) => {
    setText(button, label);
    button.onclick = () => answer.report(label, () => act(id).then(() => `${label}: done.`));
  });
}
