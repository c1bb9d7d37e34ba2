import { h } from '../dom.js';
import {
  appLink,
  chosenState,
  facts,
  heading,
  list,
  meter,
  none,
  prose,
  stateBadge,
  stateChoice,
  status,
} from '../parts.js';
import { href, pageOf } from '../route.js';
import { number, percent, plural, routeText, size } from '../text.js';

const states = ['down', 'degraded', 'updating', 'ready', 'stopped', 'deleting'];

const readiness = (app) =>
  meter(
    app.ready,
    app.instances,
    app.ready >= app.instances ? 'ok' : 'warn',
    `${number(app.ready)} / ${number(app.instances)}`,
  );

export const appState = (app) => [stateBadge(app.state), app.paused && h('span.tag', 'paused')];

export const kindTag = (app) => app.kind !== 'App' && h('span.tag', app.kind);

const first = (texts, show) =>
  texts.length ? [show(texts[0]), texts.length > 1 && h('span.quiet', ` +${texts.length - 1}`)] : none();

function overview({ instances, ready, cells, memory, memoryReserved, runningOperations, waits }) {
  const {
    CELL_STATE_UP: up = 0,
    CELL_STATE_LOST: lost = 0,
    CELL_STATE_DRAINING: draining = 0,
    CELL_STATE_DRAINED: drained = 0,
  } = cells;
  const others = draining + drained ? `${number(draining + drained)} cordoned` : 'none lost';
  return facts(
    [
      'Instances serving',
      number(ready),
      ready < instances ? status('warn', `${number(instances - ready)} missing`) : `of ${number(instances)} wanted`,
    ],
    ['Cells up', number(up), lost ? status('bad', `${number(lost)} lost`) : others],
    ['Memory reserved', percent(memoryReserved, memory), `of ${size(memory)}`],
    [
      'Operations running',
      number(runningOperations),
      waits ? h('a', { href: href('waiting') }, `${plural(waits, 'thing')} waiting`) : 'nothing waits',
    ],
  );
}

export const apps = {
  queries: (route) => ({
    found: ['FindApps', { page: pageOf(route), state: chosenState(route, 'APP_STATE_', states) }],
  }),
  draw: (route, { found, summary }) => [
    heading('Apps'),
    overview(summary),
    list(route, {
      label: 'Filter apps',
      tools: stateChoice(route, 'APP_STATE_', states, summary.apps),
      rows: found.apps,
      total: found.total,
      key: ({ app }) => app.name,
      nothing: ['No apps yet', 'Start one with `belay run` or `belay apply -f FILE`, and it appears here.'],
      columns: [
        ['App', ({ app }) => [appLink(app.name), kindTag(app)], 'name wide'],
        ['State', ({ app }) => appState(app), 'tight'],
        ['Serving', ({ app }) => readiness(app), 'tight'],
        ['Revision', ({ app }) => app.revision, 'figure named'],
        ['Routes', ({ app }) => first(app.routes, routeText), 'route'],
        ['Waiting for', ({ waiting }) => h('span.clamp', { title: waiting[0] }, first(waiting, prose)), 'long quiet'],
      ],
    }),
  ],
};
