// Shortcuts. Everything that they do can also be reached with Tab.
import { closeDialog, openDialog } from './dialog.js';
import { h } from './dom.js';
import { href } from './route.js';

const sectionKeys = { a: 'apps', c: 'cells', o: 'operations', w: 'waiting', n: 'endpoints', e: 'events' };
export const sections = Object.values(sectionKeys);

export function showKeys() {
  const row = (keys, effect) => [
    h(
      'dt',
      keys.map((key) => h('kbd', key)),
    ),
    h('dd', effect),
  ];
  openDialog(
    h(
      'div.form',
      h('h2', { id: 'dialog-title' }, 'Keyboard shortcuts'),
      h(
        'dl.keys',
        row(['/'], 'Filter the list'),
        row(['j'], 'Next row'),
        row(['k'], 'Previous row'),
        Object.entries(sectionKeys).map(([key, section]) => row(['g', key], `Go to ${section}`)),
        row(['?'], 'Show these'),
      ),
      h('div.buttons', h('button', { onclick: closeDialog }, 'Close')),
    ),
  );
}

function moveBy(step) {
  const rows = [...document.querySelectorAll('main tbody tr:has(a), main .handover')];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + step]?.querySelector('summary, a').focus();
}

const shortcuts = {
  '/': () => document.querySelector('main input[type=search]')?.focus(),
  '?': showKeys,
  j: () => moveBy(1),
  k: () => moveBy(-1),
};

export function listenForKeys() {
  let last;
  addEventListener('keydown', (event) => {
    const afterG = last === 'g';
    last = undefined;
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest?.('input, select, dialog, .login'))
      return;
    last = event.key;
    if (afterG && sectionKeys[event.key]) {
      location.hash = href(sectionKeys[event.key]);
    } else if (shortcuts[event.key]) {
      event.preventDefault();
      shortcuts[event.key]();
    }
  });
}
