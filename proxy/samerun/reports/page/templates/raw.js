"use strict";

// Unpacks the raw calls (see raw.py), and shows one when it is opened.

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
  return (await new Response(stream).text()).split("\n").slice(0, -1).map((line) => JSON.parse(line));
}

let unpacked;
const rawCalls = () => (unpacked ??= unpack());

function bodyAfter(base, call) {
  return call.pieces.map((piece) => (typeof piece === "string" ? piece : base.slice(...piece))).join("");
}

function requestBody(calls, call) {
  const chain = [call];
  while (chain.at(-1).base >= 0) chain.push(calls[chain.at(-1).base]);
  return chain.reduceRight(bodyAfter, "");
}

async function fill(details) {
  const calls = await rawCalls();
  if (details.querySelector(".wire")) return;
  const wire = add(details, "div", "wire");
  const call = calls[details.dataset.raw];
  for (const [name, head, said, bodies, cut] of [
    ["Request", call.requestHead, "", [requestBody(calls, call)], call.requestCut],
    ["Answer", call.answerHead, call.said, [call.answer, call.messages], call.answerCut],
  ]) {
    const side = add(wire, "section", name.toLowerCase());
    side.tabIndex = 0;
    add(side, "span", "label", name);
    add(side, "pre", "head", head.join("\n"));
    if (said) add(side, "pre", "said", said).title = "The stream’s text, put together";
    for (const body of bodies.filter(Boolean)) add(side, "pre", "body", indented(body));
    if (cut) add(side, "p", "caveat", `Cut here. For all of it: ${details.dataset.whole}`);
  }
}

document.addEventListener("toggle", ({ target }) => target.matches(".raw[open]") && fill(target), true);
