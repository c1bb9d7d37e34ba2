// The page's loop: ask for what the route shows, draw it, and ask again for as long as the tab is in view.
//
// A view has these members:
//
//   queries(route, isRefresh)  names its calls
//   draw(route, data)          gets their answers under those names, beside the viewer and the summary
//   interval(data)             optional: the milliseconds between two refreshes
//   logs(route, data)          optional: the logs to follow
import { call, forgetSession, loggedIn, logIn, poll } from './api.js';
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

const views = new Map(
  Object.entries({
    apps: [apps, app],
    cells: [cells, cell],
    operations: [operations, operation],
    waiting: [waiting],
    endpoints: [endpoints],
    events: [events],
  }),
);
const notFoundView = { queries: () => ({}), draw: () => notice('There is no such page') };
const viewOf = (route) => views.get(route.section)?.[route.name ? 1 : 0] ?? notFoundView;

const root = document.getElementById('root');
const defaultInterval = 1000;
// During a failover a server holds each call until there is a leader. The page is not live meanwhile.
const lateAfter = 2000;

// state is all that is drawn. Its data has the answers to its route's queries. If late or lost is set, they are stale.
let state = {};
let inFlight = new AbortController();
let timer;
let drawnPath;

function draw() {
  const { route, data, loadError } = state;
  const shown = loggedIn() && route;
  followLogs(shown && data && !document.hidden ? viewOf(route).logs?.(route, data) : null, endSession);
  if (!shown) {
    patch(root, loggedIn() ? null : loginPage(state.logoutReason, submitLogin));
    if (drawnPath !== 'login') root.querySelector('input')?.focus();
    drawnPath = loggedIn() ? undefined : 'login';
    document.title = 'belay';
    return;
  }
  let content = notice(state.lost ? 'Waiting for the connection' : 'Loading…');
  if (loadError)
    content = notice(loadError.code === 'not_found' ? 'Not found' : 'This cannot be shown', loadError.message);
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
  inFlight.abort();
  clearTimeout(timer);
  if (!loggedIn()) return endSession(state.logoutReason);
  if (document.hidden && state.route) return draw();
  inFlight = new AbortController();
  const { signal } = inFlight;
  const route = currentRoute();
  const view = viewOf(route);
  const isRefresh = JSON.stringify(route) === JSON.stringify(state.route);
  const setOutcome = (outcome) => Object.assign(state, { route, data: null, loadError: null }, outcome);
  if (state.route?.path !== route.path)
    timer = setTimeout(() => {
      setOutcome();
      draw();
    }, 300);
  const lateTimer = setTimeout(() => {
    state.late = true;
    draw();
  }, lateAfter);

  let pause = defaultInterval;
  try {
    state.viewer ??= (await poll('GetViewer', {}, signal)).token;
    const queries = Object.entries({ summary: ['GetSummary', {}], ...view.queries(route, isRefresh) });
    const answers = await Promise.all(
      queries.map(async ([name, [method, request]]) => {
        const answer = await poll(method, request, signal);
        if (name === 'summary') state.summary = answer;
        return [name, answer];
      }),
    );
    if (signal.aborted) return;
    setOutcome({ data: { viewer: state.viewer, ...Object.fromEntries(answers) }, lost: null, lastUpdate: Date.now() });
    pause = view.interval?.(state.data) ?? defaultInterval;
  } catch (failure) {
    if (signal.aborted) return;
    if (failure.code === 'unauthenticated') return endSession(failure.message);
    if (failure.code !== 'unavailable') setOutcome({ loadError: failure, lost: null });
    else if (state.route?.path === route.path) state.lost = failure.message;
    else setOutcome({ lost: failure.message });
  } finally {
    clearTimeout(lateTimer);
  }
  state.late = false;
  clearTimeout(timer);
  timer = setTimeout(refresh, pause);
  draw();
}

// endSession shows the login page, and keeps nothing of the cluster.
function endSession(reason) {
  inFlight.abort();
  clearTimeout(timer);
  forgetSession();
  closeDialog();
  state = { logoutReason: reason };
  draw();
}

async function logOut() {
  inFlight.abort();
  clearTimeout(timer);
  await call('Logout').catch(() => {}); // If this fails the session expires, and nobody has its key.
  endSession();
}

async function submitLogin(credentials) {
  try {
    await logIn(credentials);
    state = {};
  } catch (failure) {
    state.logoutReason = failure.message;
  }
  refresh();
}

function navigate() {
  const code = /^#login=(\w+)$/.exec(location.hash)?.[1];
  if (!code) return refresh();
  history.replaceState(null, '', '#/apps');
  return submitLogin({ code });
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
