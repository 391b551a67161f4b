// Searches the reports and every raw call, open or not. Bodies are not decoded: the pattern instead matches each way
// in which JSON or a URL can spell a character, so one pattern both finds a hit and marks it.

const MOST_LISTED = 200;
const MOST_MARKED = 500;
const CONTEXT = 60;
const SPACE = String.raw`(?:\s|\\{1,4}[nrt]|%20|\+)`;

const query = document.getElementById("query");
const hitList = document.getElementById("hits");
const hitCount = document.getElementById("count");

let search = { pattern: null, hits: [], at: -1 };

function spellings(character) {
  const hex = (number, digits) => number.toString(16).padStart(digits, "0");
  const ways = [String.raw`\u{${hex(character.codePointAt(0))}}`];
  if (`"/\\`.includes(character)) ways[0] = String.raw`\\{0,7}` + ways[0];
  for (const one of new Set([character, character.toLowerCase(), character.toUpperCase()])) {
    ways.push(one.split("").map((unit) => String.raw`\\{1,4}u` + hex(unit.charCodeAt(0), 4)).join(""));
    ways.push([...new TextEncoder().encode(one)].map((byte) => "%" + hex(byte, 2)).join(""));
  }
  return `(?:${ways.join("|")})`;
}

// Space beside JSON's punctuation is optional, since a body is shown indented.
function patternOf(text) {
  const source = text.trim().replace(/\s*([,:[\]{}])\s*|(\s+)|./gsu, (character, punctuation, space) => {
    if (punctuation) return `${SPACE}{0,80}${spellings(punctuation)}${SPACE}{0,80}`;
    return space ? `${SPACE}{1,80}` : spellings(character);
  });
  return new RegExp(source, "giu");
}

function readable(text) {
  return text
    .replace(/\\+u([0-9a-f]{4})/gi, (_, code) => String.fromCharCode(parseInt(code, 16)))
    .replace(/(?:\\+[nrt]|\s)+/g, " ")
    .replace(/\\+(["/])/g, "$1");
}

// The first match that `counts`: the words round it, and how many matches come before it.
function firstMatch(text, pattern, counts = () => true) {
  let before = 0;
  for (const { 0: found, index } of text.matchAll(pattern)) {
    const end = index + found.length;
    const start = Math.max(index - CONTEXT, 0);
    if (counts(index, end)) return { before, words: [text.slice(start, index), found, text.slice(end, end + CONTEXT)] };
    before++;
  }
  return null;
}

// A model call repeats its conversation, so a match in its request counts only if it touches text that is new there.
function newTextOf(call) {
  if (!call.repeats) return () => true;
  const spans = [];
  let at = 0;
  for (const piece of call.pieces) {
    if (typeof piece === "string") spans.push([at, (at += piece.length)]);
    else at += piece[1] - piece[0];
  }
  return (start, end) => spans.some(([from, to]) => from < end && start < to);
}

function nameOf(element, part) {
  const cassette = element.closest("details.run")?.querySelector("h2").textContent;
  const step = element.closest(".step")?.querySelector(".number").textContent;
  const recorded = element.matches(".recorded") && "as recorded";
  return [cassette, step && (step === "in" ? "ingress" : `step ${step}`), recorded, part].filter(Boolean).join(", ");
}

function* hitsInReports(pattern) {
  for (const element of document.querySelectorAll(".run > :is(.heading, .note, .finding, .caveat), .agent")) {
    const match = firstMatch(element.textContent, pattern);
    if (match) yield { element, name: nameOf(element, "report"), ...match };
  }
}

function* hitsInCalls(pattern, calls) {
  const elements = new Map([...document.querySelectorAll("[data-raw]")].map((one) => [Number(one.dataset.raw), one]));
  const lastUse = new Map(calls.map((call, number) => [call.base, number]));
  const bases = new Map();
  for (const [number, call] of calls.entries()) {
    const element = elements.get(number);
    const body = bodyAfter(bases.get(call.base) ?? "", call);
    if (lastUse.get(call.base) === number) bases.delete(call.base);
    if (lastUse.has(number)) bases.set(number, body);
    const asked = firstMatch(call.requestHead.join("\n"), pattern) ?? firstMatch(body, pattern, newTextOf(call));
    const answered = firstMatch([...call.answerHead, call.said, call.answer, call.messages].join("\n"), pattern);
    if (asked) yield { element, side: ".request", name: nameOf(element, "request"), ...asked };
    if (answered) yield { element, side: ".answer", name: nameOf(element, "answer"), ...answered };
    yield null; // a chance to let the page breathe
  }
}

function inPageOrder({ element }, other) {
  if (element === other.element) return 0;
  return element.compareDocumentPosition(other.element) & Node.DOCUMENT_POSITION_FOLLOWING ? -1 : 1;
}

function unmark() {
  for (const mark of document.querySelectorAll("main mark")) {
    const holder = mark.parentNode;
    mark.replaceWith(mark.textContent);
    holder.normalize();
  }
}

function markIn(element, pattern) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const ranges = [];
  while (walker.nextNode()) {
    for (const { 0: found, index } of walker.currentNode.data.matchAll(pattern)) {
      if (ranges.length === MOST_MARKED) break;
      const range = new Range();
      range.setStart(walker.currentNode, index);
      range.setEnd(walker.currentNode, index + found.length);
      ranges.push(range);
    }
  }
  for (const range of ranges.toReversed()) range.surroundContents(document.createElement("mark"));
  return [...element.querySelectorAll("mark")];
}

async function showHit(number) {
  const { pattern, hits } = search;
  if (!hits.length) return;
  search.at = (number + hits.length) % hits.length;
  const { element, side, before } = hits[search.at];
  hitCount.textContent = `${search.at + 1} of ${hits.length}`;
  query.blur();
  if (side) await fill(element);
  unfold(element);
  go(element.closest(".step") ?? element, "start");
  unmark();
  const marks = markIn(side ? element.querySelector(side) : element, pattern);
  const mark = marks[before] ?? marks.at(-1);
  if (!mark) return;
  unfold(mark);
  jumpTo(mark, "center");
}

function listHits(hits, calls) {
  for (const [number, { name, words }] of hits.slice(0, MOST_LISTED).entries()) {
    const button = add(hitList, "button", "hit");
    add(button, "span", "label", name);
    for (const [index, text] of words.entries()) add(button, index === 1 ? "mark" : "span", "", readable(text));
    button.addEventListener("click", () => showHit(number));
  }
  if (hits.length > MOST_LISTED) add(hitList, "p", "label", `${hits.length - MOST_LISTED} more, which n goes on to`);
  const cut = calls.filter((call) => call.requestCut || call.answerCut).length;
  if (cut) add(hitList, "p", "caveat", `Calls too long for this page, and searched only in part: ${cut}`);
  hitCount.textContent = hits.length === 1 ? "1 hit" : `${hits.length || "no"} hits`;
}

async function find() {
  const own = (search = { pattern: patternOf(query.value), hits: [], at: -1 });
  hitList.replaceChildren();
  unmark();
  hitCount.textContent = query.value.trim() && "searching…";
  if (!query.value.trim()) return;
  const calls = await rawCalls();
  const hits = [...hitsInReports(own.pattern)];
  let breathed = performance.now();
  for (const hit of hitsInCalls(own.pattern, calls)) {
    if (hit) hits.push(hit);
    if (performance.now() - breathed > 30) {
      await new Promise((wake) => setTimeout(wake));
      breathed = performance.now();
    }
    if (search !== own) return;
  }
  if (search !== own) return;
  own.hits = hits.sort(inPageOrder);
  listHits(own.hits, calls);
}

let finding = Promise.resolve();
query.addEventListener("input", () => (finding = find()));
query.addEventListener("keydown", (event) => {
  if (event.key === "Escape") query.blur();
  if (event.key !== "Enter") return;
  event.preventDefault(); // or the key would go on to close the raw call that gets the focus
  finding.then(() => showHit(search.at + 1));
});
// The list shows while the focus is within the search, and Safari gives a clicked button none.
hitList.addEventListener("mousedown", (event) => event.preventDefault());

KEYS.set("/", () => (query.focus(), query.select()));
KEYS.set("n", () => showHit(search.at + 1));
KEYS.set("N", () => showHit(Math.max(search.at, 0) - 1));
