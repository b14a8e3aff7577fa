// All that is known of the selected row.

const HELP = `Click a mark, an arrow or a line of the list.

Wheel, + and -     zoom
Drag               move
0                  show the whole run
Up and Down        previous and next event
/                  filter, by words of the text, lane or payload:
                   server "PUT /a" #3 -reads`;

function drawDetails() {
  const [details, row] = [byId("details"), view.selected];
  details.scrollTop = 0;
  if (!row) return details.replaceChildren(element("pre", HELP));
  const heading = element("h2", `${clock(row.at)} on ${printable(lanes[row.lane].name)}`);
  // The report's columns are for a wider screen.
  const words = row === failure ? run.report.replace(/(\S) {3,}/g, "$1  ") : row.text;
  const text = element("pre", printable(words, true));
  details.replaceChildren(tinted(heading, row.kind.tint), text);
  if (row.until !== null) details.append(element("p", fate(row)));
  const link = (label, action) => details.append(Object.assign(element("button", label), { onclick: action }));
  if (row.start !== null) {
    link(rows[row.start].kind.isArrow ? "Go to its send" : "Go to the fault", () => select(rows[row.start]));
  }
  if (row.end !== null) {
    link(row.kind.isArrow ? "Go to its arrival" : "Go to the repair", () => select(rows[row.end]));
  }
  const connection = row.text.match(/^#\d+/)?.[0];
  if (connection) link(`Show only ${connection}`, () => setFilter(connection));
  if (row.payload !== null) details.append(...payloadDetails(row));
}

function fate(row) {
  const [time, isOver] = [span(row.until - row.at), row.until <= lastTime];
  if (!row.kind.isArrow) return isOver ? `It lasts ${time}.` : "It lasts until the run ends.";
  if (row.kind === KINDS.lost) return row.until > row.at ? `It is lost after ${time}.` : "It is lost at once.";
  return isOver ? `It arrives after ${time}.` : "It is still on its way when the run ends.";
}

function payloadDetails(row) {
  const bytes = payloadBytes(row);
  const kept = bytes.length < row.size ? `, of which the page has the first ${bytes.length}` : "";
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const line = [...bytes.subarray(at, at + 16)];
    const hex = line.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const ascii = line.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "."));
    lines.push(`${at.toString(16).padStart(4, "0")}  ${hex.padEnd(47)}  ${ascii.join("")}`);
  }
  const text = element("pre", printable(payloadText(row), true), "payload");
  const dump = element("pre", lines.join("\n"), "wide");
  const isBinary = /[\0-\x08\ufffd]/.test(payloadText(row));
  const [first, second] = isBinary ? [dump, text] : [text, dump];
  const heading = element("p", `Payload, ${row.size} bytes${kept}`);
  return [heading, first, element("p", isBinary ? "As text" : "In hex"), second];
}
