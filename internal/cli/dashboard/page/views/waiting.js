import { h } from '../dom.js';
import { ago, appLink, heading, list, none, sentences } from '../parts.js';
import { pageOf } from '../route.js';
import { operationLink, progress } from './operations.js';

function subject({ task, app, operation }) {
  if (task) return [task, h('span.tag', 'task')];
  return app ? appLink(app) : operationLink(operation);
}

function during({ app, operation }, now) {
  if (!operation) return none();
  return h(
    'div.stack',
    app && operationLink(operation),
    progress(operation),
    h('span.quiet.small', 'began ', ago(operation.startedAt, now)),
  );
}

export const waiting = {
  queries: (route) => ({ found: ['FindWaits', { page: pageOf(route) }] }),
  draw: (route, { found, summary }) => [
    heading('Waiting', { lead: 'Whatever is not yet as it should be, and why.' }),
    list(route, {
      label: 'Filter reasons',
      rows: found.waits,
      total: found.total,
      key: (wait) => `${wait.task} ${wait.app || wait.operation?.id}`,
      nothing: ['Nothing is waiting', 'No app, task or operation is held up.'],
      columns: [
        ['What', subject, 'name top'],
        ['Waits for', (wait) => sentences(wait.waiting), 'long top'],
        ['Operation', (wait) => during(wait, summary.time), 'tight top'],
      ],
    }),
  ],
};
