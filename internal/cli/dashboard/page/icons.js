import { h } from './dom.js';

const ring = 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2Z';

// Each state has a shape of its own, so that none is told by its colour alone.
const paths = {
  ok: `${ring}M5.5 8.2l1.8 1.8 3.2-3.7`,
  busy: 'M13.6 6A6 6 0 0 0 2.6 5.4M2.4 10a6 6 0 0 0 11 .6M2.4 2.4v3.2h3.2M13.6 13.6v-3.2h-3.2',
  warn: 'M8 2.2l6.3 11.1H1.7ZM8 6.6v3M8 11.4v.1',
  bad: `${ring}M6 6l4 4M10 6l-4 4`,
  idle: `${ring}M5.7 8h4.6`,
  live: 'M8 6.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3ZM8 7.5v1M4 4.2a5.5 5.5 0 0 0 0 7.6M12 4.2a5.5 5.5 0 0 1 0 7.6',

  apps: 'M2.5 2.5h4.3v4.3H2.5ZM9.2 2.5h4.3v4.3H9.2ZM2.5 9.2h4.3v4.3H2.5ZM9.2 9.2h4.3v4.3H9.2Z',
  cells: 'M2 2.8h12v4.3H2ZM2 8.9h12v4.3H2ZM4.5 5h.1M4.5 11h.1',
  operations: 'M2 4h7M6 8h8M4 12h6',
  waiting: `${ring}M8 4.8V8l2.2 1.4`,
  endpoints: 'M1.8 8h5M6.8 8l3-4h4.4M6.8 8l3 4h4.4M12.4 2.3L14.2 4l-1.8 1.7M12.4 10.3l1.8 1.7-1.8 1.7',
  events: 'M2.5 4h.1M5.5 4h8M2.5 8h.1M5.5 8h8M2.5 12h.1M5.5 12h8',

  search: 'M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9ZM10.4 10.4l3.3 3.3',
  system: 'M2 3h12v8H2ZM5.5 13.6h5',
  light:
    'M8 5.3a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4Z' +
    'M8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1' +
    'M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7',
  dark: 'M13.5 9.6A5.8 5.8 0 0 1 6.4 2.5a5.8 5.8 0 1 0 7.1 7.1Z',
  keys: 'M1.5 4h13v8h-13ZM4.3 6.7h.1M8 6.7h.1M11.6 6.7h.1M5.3 9.5h5.4',
  leave: 'M6.5 2.5h-4v11h4M6.5 8H14M11.3 5.2L14 8l-2.7 2.8',
};

export const icon = (name) =>
  h('svg.icon', { viewBox: '0 0 16 16', 'aria-hidden': 'true' }, h('path', { d: paths[name] }));
