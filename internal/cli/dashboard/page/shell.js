// What surrounds every view: the sections, the state of the connection, and who is looking.
import { h } from './dom.js';
import { icon } from './icons.js';
import { sections, showKeys } from './keys.js';
import { prose, status } from './parts.js';
import { href, redraw } from './route.js';
import { capitalize, enumWord, formatTime, number, sum } from './text.js';

function sectionCount(section, summary) {
  const [n, meaning] =
    {
      apps: [sum(summary.apps), 'in all'],
      cells: [sum(summary.cells), 'in all'],
      operations: [summary.runningOperations, 'running'],
      waiting: [summary.waits, 'in all'],
    }[section] ?? [];
  return n > 0 && h('span.tally', { class: section }, number(n), h('span.unseen', ` ${meaning}`));
}

const themes = ['system', 'light', 'dark'];

function themeButton() {
  const { dataset } = document.documentElement;
  const next = themes[(themes.indexOf(dataset.theme) + 1) % themes.length];
  const onclick = () => {
    dataset.theme = next;
    localStorage.setItem('belay.theme', next);
    redraw();
  };
  return iconButton(
    themes.includes(dataset.theme) ? dataset.theme : 'system',
    `Theme: ${dataset.theme}. Change to ${next}`,
    onclick,
  );
}

const iconButton = (name, label, onclick) =>
  h('button.plain', { 'aria-label': label, title: label, onclick }, icon(name));

function viewerInfo(viewer) {
  const scope = viewer.apps.length ? `Limited to ${viewer.apps.join(', ')}` : 'All apps';
  return h(
    'p.viewer',
    { title: scope },
    h('strong', viewer.name || `Token ${viewer.id}`),
    h(
      'span.quiet',
      `${capitalize(enumWord(viewer.role))} role`,
      h('span.reach', ` · ${viewer.apps.join(', ') || 'all apps'}`),
    ),
  );
}

function connection(late, lost) {
  if (lost) return status('bad', 'Offline');
  return late ? status('warn', 'Delayed') : status('live', 'Live');
}

export function shell({ route, summary, viewer, late, lost, lastUpdate }, content, logOut) {
  const skip = () => document.querySelector('main').focus();
  return h(
    'div.shell',
    h('button.skip', { onclick: skip }, 'Skip to the content'),
    h(
      'header.side',
      h(
        'div.top',
        h('a.brand', { href: href('apps') }, h('img', { src: 'icon.svg', alt: '' }), 'belay'),
        h('span.connection', connection(late, lost)),
      ),
      h(
        'nav',
        { 'aria-label': 'Sections' },
        sections.map((section) =>
          h(
            'a',
            { href: href(section), 'aria-current': section === route.section && 'page' },
            icon(section),
            capitalize(section),
            summary && sectionCount(section, summary),
          ),
        ),
      ),
      h(
        'div.account',
        viewer && viewerInfo(viewer),
        h(
          'div.tools',
          themeButton(),
          iconButton('keys', 'Keyboard shortcuts', showKeys),
          iconButton('leave', 'Log out', logOut),
        ),
      ),
    ),
    h(
      'div.body',
      h(
        'div.outage',
        { role: 'status' },
        lost &&
          h(
            'p',
            icon('warn'),
            h(
              'span',
              h('strong', 'Connection lost: '),
              prose(lost),
              '. Trying again',
              lastUpdate ? `; this is how things stood at ${formatTime(lastUpdate)}.` : '.',
            ),
          ),
      ),
      h(
        'main',
        { tabindex: -1 },
        h('div.view', { key: route.path, 'data-route': href(route.section, route.name, route.params) }, content),
      ),
    ),
  );
}

// notice stands in for a view.
export const notice = (title, reason) =>
  h('div.empty', { key: 'notice' }, h('h1', title), reason && h('p', prose(reason)));
