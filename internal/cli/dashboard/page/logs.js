// One app's output, followed for as long as a view asks for it.
import { stream } from './api.js';
import { h } from './dom.js';
import { empty, prose } from './parts.js';
import { redraw } from './route.js';
import { formatTime, output, plural, secondsBetween } from './text.js';

const keptLines = 1000;
const firstLines = 200;
const drawDelay = 200;
const retryDelay = 1000;
// Cells pass lines on at their own pace, so a broken stream resumes this many seconds before its last line.
const overlap = 5;

let log = null;

// followLogs switches to a query, or stops if there is none. If the session has ended, it calls endSession.
export function followLogs(query, endSession) {
  const key = query ? JSON.stringify(query) : undefined;
  if (key === log?.key) return;
  log?.stop.abort();
  log = query ? { key, stop: new AbortController(), lines: [], received: 0, shown: [], atEnd: true } : null;
  if (log) follow(log, query, endSession);
}

const decoder = new TextDecoder();
const decode = (base64) => output(decoder.decode(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))));

const identity = ({ instance, time, text }) => `${instance} ${time} ${text}`;

async function follow(followed, query, endSession) {
  let timer;
  let repeats;
  const drawSoon = () => {
    timer ??= setTimeout(() => {
      timer = undefined;
      redraw();
    }, drawDelay);
  };
  const receive = ({ lines, warning }) => {
    const changed = lines.length > 0 || warning || !followed.open;
    for (const sent of lines.slice(-keptLines)) {
      const line = { ...sent, text: decode(sent.text) };
      if (!repeats.has(identity(line))) followed.lines.push({ ...line, number: followed.received++ });
    }
    Object.assign(followed, {
      lines: followed.lines.slice(-keptLines),
      warning: warning || followed.warning,
      open: true,
      failure: null,
    });
    if (changed) drawSoon();
  };
  while (!followed.stop.signal.aborted) {
    const since = followed.lines.find(({ time }) => secondsBetween(time, followed.lines.at(-1).time) <= overlap)?.time;
    repeats = new Set(followed.lines.map(identity));
    try {
      await stream(
        'WatchLogs',
        { query: { ...query, follow: true, since, tail: since ? undefined : firstLines } },
        followed.stop.signal,
        receive,
      );
    } catch (failure) {
      if (followed.stop.signal.aborted) return;
      if (failure.code === 'unauthenticated') return endSession(failure.message);
      Object.assign(followed, { open: false, failure: failure.message, warning: '' });
      drawSoon();
    }
    await new Promise((resolve) => {
      setTimeout(resolve, retryDelay);
    });
  }
}

const pane = () => document.querySelector('.log');

// isReading is true while someone reads: they have scrolled up, or selected something.
function isReading() {
  const selection = getSelection();
  return !log.atEnd || (!selection.isCollapsed && pane()?.contains(selection.anchorNode));
}

addEventListener('drawn', () => {
  if (log && !isReading()) pane()?.scrollTo(0, pane().scrollHeight);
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
  if (!isReading()) log.shown = log.lines;
  const unseen = log.received - 1 - (log.shown.at(-1)?.number ?? -1);
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const shown = log.shown.filter((line) => words.every((word) => line.text.toLowerCase().includes(word)));
  const warningText = log.failure ?? log.warning;
  return h(
    'div.logs',
    warningText && h('p.footnote', prose(warningText)),
    h(
      'div.log',
      { role: 'log', 'aria-live': 'off', 'aria-label': `Output of ${app}`, tabindex: 0, onscroll },
      shown.map((line) =>
        h(
          'div.line',
          { key: line.number },
          h('time', formatTime(line.time)),
          h('span.source', { title: line.instance }, `${app}/${line.index}`, line.stderr && h('span.stderr', ' err')),
          h('span.text', line.text),
        ),
      ),
      !shown.length &&
        log.open &&
        empty(words.length ? 'No line matches' : 'No output yet', 'New lines appear here as they are written.'),
    ),
    unseen > 0 && h('button.primary.unseen-lines', { onclick: catchUp }, `Show ${plural(unseen, 'new line')}`),
  );
}
