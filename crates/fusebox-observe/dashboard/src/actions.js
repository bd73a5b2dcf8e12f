// The bar of buttons that a demo offers.

import { StatusLine } from './status-line.js';
import { act } from './api.js';
import { element, find, setChildren, setText } from './dom.js';

const bar = find(document, '#actions');
const statusLine = new StatusLine(find(bar, '.status-line'));

/** @param {Action[]} actions */
export function showActions(actions) {
  bar.hidden = actions.length === 0;
  setChildren(find(bar, '.buttons'), actions, () => element('button'), (button, { id, label }) => {
    setText(button, label);
    button.onclick = () => statusLine.report(label, () => act(id).then(() => `${label}: done.`));
  });
}
