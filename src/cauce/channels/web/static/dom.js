// Making and placing elements. Text only ever becomes a text node.

export const $ = (id) => document.getElementById(id);

export const hasTouchOnly = () => matchMedia("(hover: none) and (pointer: coarse)").matches;

export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) element.append(child);
  return element;
}

export function button(label, onclick, className = "") {
  return el("button", { type: "button", className, onclick }, label);
}

// Unlike replaceChildren, it leaves in place what is there already, with its focus.
function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) {
    if (!wanted.has(child)) child.remove();
  }
  const focused = document.activeElement;
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focused !== document.activeElement && focused.isConnected)
    focused.focus({ preventScroll: true });
}

// Returns a function that shows a list of plain values. One that has not changed keeps its element.
export function keyedList(parent, draw) {
  let drawn = new Map();
  return (values) => {
    const before = drawn;
    drawn = new Map();
    for (const value of values) {
      const key = JSON.stringify(value);
      drawn.set(key, before.get(key) ?? draw(value));
    }
    setChildren(parent, [...drawn.values()]);
  };
}

const onceInView = new WeakMap();
const inView = new IntersectionObserver((sightings) => {
  for (const { target, isIntersecting } of sightings) {
    if (!isIntersecting) continue;
    inView.unobserve(target);
    onceInView.get(target)();
  }
});

// Calls `action` once, when the element is in view.
export function whenInView(element, action) {
  onceInView.set(element, action);
  inView.observe(element);
}

export function growToFit(textarea) {
  textarea.style.height = "auto";
  textarea.style.height = `${textarea.scrollHeight + textarea.offsetHeight - textarea.clientHeight}px`;
}

// While an input method is open, Enter and Esc are its own. Safari says so only by the key's code.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

// On a phone there is no Shift, so Enter breaks the line.
export function submitOnEnter(textarea) {
  textarea.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || isComposing(event) || hasTouchOnly()) return;
    event.preventDefault();
    textarea.form.requestSubmit();
  });
}

// Says what went wrong, in a banner above the conversation. With no text, it closes that.
export function showBanner(problem) {
  $("problem").hidden = !problem;
  $("problem-text").textContent = problem ?? "";
}

export const showIfFails = (work) => work.catch((error) => showBanner(error.message));
