// Calls to `belay dashboard`. The session's key is in localStorage, which unlike a cookie belongs to one port.

const keyName = 'belay.session';
export const loggedIn = () => localStorage.getItem(keyName) !== null;
const lastAnswers = new Map();

export function forgetSession() {
  localStorage.removeItem(keyName);
  lastAnswers.clear();
}

// ApiError has one of the API's codes. With "unavailable", the same call may succeed later.
export class ApiError extends Error {
  constructor({ error, message }) {
    super(message);
    this.code = error;
  }
}

const toApiError = (error) =>
  error instanceof ApiError
    ? error
    : new ApiError({
        error: 'unavailable',
        message: error.name === 'TimeoutError' ? 'the answer is overdue' : 'cannot reach `belay dashboard`',
      });

async function post(method, request, signal, headers) {
  const response = await fetch(`api/${method}`, {
    method: 'POST',
    credentials: 'omit',
    signal,
    headers: {
      'Content-Type': 'application/json',
      Authorization: `Bearer ${localStorage.getItem(keyName)}`,
      ...headers,
    },
    body: JSON.stringify(request),
  });
  if (response.ok) return response;
  if (response.headers.get('Content-Type') === 'application/json') throw new ApiError(await response.json());
  const text = (await response.text()).trim().slice(0, 200);
  throw new ApiError({ error: 'unavailable', message: `the dashboard answered ${response.status}: ${text}` });
}

export async function call(method, request = {}) {
  try {
    return await (await post(method, request)).json();
  } catch (error) {
    throw toApiError(error);
  }
}

export async function logIn(credentials) {
  localStorage.setItem(keyName, (await call('Login', credentials)).key);
}

const pollTimeout = 8000;

// poll is like call, for a request that is repeated. The server does not resend an answer that has not changed.
export async function poll(method, request, signal) {
  try {
    const last = lastAnswers.get(method);
    const deadline = AbortSignal.any([signal, AbortSignal.timeout(pollTimeout)]);
    const response = await post(method, request, deadline, { 'Belay-Digest': last?.digest ?? '' });
    if (response.status === 204) return last.answer;
    const answer = await response.json();
    lastAnswers.set(method, { digest: response.headers.get('Belay-Digest'), answer });
    return answer;
  } catch (error) {
    throw toApiError(error);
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
        if (message.error) throw new ApiError(message);
        each(message);
      }
    }
  } catch (error) {
    throw toApiError(error);
  }
}
