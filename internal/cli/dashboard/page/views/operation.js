import { h } from '../dom.js';
import { appLink, callout, cellLink, facts, heading, lines, prose, sentences, stateOf, status, table } from '../parts.js';
import { pageOf } from '../route.js';
import { actorText, between, capital, clock, count, duration, number, operationTitle, sum, word } from '../text.js';
import { eventSubject, eventType } from './events.js';
import { handoversPerPage, timeline } from './timeline.js';

// The receipt is stored when the operation ends. Until then the series has the counts.
function requests({ operation: op, traffic }) {
  if (traffic.unrouted) return [];
  const [served, failed] = op.finishedAt ? [op.served, op.failed] : [traffic.served, traffic.failed].map(sum).map(Math.round);
  const whole = op.finishedAt || !traffic.lost;
  let remark = op.draining ? `${count(op.draining, 'old instance')} still had some` : 'counted by the routers';
  if (!op.finishedAt) remark = whole ? 'so far' : 'since the failover';
  return [
    ['Requests served', number(served), remark],
    ['Requests failed', number(failed), Number(failed) ? status('bad', `${+((100 * failed) / (Number(served) + Number(failed))).toPrecision(2)}% of all`) : whole && Number(served) > 0 && status('ok', 'none lost')],
  ];
}

const notes = (route, { notes: events, operation: op }) => h('section.card',
  h('div.toolbar', h('h2', 'Along the way')),
  table(route, [
    ['At', (event) => duration(between(op.startedAt, event.time)), 'figure quiet'],
    ['Event', eventType, 'tight'],
    ['About', eventSubject, 'tight'],
    ['Detail', (event) => (event.message ? prose(event.message) : event.revision > 0 && `revision ${event.revision}`), ''],
  ], events, (event) => event.seq));

export const operation = {
  queries: (route) => ({ found: ['GetTimeline', { operation: /^\d{1,18}$/.test(route.name) ? route.name : '0', page: pageOf(route, handoversPerPage) }] }),
  every: ({ found }) => (found.behind || !found.operation.finishedAt ? 500 : 1000),
  draw(route, { found }) {
    const op = found.operation;
    const took = op.finishedAt ? between(op.startedAt, op.finishedAt) : found.length;
    const subject = op.app ? appLink(op.app) : op.cell && cellLink(op.cell);
    return [
      heading(operationTitle(op), {
        parent: 'operations', state: stateOf(op.state),
        lead: [`Operation ${op.id}`, subject && [' on ', subject], `, begun at ${clock(op.startedAt)} by ${actorText(op.actor)}`],
      }),
      facts(
        ['Done', number(op.done), `of ${count(op.total, 'instance')}`],
        [op.finishedAt ? 'Took' : 'Running for', duration(took), op.finishedAt && `until ${clock(op.finishedAt)}`],
        ...requests(found)),
      op.error && callout(word(op.state) === 'superseded' ? 'idle' : 'bad', prose(op.error), op.output.length > 0 && lines(op.output)),
      timeline(route, found),
      op.waiting.length > 0 && callout('busy', `${capital(word(op.kind))} is waiting for`, sentences(op.waiting)),
      found.notes.length > 0 && notes(route, found),
    ];
  },
};
