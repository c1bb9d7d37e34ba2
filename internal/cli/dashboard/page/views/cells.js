import { cellActions } from '../actions.js';
import { h } from '../dom.js';
import {
  appLink,
  cellLink,
  chosenState,
  facts,
  heading,
  list,
  meter,
  none,
  stateBadge,
  stateChoice,
  tabOf,
  tabs,
} from '../parts.js';
import { pageOf } from '../route.js';
import { number, percent, plural, size } from '../text.js';
import { eventList, eventsQuery } from './events.js';
import { instanceList, instancesQuery } from './instances.js';
import { operationList } from './operations.js';

const states = ['lost', 'draining', 'drained', 'up'];
const nearlyFull = 0.9;

const fullness = (part, all) =>
  meter(part, all, part / all >= nearlyFull ? 'warn' : 'busy', [
    percent(part, all),
    h('span.quiet', ` of ${size(all)}`),
  ]);

function shares({ largest, otherApps }) {
  if (!largest.length) return none();
  return h(
    'span.chips',
    largest.map((share) => appLink(share.app, [share.app, h('span.quiet', ` ${number(share.count)}`)])),
    otherApps > 0 && h('span.quiet', `+${plural(otherApps, 'app')}`),
  );
}

export const cells = {
  queries: (route) => ({
    found: ['FindCells', { page: pageOf(route), state: chosenState(route, 'CELL_STATE_', states) }],
  }),
  draw: (route, { found, summary }) => [
    heading('Cells', {
      lead: `Those that are up have ${size(summary.memoryReserved)} of ${size(summary.memory)} reserved.`,
    }),
    list(route, {
      label: 'Filter cells',
      tools: stateChoice(route, 'CELL_STATE_', states, summary.cells),
      rows: found.cells,
      total: found.total,
      key: (row) => row.cell.name,
      nothing: ['No cells yet', 'Join a machine with `belay cell`, and it appears here.'],
      columns: [
        ['Cell', (row) => cellLink(row.cell.name), 'name'],
        ['State', (row) => stateBadge(row.cell.state), 'tight'],
        ['Zone', (row) => row.cell.zone || none(), 'named'],
        ['Memory reserved', (row) => fullness(row.cell.memoryReserved, row.cell.memory), 'tight'],
        ['Instances', (row) => number(row.cell.instances), 'figure named'],
        ['Runs', (row) => shares(row.apps), 'long'],
      ],
    }),
  ],
};

const parts = {
  instances: {
    query: (route, isRefresh) => instancesQuery(route, { cell: route.name }, isRefresh),
    draw: instanceList,
  },
  operations: { query: (route) => ['FindOperations', { cell: route.name, page: pageOf(route) }], draw: operationList },
  events: { query: (route) => eventsQuery(route, { cell: route.name }), draw: eventList },
};
const names = Object.keys(parts);

export const cell = {
  queries: (route, isRefresh) => ({
    about: ['FindCells', { cell: route.name }],
    found: parts[tabOf(route, names)].query(route, isRefresh),
  }),
  draw(route, data) {
    const shown = data.about.cells[0].cell;
    const tab = tabOf(route, names);
    const reserved = (label, part, all) =>
      Number(all) > 0 && [label, percent(part, all), `${size(part)} of ${size(all)}`];
    return [
      heading(shown.name, {
        parent: 'cells',
        state: [stateBadge(shown.state), shown.tags.map((tag) => h('span.tag', tag))],
        actions: cellActions(data.viewer, shown),
      }),
      facts(
        ['Instances', number(shown.instances), `and ${plural(shown.tasks, 'task')}`],
        reserved('Memory reserved', shown.memoryReserved, shown.memory),
        reserved('Disk reserved', shown.diskReserved, shown.disk),
        ['Address', h('span.words', shown.ip), shown.zone && `zone ${shown.zone}`],
        [
          'Can run',
          h('span.words', shown.containers ? 'Processes and images' : 'Processes'),
          h('span.clamp', `belay ${shown.version}`),
        ],
      ),
      tabs(route, names, tab),
      parts[tab].draw(route, data),
    ];
  },
};
