// The keys act on the reader's place. That is the block that was last gone to or clicked, while it is in view, and
// else the first block under the bar at the top.

const BLOCKS = ".title, .table, summary.heading, .finding, .agents, .card, .overlap > summary, .step";
const STOPS = ".step, details:is(.run, .overlap):not([open]) > summary";
const READING_LINE = 90; // pixels from the top: just past the scroll margin, where a block that is gone to begins

let chosen = null;

function isUnfolded(element) {
  const holder = element.matches("summary") ? element.parentElement.parentElement : element.parentElement;
  return !holder.closest("details:not([open])");
}

const unfolded = (selector) => [...document.querySelectorAll(selector)].filter(isUnfolded);

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > READING_LINE && top < innerHeight;
}

function place() {
  if (chosen && isUnfolded(chosen) && isInView(chosen)) return chosen;
  if (scrollY === 0) return document.querySelector(".title");
  return unfolded(BLOCKS).find(isInView) ?? document.querySelector(".title");
}

function unfold(element) {
  const start = element.matches("summary") ? element.parentElement.parentElement : element;
  for (let fold = start.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

// A step has a guessed height until it comes near the view, so a jump moves its own target. Firefox does not always
// make up for that, and the jump is therefore repeated for a few frames, or until the reader scrolls.
let nextJump;
function jumpTo(element, block, frames = 12) {
  cancelAnimationFrame(nextJump);
  element.scrollIntoView({ block });
  if (frames) nextJump = requestAnimationFrame(() => jumpTo(element, block, frames - 1));
}

function go(element, block = "nearest") {
  if (!element) return;
  unfold(element);
  const handle = element.querySelector(":scope:is(.run, .step) > summary, :scope > .raw > summary") ?? element;
  handle.focus({ preventScroll: true });
  chosen = handle.closest(BLOCKS);
  jumpTo(element, element.offsetHeight > innerHeight - 150 ? "start" : block);
}

// The nearest of the elements after (or before) the reader's place.
function next(elements, backwards = false) {
  const here = place();
  const side = backwards ? Node.DOCUMENT_POSITION_PRECEDING : Node.DOCUMENT_POSITION_FOLLOWING;
  return (backwards ? elements.reverse() : elements).find((one) => here.compareDocumentPosition(one) & side);
}

function goRound(selector) {
  const all = [...document.querySelectorAll(selector)];
  go(next(all) ?? all[0], "start");
}

function switchRaw() {
  const step = place().matches(".step") ? place() : unfolded(".step").find(isInView);
  if (!step) return;
  step.querySelector(".raw").toggleAttribute("open");
  go(step);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

const KEYS = new Map([
  ["j", () => go(next(unfolded(STOPS)))],
  ["k", () => go(next(unfolded(STOPS), true))],
  ["r", switchRaw],
  ["d", () => goRound(".finding")],
  ["f", () => goRound(".step.failed")],
  ["t", switchTheme],
]);

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input") || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});
for (const type of ["focusin", "pointerdown"]) {
  document.addEventListener(type, ({ target }) => (chosen = target.closest?.(BLOCKS) ?? chosen));
}
addEventListener("wheel", () => cancelAnimationFrame(nextJump), { passive: true });
document.getElementById("theme").addEventListener("click", switchTheme);

// A link is followed on its click too, since the address may already name its target.
const follow = (hash) => go(document.getElementById(hash.slice(1)), "start");
document.addEventListener("click", ({ target }) => {
  const hash = target.closest("a")?.getAttribute("href");
  if (hash) follow(hash);
});
addEventListener("hashchange", () => follow(location.hash));
addEventListener("load", () => follow(location.hash));
follow(location.hash);
