// Calls to `belay dashboard`. The session's key is in localStorage, which unlike a cookie belongs to one port.

const keyName = 'belay.session';
export const loggedIn = () => localStorage.getItem(keyName) !== null;
const lastAnswers = new Map();

export function forgetSession() {
  localStorage.removeItem(keyName);
  lastAnswers.clear();
}

// Failure has one of the API's codes. With "unavailable", the same call may succeed later.
export class Failure extends Error {
  constructor({ error, message }) {
    super(message);
    this.code = error;
  }
}

const asFailure = (error) => (error instanceof Failure ? error : new Failure({
  error: 'unavailable',
  message: error.name === 'TimeoutError' ? 'the answer is overdue' : 'cannot reach `belay dashboard`',
}));

async function post(method, request, signal, headers) {
  const response = await fetch(`api/${method}`, {
    method: 'POST',
    credentials: 'omit',
    signal,
    headers: { 'Content-Type': 'application/json', Authorization: `Bearer ${localStorage.getItem(keyName)}`, ...headers },
    body: JSON.stringify(request),
  });
  if (response.ok) return response;
  if (response.headers.get('Content-Type') === 'application/json') throw new Failure(await response.json());
  throw new Failure({ error: 'unavailable', message: `the dashboard answered ${response.status}: ${(await response.text()).trim().slice(0, 200)}` });
}

export async function call(method, request = {}) {
  try {
    return await (await post(method, request)).json();
  } catch (error) {
    throw asFailure(error);
  }
}

export async function logIn(credentials) {
  localStorage.setItem(keyName, (await call('Login', credentials)).key);
}

const lookPatience = 8000;

// look is call for what is asked again and again. An answer that has not changed is not sent again.
export async function look(method, request, signal) {
  try {
    const last = lastAnswers.get(method);
    const patience = AbortSignal.any([signal, AbortSignal.timeout(lookPatience)]);
    const response = await post(method, request, patience, { 'Belay-Digest': last?.digest ?? '' });
    if (response.status === 204) return last.answer;
    const answer = await response.json();
    lastAnswers.set(method, { digest: response.headers.get('Belay-Digest'), answer });
    return answer;
  } catch (error) {
    throw asFailure(error);
  }
}

// stream hands each of a call's messages to each, until the call ends.
export async function stream(method, request, signal, each) {
  try {
    const reader = (await post(method, request, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ''; ;) {
      const { done, value } = await reader.read();
      if (done) return;
      const lines = (rest + value).split('\n');
      rest = lines.pop();
      for (const message of lines.map((line) => JSON.parse(line))) {
        if (message.error) throw new Failure(message);
        each(message);
      }
    }
  } catch (error) {
    throw asFailure(error);
  }
}
