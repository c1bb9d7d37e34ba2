// One app's output, followed for as long as a view asks for it.
import { stream } from './api.js';
import { h } from './dom.js';
import { empty, prose } from './parts.js';
import { redraw } from './route.js';
import { between, clock, count, output } from './text.js';

const keptLines = 1000;
const firstLines = 200;
const drawPause = 200;
const retryPause = 1000;
// Cells pass lines on at their own pace, so a broken stream resumes this many seconds before its last line.
const overlap = 5;

let log = null;

// followLogs goes over to a query, or with none stops. If the session has ended, it calls leave.
export function followLogs(query, leave) {
  const key = query ? JSON.stringify(query) : undefined;
  if (key === log?.key) return;
  log?.stop.abort();
  log = query ? { key, stop: new AbortController(), lines: [], received: 0, shown: [], atEnd: true } : null;
  if (log) follow(log, query, leave);
}

const decoder = new TextDecoder();
const decode = (base64) => output(decoder.decode(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))));

const identity = ({ instance, time, text }) => `${instance} ${time} ${text}`;

async function follow(own, query, leave) {
  let timer;
  let repeats;
  const drawSoon = () => {
    timer ??= setTimeout(() => {
      timer = undefined;
      redraw();
    }, drawPause);
  };
  const take = ({ lines, warning }) => {
    const news = lines.length > 0 || warning || !own.open;
    for (const sent of lines.slice(-keptLines)) {
      const line = { ...sent, text: decode(sent.text) };
      if (!repeats.has(identity(line))) own.lines.push({ ...line, number: own.received++ });
    }
    Object.assign(own, { lines: own.lines.slice(-keptLines), warning: warning || own.warning, open: true, failure: null });
    if (news) drawSoon();
  };
  while (!own.stop.signal.aborted) {
    const since = own.lines.find(({ time }) => between(time, own.lines.at(-1).time) <= overlap)?.time;
    repeats = new Set(own.lines.map(identity));
    try {
      await stream('WatchLogs', { query: { ...query, follow: true, since, tail: since ? undefined : firstLines } }, own.stop.signal, take);
    } catch (failure) {
      if (own.stop.signal.aborted) return;
      if (failure.code === 'unauthenticated') return leave(failure.message);
      Object.assign(own, { open: false, failure: failure.message, warning: '' });
      drawSoon();
    }
    await new Promise((resolve) => { setTimeout(resolve, retryPause); });
  }
}

const pane = () => document.querySelector('.log');

// held is true while someone reads: they have scrolled up, or selected something.
function held() {
  const selection = getSelection();
  return !log.atEnd || !selection.isCollapsed && pane()?.contains(selection.anchorNode);
}

addEventListener('drawn', () => {
  if (log && !held()) pane()?.scrollTo(0, pane().scrollHeight);
});

function onscroll({ target }) {
  if (log) log.atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 24;
}

function catchUp() {
  getSelection().removeAllRanges();
  log.atEnd = true;
  pane().focus();
  redraw();
}

export function logPane(app, filter) {
  if (!log) return null;
  if (!held()) log.shown = log.lines;
  const unseen = log.received - 1 - (log.shown.at(-1)?.number ?? -1);
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const shown = log.shown.filter((line) => words.every((word) => line.text.toLowerCase().includes(word)));
  const trouble = log.failure ?? log.warning;
  return h('div.logs',
    trouble && h('p.footnote', prose(trouble)),
    h('div.log', { role: 'log', 'aria-live': 'off', 'aria-label': `Output of ${app}`, tabindex: 0, onscroll },
      shown.map((line) => h('div.line', { key: line.number },
        h('time', clock(line.time)),
        h('span.source', { title: line.instance }, `${app}/${line.index}`, line.stderr && h('span.stderr', ' err')),
        h('span.text', line.text))),
      !shown.length && log.open && empty(words.length ? 'No line matches' : 'No output yet', 'New lines appear here as they are written.')),
    unseen > 0 && h('button.primary.unseen-lines', { onclick: catchUp }, `Show ${count(unseen, 'new line')}`));
}
