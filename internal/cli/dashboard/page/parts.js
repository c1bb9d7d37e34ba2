// The pieces that views are made of.
import { h } from './dom.js';
import { icon } from './icons.js';
import { href, offsetOf, pageSize, setParams } from './route.js';
import { age, capitalize, enumWord, formatTime, number, output, sum } from './text.js';

export const status = (tone, label) => h('span.status', { class: tone }, icon(tone), label);

const tones = {
  ok: ['ready', 'up', 'succeeded', 'serving', 'current'],
  busy: ['updating', 'running', 'starting', 'deploying', 'draining', 'retiring', 'deleting'],
  warn: ['degraded', 'pending', 'not ready', 'suspect', 'unknown'],
  bad: ['down', 'lost', 'failed', 'crashed'],
};
export const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone].includes(state)) ?? 'idle';
export const stateBadge = (name) => status(toneOf(enumWord(name)), capitalize(enumWord(name)));

// prose sets what is between backticks as code, as the server's sentences have commands.
export const prose = (text) => text.split(/`([^`]*)`/).map((part, i) => (i % 2 ? h('code', part) : part));

export const problem = (text) => h('p.problem', { role: 'alert' }, icon('warn'), h('span', prose(text)));
export const none = () => h('span.none', '–');
export const appLink = (name, label = name) => h('a', { href: href('apps', name) }, label);
export const cellLink = (name) => (name ? h('a', { href: href('cells', name) }, name) : none());
export const ago = (time, now, suffix = ' ago') =>
  h('time', { datetime: time, title: formatTime(time) }, age(time, now) + suffix);
export const lines = (texts) =>
  h(
    'div.output',
    texts.map((text) => h('div', output(text))),
  );
export const sentences = (texts) =>
  h(
    'ul.sentences',
    texts.map((text) => h('li', prose(text))),
  );

// meter draws a share beside the words that give it.
export function meter(part, all, tone, label) {
  const share = Number(all) > 0 ? Math.min(1, part / all) : 0;
  return h(
    'span.meter',
    h('span.trough', { 'aria-hidden': 'true' }, h('span', { class: tone, style: { width: `${share * 100}%` } })),
    h('span', label),
  );
}

export const heading = (title, { parent, state, actions, lead } = {}) =>
  h(
    'header.heading',
    h(
      'div.titles',
      parent && h('a.parent', { href: href(parent) }, capitalize(parent)),
      h('div.title', h('h1', title), state),
      lead && h('p.quiet', lead),
    ),
    actions,
  );

// facts is a row of [label, value, remark].
export const facts = (...all) =>
  h(
    'dl.facts',
    all
      .filter(Boolean)
      .map(([label, value, remark]) =>
        h('div', { key: label }, h('dt', label), h('dd', h('span.value', value), remark && h('span.remark', remark))),
      ),
  );

export const callout = (tone, title, ...content) =>
  h('section.callout', { class: tone }, icon(tone === 'busy' ? 'waiting' : tone), h('div', h('h2', title), content));

export const empty = (title, hint) => h('div.empty', h('h2', title), hint && h('p', prose(hint)));

export const tabs = (route, names, shown) =>
  h(
    'nav.tabs',
    { 'aria-label': 'Details' },
    names.map((name, i) =>
      h(
        'a',
        { href: href(route.section, route.name, { tab: i ? name : '' }), 'aria-current': name === shown && 'page' },
        capitalize(name),
      ),
    ),
  );

export const tabOf = (route, names) => (names.includes(route.params.tab) ? route.params.tab : names[0]);

export const filter = (route, label) =>
  h(
    'label.filter',
    icon('search'),
    h('input', {
      type: 'search',
      placeholder: label,
      'aria-label': label,
      maxlength: 60,
      spellcheck: 'false',
      value: route.params.q,
      oninput: (event) => setParams({ q: event.target.value, from: '', before: '' }),
    }),
  );

// stateChoice is a button for each state that something is in. Counts are by the names of an enum.
export function stateChoice(route, prefix, states, counts) {
  const choice = (state, label, n) =>
    h(
      'button',
      {
        key: state,
        'aria-pressed': String((route.params.state ?? '') === state),
        onclick: () => setParams({ state, from: '' }),
      },
      label,
      h('span.quiet', number(n)),
    );
  return h(
    'div.choice',
    { role: 'group', 'aria-label': 'State' },
    choice('', 'All', sum(counts)),
    states.map((state) => {
      const n = counts[prefix + state.toUpperCase()] ?? 0;
      return (n > 0 || route.params.state === state) && choice(state, status(toneOf(state), capitalize(state)), n);
    }),
  );
}

export const chosenState = (route, prefix, states) =>
  states.includes(route.params.state) ? prefix + route.params.state.toUpperCase() : undefined;

export const stepButton = (label, usable, changes) =>
  h('button', { 'aria-disabled': !usable && 'true', onclick: () => usable && setParams(changes) }, label);

export function pager(route, total, size = pageSize) {
  const from = offsetOf(route);
  if (total <= size && from === 0) return null;
  const last = Math.max(0, Math.ceil(total / size) - 1) * size;
  return h(
    'nav.pager',
    { 'aria-label': 'Pages' },
    h(
      'span.quiet',
      from < total
        ? `${number(from + 1)}–${number(Math.min(total, from + size))} of ${number(total)}`
        : `${number(total)} in all`,
    ),
    stepButton('Previous', from > 0, { from: Math.min(last, Math.max(0, from - size)) || '' }),
    stepButton('Next', from + size < total, { from: from + size }),
  );
}

// table has columns of [title, cell, class]. On a narrow screen its rows wrap, and a cell of the class "named"
// shows its title.
export function table(route, columns, rows, keyOf) {
  const used = columns.filter(Boolean);
  return h(
    'div.scroller',
    { key: JSON.stringify(route.params) },
    h(
      'table',
      h(
        'thead',
        h(
          'tr',
          used.map(([title, , kind]) =>
            h('th', { scope: 'col', class: kind }, kind === 'tools' ? h('span.unseen', title) : title),
          ),
        ),
      ),
      h(
        'tbody',
        rows.map((row) =>
          h(
            'tr',
            { key: keyOf(row) },
            used.map(([title, cell, kind]) => h('td', { class: kind, 'data-title': title }, cell(row))),
          ),
        ),
      ),
    ),
  );
}

// list is a card with a filter, a table and a pager. Without rows it says why there are none.
export function list(route, { label, tools, columns, rows, key, total, nothing, paging = pager(route, total) }) {
  const { q, state, from, before } = route.params;
  let body = table(route, columns, rows, key);
  if (!rows.length)
    body = q || state || from || before ? empty('Nothing matches', 'Try another filter or page.') : empty(...nothing);
  return h('section.card', { key: label }, h('div.toolbar', filter(route, label), tools, paging), body);
}
