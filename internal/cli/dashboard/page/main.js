// The page's loop: ask for what the route shows, draw it, and ask again for as long as the tab is in view.
//
// A view has queries(route, again), which names its calls, and draw(route, data), which gets their answers under
// those names, beside the viewer and the summary. It may have every(data), the pause in milliseconds, and logs(route, data).
import { call, forgetSession, loggedIn, logIn, look } from './api.js';
import { closeDialog } from './dialog.js';
import { patch } from './dom.js';
import { listenForKeys } from './keys.js';
import { loginPage } from './login.js';
import { followLogs } from './logs.js';
import { currentRoute } from './route.js';
import { notice, shell } from './shell.js';
import { app } from './views/app.js';
import { apps } from './views/apps.js';
import { cell, cells } from './views/cells.js';
import { endpoints } from './views/endpoints.js';
import { events } from './views/events.js';
import { operation } from './views/operation.js';
import { operations } from './views/operations.js';
import { waiting } from './views/waiting.js';

const views = new Map(Object.entries({
  apps: [apps, app], cells: [cells, cell], operations: [operations, operation], waiting: [waiting], endpoints: [endpoints], events: [events],
}));
const nowhere = { queries: () => ({}), draw: () => notice('There is no such page') };
const viewOf = (route) => views.get(route.section)?.[route.name ? 1 : 0] ?? nowhere;

const root = document.getElementById('root');
const usualPause = 1000;
// During a failover a server holds each call until there is a leader. The page is not live meanwhile.
const lateAfter = 2000;

// state is all that is drawn. Its data answers the queries of its route, and late or lost says that it is not fresh.
let state = {};
let asking = new AbortController();
let timer;
let drawnPath;

function draw() {
  const { route, data, refusal } = state;
  const shown = loggedIn() && route;
  followLogs(shown && data && !document.hidden ? viewOf(route).logs?.(route, data) : null, leave);
  if (!shown) {
    patch(root, loggedIn() ? null : loginPage(state.whyOut, enter));
    if (drawnPath !== 'login') root.querySelector('input')?.focus();
    drawnPath = loggedIn() ? undefined : 'login';
    document.title = 'belay';
    return;
  }
  let content = notice(state.lost ? 'Waiting for the connection' : 'Loading…');
  if (refusal) content = notice(refusal.code === 'not_found' ? 'Not found' : 'This cannot be shown', refusal.message);
  else if (data) content = viewOf(route).draw(route, data);
  patch(root, shell(state, content, logOut));
  document.title = `${root.querySelector('h1').textContent} · belay`;
  if (drawnPath !== route.path && drawnPath !== undefined) {
    closeDialog();
    scrollTo(0, 0);
    root.querySelector('main').focus({ preventScroll: true });
  }
  drawnPath = route.path;
  dispatchEvent(new Event('drawn'));
}

async function refresh() {
  asking.abort();
  clearTimeout(timer);
  if (!loggedIn()) return leave(state.whyOut);
  if (document.hidden && state.route) return draw();
  const { signal } = (asking = new AbortController());
  const route = currentRoute();
  const view = viewOf(route);
  const again = JSON.stringify(route) === JSON.stringify(state.route);
  const arrive = (outcome) => Object.assign(state, { route, data: null, refusal: null }, outcome);
  if (state.route?.path !== route.path) timer = setTimeout(() => { arrive(); draw(); }, 300);
  const lateness = setTimeout(() => { state.late = true; draw(); }, lateAfter);

  let pause = usualPause;
  try {
    state.viewer ??= (await look('GetViewer', {}, signal)).token;
    const queries = Object.entries({ summary: ['GetSummary', {}], ...view.queries(route, again) });
    const answers = await Promise.all(queries.map(async ([name, [method, request]]) => {
      const answer = await look(method, request, signal);
      if (name === 'summary') state.summary = answer;
      return [name, answer];
    }));
    if (signal.aborted) return;
    arrive({ data: { viewer: state.viewer, ...Object.fromEntries(answers) }, lost: null, heard: Date.now() });
    pause = view.every?.(state.data) ?? usualPause;
  } catch (failure) {
    if (signal.aborted) return;
    if (failure.code === 'unauthenticated') return leave(failure.message);
    if (failure.code !== 'unavailable') arrive({ refusal: failure, lost: null });
    else if (state.route?.path === route.path) state.lost = failure.message;
    else arrive({ lost: failure.message });
  } finally {
    clearTimeout(lateness);
  }
  state.late = false;
  clearTimeout(timer);
  timer = setTimeout(refresh, pause);
  draw();
}

// leave shows the login page, and keeps nothing of the cluster.
function leave(why) {
  asking.abort();
  clearTimeout(timer);
  forgetSession();
  closeDialog();
  state = { whyOut: why };
  draw();
}

async function logOut() {
  asking.abort();
  clearTimeout(timer);
  await call('Logout').catch(() => {}); // Nobody has its key any more, so it may as well run out.
  leave();
}

async function enter(credentials) {
  try {
    await logIn(credentials);
    state = {};
  } catch (failure) {
    state.whyOut = failure.message;
  }
  refresh();
}

function navigate() {
  const code = /^#login=(\w+)$/.exec(location.hash)?.[1];
  if (!code) return refresh();
  history.replaceState(null, '', '#/apps');
  return enter({ code });
}

addEventListener('hashchange', navigate);
addEventListener('redraw', draw);
addEventListener('storage', ({ key }) => {
  if (key !== 'belay.session') return;
  state = {}; // Another tab has logged in or out.
  refresh();
});
document.addEventListener('visibilitychange', refresh);
listenForKeys();
navigate();
