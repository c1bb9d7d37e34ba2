import { h } from '../dom.js';
import { appLink, heading, list, none, status } from '../parts.js';
import { pageOf } from '../route.js';
import { capitalize, enumWord, number } from '../text.js';

function users({ endpoint, users: all }) {
  if (!all) return enumWord(endpoint.kind) === 'ingress' ? h('span.quiet', 'Clients, through the routers') : none();
  const user = (name) => (/^[^ /]+\/\d+$/.test(name) ? appLink(name.split('/')[0], name) : h('span', name));
  return h(
    'span.chips',
    endpoint.usedBy.map(user),
    all > endpoint.usedBy.length && h('span.quiet', `+${number(all - endpoint.usedBy.length)}`),
  );
}

export const endpointList = (route, { found }) =>
  list(route, {
    label: 'Filter endpoints',
    rows: found.endpoints,
    total: found.total,
    key: ({ endpoint }) => `${endpoint.app} ${endpoint.kind} ${endpoint.name}`,
    nothing: ['No endpoints', 'An app gets them from its `routes`, and from references such as `${app.db}`.'],
    columns: [
      ['Endpoint', ({ endpoint }) => endpoint.name, 'name wide'],
      ['Kind', ({ endpoint }) => capitalize(enumWord(endpoint.kind)), 'tight quiet'],
      !route.name && ['App', ({ endpoint }) => appLink(endpoint.app), 'named'],
      [
        'Address',
        ({ endpoint }) =>
          endpoint.address && endpoint.address !== endpoint.name ? h('span.mono', endpoint.address) : none(),
        'quiet route',
      ],
      [
        'State',
        ({ endpoint }) => (endpoint.wanted ? status('ok', 'Wanted') : status('warn', 'Kept for its users')),
        'tight',
      ],
      ['Used by', users, 'long'],
    ],
  });

export const endpoints = {
  queries: (route) => ({ found: ['FindEndpoints', { page: pageOf(route) }] }),
  interval: () => 3000,
  draw: (route, data) => [
    heading('Endpoints', { lead: 'Each stays for as long as it is wanted, or something that may still run uses it.' }),
    endpointList(route, data),
  ],
};
