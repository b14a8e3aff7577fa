// The run's rows, and which of them the filter lets through. The run's text reaches the page only
// as text nodes and on the canvas, never as markup.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("run").textContent);

// Each kind's switch, colour and shape. The loud ones are drawn last, and labelled first.
const KINDS = {
  thread: { group: "Threads", tint: "thread", shape: "tick" },
  socket: { group: "Sockets", tint: "socket", shape: "dot" },
  disk: { group: "Disk", tint: "disk", shape: "square" },
  message: { group: "Messages", tint: "message", shape: "dot", isArrow: true },
  lost: { group: "Messages", tint: "failure", shape: "dot", isArrow: true },
  log: { group: "Logs", tint: "log", shape: "square" },
  warning: { group: "Logs", tint: "fault", shape: "square" },
  error: { group: "Logs", tint: "failure", shape: "diamond", isLoud: true },
  preemption: { group: "Threads", tint: "fault", shape: "tick" },
  fault: { group: "Faults", tint: "fault", shape: "diamond", isLoud: true },
  halt: { group: "Faults", tint: "fault", shape: "diamond", isLoud: true },
  repair: { group: "Faults", tint: "repair", shape: "diamond", isLoud: true },
  failure: { tint: "failure", shape: "cross", isLoud: true },
};

// Threads of one host and name are told apart by a number.
const namesakes = new Map();
const lanes = run.lanes.map(([host, name]) => {
  if (name === null) return { host, thread: null, name: run.hosts[host] };
  const count = (namesakes.get(`${host}/${name}`) ?? 0) + 1;
  namesakes.set(`${host}/${name}`, count);
  const thread = count > 1 ? `${name} (${count})` : name;
  return { host, thread, name: `${run.hosts[host]}/${thread}` };
});

const rows = run.rows.map(([at, lane, kind, text, payload, size, to, until, end], index) => (
  { index, at, lane, kind: KINDS[kind], text, payload, size, to, until, end, start: null, x: 0 }
));
for (const row of rows) {
  if (row.end !== null) rows[row.end].start = row.index;
}
const lastTime = rows.at(-1)?.at ?? 0;
const failure = run.report === null ? null : rows.at(-1);

const view = {
  shown: rows,
  selected: null,
  hiddenGroups: new Set(),
  foldedHosts: new Set(),
  // The stretch of the axis that the chart shows.
  from: 0,
  to: 1,
};

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const payloadTexts = [];

function payloadBytes(row) {
  const hex = run.payloads[row.payload];
  const nibble = (at) => (hex.charCodeAt(at) & 15) + (hex.charCodeAt(at) >> 6) * 9;
  return new Uint8Array(hex.length / 2).map((_, at) => nibble(2 * at) * 16 + nibble(2 * at + 1));
}

function payloadText(row) {
  return row.payload === null ? "" : (payloadTexts[row.payload] ??= decoder.decode(payloadBytes(row)));
}

// Spells out what would be invisible, or would reorder the text around it.
function printable(text, keepLines = false) {
  return text.replace(/[\p{Cc}\p{Cf}\u2028\u2029]/gu, (character) => {
    if (character === "\n") return keepLines ? "\n" : "\\n";
    const code = character.codePointAt(0).toString(16);
    const numbered = code.length > 2 ? `\\u{${code}}` : `\\x${code.padStart(2, "0")}`;
    return { "\r": "\\r", "\t": "\\t" }[character] ?? numbered;
  });
}

function oneLine(text, most) {
  return printable(text.slice(0, most)) + (text.length > most ? "…" : "");
}

// The text for a label. A panic's message follows the line that says where it happened.
function gist(row) {
  return row.kind.isLoud ? row.text.replace(/^panicked.*:\n/, "").replace(/\n */g, "  ") : row.text;
}

// A row in a line, with the start of its payload unless its text has that.
function summary(row, most) {
  const quotes = row.payload !== null && !row.text.includes('"');
  return oneLine(quotes ? `${row.text} "${payloadText(row).slice(0, most)}"` : gist(row), most);
}

function clock(nanos) {
  return `${(Math.floor(nanos / 1e3) / 1e6).toFixed(6)} s`;
}

function span(nanos) {
  const units = [[3600e9, "h"], [60e9, "min"], [1e9, "s"], [1e6, "ms"], [1e3, "µs"]];
  const [size, unit] = units.find(([size]) => nanos >= size) ?? [1, "ns"];
  return `${Number((nanos / size).toPrecision(3))} ${unit}`;
}

// The place of the first item for which `isPast` holds, as it does for all after it.
function firstWhere(items, isPast) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

// A row must have every word or "quoted phrase", and none that follows a minus.
function parseFilter(query) {
  return [...query.matchAll(/(-?)(?:"([^"]+)"|(\S+))/g)].map(([, minus, phrase, word]) => {
    const term = phrase ?? word;
    // Connection #1 is not #12.
    const ending = /^(#|datagram )\d+$/.test(term) ? "(?!\\d)" : "";
    const pattern = new RegExp(term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + ending, "i");
    return { pattern, isWanted: !minus };
  });
}

function filterRows(query) {
  const terms = parseFilter(query);
  const has = (row, pattern) =>
    pattern.test(row.text) || pattern.test(lanes[row.lane].name) || pattern.test(payloadText(row));
  return rows.filter((row) => !view.hiddenGroups.has(row.kind.group)
    && terms.every(({ pattern, isWanted }) => has(row, pattern) === isWanted));
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function tinted(node, tint) {
  node.style.setProperty("--tint", `var(--${tint})`);
  return node;
}
