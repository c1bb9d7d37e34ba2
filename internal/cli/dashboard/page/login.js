import { h } from './dom.js';
import { problem, prose } from './parts.js';

export function loginPage(reason, submitLogin) {
  const onsubmit = (event) => {
    event.preventDefault();
    submitLogin({ token: event.target.elements.token.value });
  };
  return h(
    'main.login',
    { key: 'login' },
    h(
      'form.card',
      { onsubmit },
      h('p.brand', h('img', { src: 'icon.svg', alt: '' }), 'belay'),
      h('h1', 'Log in'),
      h(
        'p.quiet',
        prose('Open the link that `belay dashboard` printed, or give a token. You can do here what that token can.'),
      ),
      h(
        'label.field',
        'Token',
        h('input', { name: 'token', type: 'password', required: true, autocomplete: 'off', placeholder: 'belay1_…' }),
      ),
      reason && problem(reason),
      h('button.primary', 'Log in'),
      h('p.quiet.small', prose('An admin makes one with `belay token create`.')),
    ),
  );
}
