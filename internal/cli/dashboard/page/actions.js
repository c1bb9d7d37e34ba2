// The buttons that change something. Each asks first, and leads to its operation's timeline. The server decides
// what a token may do; the page only says so beforehand.
import { call } from './api.js';
import { closeDialog, openDialog } from './dialog.js';
import { h } from './dom.js';
import { problem, prose } from './parts.js';
import { href } from './route.js';
import { clock, count, word } from './text.js';

function ask({ title, text, fields, verb, grave, method, request }) {
  let busy = false;
  const form = (why) => h('form.form', { onsubmit },
    h('h2', { id: 'dialog-title' }, title),
    h('p.quiet', prose(text)),
    fields,
    why && problem(why),
    h('div.buttons',
      h('button', { type: 'button', onclick: closeDialog }, 'Cancel'),
      h('button', { class: grave ? 'grave' : 'primary', 'aria-disabled': busy && 'true' }, verb)));
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    const sent = request(event.target.elements);
    busy = true;
    show(form());
    try {
      const { operation } = await call(method, sent);
      closeDialog();
      location.hash = href('operations', operation);
    } catch (failure) {
      busy = false;
      const doubt = failure.code === 'unavailable' ? '. The change may or may not have been stored; the list of operations shows what was.' : '';
      show(form(failure.message + doubt));
    }
  }
  const show = openDialog(form());
}

export const restart = (app, index) => ask({
  title: index === undefined ? `Restart ${app.name}?` : `Restart ${app.name}/${index}?`,
  text: app.kind === 'App'
    ? `Replaces ${index === undefined ? count(app.instances, 'instance') : 'this instance'}, following the app's strategy. An old instance is unrouted before it is signalled.`
    : 'Members stop and start again in turn, each on its own volume, as the app\'s guards allow.',
  verb: 'Restart', method: 'Restart',
  request: () => ({ app: app.name, index }),
});

const scale = (app) => ask({
  title: `Scale ${app.name}`,
  text: `It has ${count(app.instances, 'instance')}. ${app.kind === 'App' ? 'With none, it stops serving.' : 'A member that a scale-down removes may lose its volume.'}`,
  fields: h('label.field', 'Instances', h('input', { name: 'instances', type: 'number', min: 0, max: 2 ** 31 - 1, required: true, placeholder: app.instances })),
  verb: 'Scale', method: 'Scale',
  request: (fields) => ({ app: app.name, instances: fields.instances.valueAsNumber }),
});

const rollBack = (app, others, usual) => ask({
  title: `Roll back ${app.name}?`,
  text: `It is at revision ${app.revision}. Its routes and its number of instances stay as they are.`,
  fields: h('label.field', 'To', h('select', { name: 'revision' }, others.map(({ number, state, createdAt }) =>
    h('option', { value: number, selected: number === usual }, `Revision ${number}: ${word(state)}, from ${clock(createdAt)}`)))),
  verb: 'Roll back', method: 'Rollback',
  request: (fields) => ({ app: app.name, revision: Number(fields.revision.value) }),
});

const drain = (cell) => ask({
  title: `Drain ${cell.name}?`,
  text: `Hands its ${count(cell.instances, 'instance')} over to other cells, and places nothing here until it is uncordoned. Members of stateful apps stop, and wait for it to return.`,
  fields: h('label.check', h('input', { name: 'downtime', type: 'checkbox' }),
    h('span', prose('Go ahead even if that takes an app down (`--allow-downtime`)'))),
  verb: 'Drain', grave: true, method: 'Drain',
  request: (fields) => ({ cell: cell.name, allowDowntime: fields.downtime.checked }),
});

const uncordon = (cell) => ask({
  title: `Uncordon ${cell.name}?`,
  text: 'It takes instances and traffic again, and what is left of its drain is called off.',
  verb: 'Uncordon', method: 'Uncordon',
  request: () => ({ cell: cell.name }),
});

// A button that cannot be used stays in the tab order, so that its reason can be read.
const button = (label, whyNot, onclick) => h('button', {
  key: label, 'aria-disabled': whyNot && 'true', title: whyNot, onclick: whyNot ? null : onclick,
}, label);

const bar = (whyNot, buttons) => h('div.actions', whyNot && h('span.quiet.small', whyNot), buttons);

export const changesApps = (viewer) => word(viewer.role) !== 'read';

export function appActions(viewer, { summary: { app }, revisions, rollbackTo }) {
  const whyNot = changesApps(viewer) ? null : 'A read token only looks';
  const others = revisions.map((each) => each.revision).filter((revision) => revision.number !== app.revision);
  return bar(whyNot, [
    button('Restart', whyNot, () => restart(app)),
    button('Scale', whyNot, () => scale(app)),
    button('Roll back', whyNot ?? (others.length ? null : 'It has no other revision'), () => rollBack(app, others, rollbackTo)),
  ]);
}

export function cellActions(viewer, cell) {
  const whyNot = word(viewer.role) === 'admin' ? null : 'Draining needs an admin token';
  const state = word(cell.state);
  return bar(whyNot, [
    state !== 'up' && button('Uncordon', whyNot, () => uncordon(cell)),
    state !== 'drained' && button('Drain', whyNot, () => drain(cell)),
  ]);
}
