// Builds and updates elements. Strings only ever become text nodes, never markup.

const byId = (id) => document.getElementById(id);
const nodes = (children) =>
  children.flat(3).filter(Boolean).map((child) => (child instanceof Node ? child : new Text(child)));

// make("p.dim", { title: "a tip" }, "text"). The properties are optional; `key` tells siblings apart for `patch`.
function make(selector, ...children) {
  const [tag, ...classes] = selector.split("."), node = document.createElement(tag);
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.classList.add(...classes.filter(Boolean));
  node.append(...nodes(children));
  return node;
}

// Makes the children of `parent` equal to `wanted`, and touches only what differs. So focus, selection, scrolling,
// typed text and unfolded parts survive.
function patch(parent, ...wanted) {
  const identity = (node) => `${node.nodeName} ${node.key ?? ""}`, present = new Map();
  for (const node of parent.childNodes) {
    if (!present.get(identity(node))?.push(node)) present.set(identity(node), [node]);
  }
  const children = nodes(wanted).map((fresh) => update(present.get(identity(fresh))?.shift(), fresh));
  for (const unused of [...present.values()].flat()) unused.remove();
  // To move a node would drop its focus and selection, so the others move around it.
  const selection = getSelection(), inUse = selection.isCollapsed ? document.activeElement : selection.anchorNode;
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next || child.contains(inUse)) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function update(node, fresh) {
  if (!node) return fresh;
  if (node instanceof Text) return updateText(node, fresh.data);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.onclick = fresh.onclick;
  if (fresh.chart) node.chart = fresh.chart;
  else patch(node, ...fresh.childNodes);
  return node;
}

function updateText(node, text) {
  const old = node.data, most = Math.min(old.length, text.length);
  let head = 0, tail = 0;
  while (head < most && old[head] === text[head]) head++;
  while (tail < most - head && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  if (old !== text) node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
  return node;
}

// Text with a button that copies it. Over plain HTTP there is no navigator.clipboard, so it copies a selection.
function copyable(text) {
  const onclick = ({ currentTarget: button }) => {
    getSelection().selectAllChildren(button.previousSibling);
    if (document.execCommand("copy")) button.firstChild.data = "Copied";
    setTimeout(() => (button.firstChild.data = "Copy"), 1500);
  };
  return make("div.copyable", make("code", text), make("button", { type: "button", onclick }, "Copy"));
}
