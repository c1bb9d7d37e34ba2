// The fragment says all that is shown, as in #/apps/web?tab=logs, so every view can be linked to.

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function currentRoute() {
  const [, path, query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash);
  const [section = 'apps', name = ''] = path.split('/').filter(Boolean).map(decode);
  return { section, name, path: `${section}/${name}`, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(section, name = '', params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => (value ?? '') !== '')).toString();
  return `#/${section}${name && `/${encodeURIComponent(name)}`}${query && `?${query}`}`;
}

// setParams changes some of the route's parameters, with no new entry in the browser's history.
export function setParams(changes) {
  const { section, name, params } = currentRoute();
  location.replace(href(section, name, { ...params, ...changes }));
}

// parseWhole reads a parameter that should be a number from zero, and is undefined if it is not.
export const parseWhole = (text) => (/^\d{1,9}$/.test(text) ? Number(text) : undefined);

export const pageSize = 50;
export const offsetOf = (route) => parseWhole(route.params.from) ?? 0;
export const pageOf = (route, limit = pageSize) => ({ offset: offsetOf(route), limit, filter: route.params.q ?? '' });

// redraw asks for the page to be drawn again, from the answers that it has.
export const redraw = () => dispatchEvent(new Event('redraw'));
