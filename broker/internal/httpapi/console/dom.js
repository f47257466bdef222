// A view is a function from data to elements. Strings only ever become text nodes.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  // What is left out keeps its place, so that its siblings stay put when it appears.
  for (const child of children.flat(Infinity)) element.append(child === false || child == null ? "" : child);
  return element;
}

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// patch makes what is shown look like what is wanted. The elements stay, and with
// them the focus, typed text, selections, animations and a click that is half done.
export function patch(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName || shown.id !== wanted.id) return shown.replaceWith(wanted);
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  for (const { name } of [...shown.attributes]) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  for (const event of ["onclick", "oninput", "onsubmit"]) shown[event] = wanted[event];
  const old = [...shown.childNodes], next = [...wanted.childNodes];
  next.forEach((child, i) => (old[i] ? patch(old[i], child) : shown.append(child)));
  for (const child of old.slice(next.length)) child.remove();
}

// submitted makes a form's handler of a function of its fields.
export const submitted = (handle) => (event) => {
  event.preventDefault();
  handle(Object.fromEntries(new FormData(event.target)));
};

// keepingFocus runs a change of the page. If that removes the element with the focus, the focus goes to the nearest
// landmark around it, which is an element with an id and a tabindex. So it never falls back to the top of the document.
export function keepingFocus(change) {
  const focused = document.activeElement, landmark = focused.closest("[id][tabindex]");
  change();
  if (focused.isConnected) return;
  const heir = document.getElementById(landmark?.id) ?? document.querySelector("[autofocus], main");
  heir.focus({ preventScroll: true });
}
