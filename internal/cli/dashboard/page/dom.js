// Views describe elements with h, and patch makes the document match. It changes only what differs, so focus,
// selection and scroll stay. Text only ever becomes a text node or an attribute's value.
import { visible } from './text.js';

const svgTags = new Set(['svg', 'path']);

// h describes an element, as in h('a.name', { href }, 'web'). The props may be left out. Among them, key tells
// siblings apart, style holds CSS properties, and onclick and the like are listeners.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  const all = [...classes, props.class].filter(Boolean).join(' ');
  return new Description(tag, { ...props, class: all || null }, rest);
}

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

// rendered has the props and the key that each node was last given.
const rendered = new WeakMap();

function selected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

const inUse = (node) => node.contains(document.activeElement) || selected(node);

export function patch(parent, children) {
  // A password manager or a translator may have added nodes, which have no key.
  const present = [...parent.childNodes];
  const old = new Map(present.map((node) => [rendered.get(node)?.key, node]));
  const wanted = new Set();
  // A child without a key is identified by its position. An absent sibling still takes up a position.
  const gather = (child, place) => {
    if (Array.isArray(child)) return child.forEach((each, i) => gather(each, `${place}.${i}`));
    if (child === null || child === undefined || child === false || child === '') return;
    const key = `${child.tag} ${child.props?.key === undefined ? place : `=${child.props.key}`}`;
    wanted.add(update(old.get(key), child, key));
    old.delete(key);
  };
  gather(children, '');

  // A row that has gone stays, dimmed, for as long as it has the focus or a selection.
  const lingering = new Set();
  for (const node of present.filter((each) => !wanted.has(each))) {
    if (node.matches?.('tbody > tr') && inUse(node)) {
      node.classList.add('gone');
      lingering.add(node);
    } else {
      node.remove();
    }
  }
  let cursor = parent.firstChild;
  for (const node of wanted) {
    while (lingering.has(cursor)) cursor = cursor.nextSibling;
    // Moving a node would take its focus, so the others make way.
    if (node !== cursor && node.parentNode === parent && inUse(node)) {
      const passed = [];
      for (; cursor !== node; cursor = cursor.nextSibling) passed.push(cursor);
      node.after(...passed);
    }
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

function update(existing, description, key) {
  if (!(description instanceof Description)) {
    const text = visible(String(description));
    const node = existing ?? document.createTextNode(text);
    if (node.data !== text && !selected(node)) node.data = text;
    rendered.set(node, { key });
    return node;
  }
  const { tag, props, children } = description;
  const node =
    existing ??
    (svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag));
  const before = rendered.get(node)?.props ?? {};
  if (node.classList.contains('gone')) node.classList.remove('gone');
  for (const name in { ...before, ...props }) {
    if (name !== 'key' && (props[name] !== before[name] || name === 'value'))
      set(node, name, props[name], before[name]);
  }
  rendered.set(node, { key, props });
  patch(node, children);
  return node;
}

function set(node, name, value, before) {
  if (name.startsWith('on')) {
    node[name] = value;
  } else if (name === 'style') {
    for (const property in { ...before, ...value }) {
      if (value?.[property] !== before?.[property]) node.style.setProperty(property, value?.[property] ?? '');
    }
  } else if (name === 'value' && node instanceof HTMLInputElement) {
    if (node !== document.activeElement) node.value = value ?? '';
  } else if (value === null || value === undefined || value === false) {
    node.removeAttribute(name);
  } else {
    node.setAttribute(name, value === true ? '' : visible(String(value)));
  }
}
