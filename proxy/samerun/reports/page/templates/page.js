"use strict";

// Recorded text enters the document here only, and only as text.
function add(parent, tag, className, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  element.textContent = text.replaceAll("\r\n", "\n").replace(
    /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (character) => {
      const code = character.charCodeAt(0).toString(16);
      return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
    },
  );
  return element;
}

// Indents by token, because JSON.parse would round large numbers and refuse a body that is cut.
function indented(text) {
  if (!/^\s*[[{]\s*(?:["[{]|[-\d.]+,)/.test(text) || text.trim().includes("\n")) return text;
  let depth = 0;
  const line = () => "\n" + "  ".repeat(Math.max(0, Math.min(depth, 20)));
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"?|\{\}|\[\]|[{[\]}]|[,:] */g, (token) => {
    if (token === "{" || token === "[") return depth++, token + line();
    if (token === "}" || token === "]") return depth--, line() + token;
    if (token[0] === ",") return "," + line();
    return token[0] === ":" ? ": " : token;
  });
}

async function unpack() {
  const bytes = Uint8Array.from(atob(document.getElementById("raw").textContent), (one) => one.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).text()).split("\n");
}

function requestBody(lines, entry) {
  const chain = [entry];
  while (chain.at(-1).base >= 0) chain.push(JSON.parse(lines[chain.at(-1).base]));
  return chain.reduceRight(
    (base, { pieces }) => pieces.map((piece) => (typeof piece === "string" ? piece : base.slice(...piece))).join(""),
    "",
  );
}

let unpacked;

async function fill(details) {
  const wire = add(details, "div", "wire");
  const lines = await (unpacked ??= unpack());
  const entry = JSON.parse(lines[details.dataset.raw]);
  for (const [name, head, bodies, cut] of [
    ["Request", entry.requestHead, [requestBody(lines, entry)], entry.requestCut],
    ["Answer", entry.answerHead, [entry.answer, entry.messages], entry.answerCut],
  ]) {
    const side = add(wire, "section", name.toLowerCase());
    side.tabIndex = 0;
    add(side, "span", "label", name);
    add(side, "pre", "head", head.join("\n"));
    for (const body of bodies.filter(Boolean)) add(side, "pre", "body", indented(body));
    if (cut) add(side, "p", "caveat", `Cut here. For all of it: samerun show FILE --step ${details.dataset.step}`);
  }
}

document.addEventListener(
  "toggle",
  ({ target }) => {
    if (target.matches(".raw[open]") && !target.querySelector(".wire")) fill(target);
  },
  true,
);

function go(element, block = "nearest") {
  if (!element) return;
  const run = element.closest("details.run");
  if (run) run.open = true;
  (element.querySelector(":scope > summary, :scope > .raw > summary") ?? element).focus({ preventScroll: true });
  element.scrollIntoView({ block: element.offsetHeight > innerHeight - 150 ? "start" : block });
}

// The nearest match after (or before) the keyboard's place.
function next(selector, backwards = false) {
  const here = document.activeElement.closest(".step, .finding") ?? document.activeElement;
  const all = [...document.querySelectorAll(selector)];
  const side = backwards ? Node.DOCUMENT_POSITION_PRECEDING : Node.DOCUMENT_POSITION_FOLLOWING;
  return (backwards ? all.reverse() : all).find((one) => here.compareDocumentPosition(one) & side);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

const STOPS = "details.run:not([open]) > summary, :is(section.run, .run[open]) > .step";
const stop = (element) => (element?.matches("summary") ? element.focus() : go(element));
const around = (selector) => go(next(selector) ?? document.querySelector(selector), "start");
const KEYS = new Map([
  ["j", () => stop(next(STOPS))],
  ["k", () => stop(next(STOPS, true))],
  ["r", () => document.activeElement.closest(".step")?.querySelector("summary").click()],
  ["d", () => around(".finding")],
  ["f", () => around(".step.failed")],
  ["t", switchTheme],
]);

document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey || event.altKey)) KEYS.get(event.key)?.();
});
document.getElementById("theme").addEventListener("click", switchTheme);

const follow = () => go(document.getElementById(location.hash.slice(1)), "start");
addEventListener("hashchange", follow);
follow();
