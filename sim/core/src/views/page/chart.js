// The lanes, and the overview above them. Marks and arrows that would fall on the same pixels are
// drawn once, so a frame costs little more than a pass over the rows in view.

const RULER_HEIGHT = 22;
const FONT = "11px system-ui, sans-serif";

const chart = {
  laneHeight: 30,
  // For each lane, its place from the top. A folded host's threads share its place.
  places: [],
  // The lane in each place.
  stack: [],
  // Rows that stretch along the axis: messages and outages.
  stretches: [],
  // What the last frame drew, for the pointer to find.
  marks: [],
  arrows: [],
  isPending: false,
};

function stackLanes() {
  const used = new Set();
  for (const row of view.shown) used.add(row.lane).add(lanes[row.lane].host).add(row.to);
  const isUsed = (lane) => view.shown.length === rows.length || used.has(lane);
  const order = [...lanes.keys()].filter(isUsed).sort((a, b) => lanes[a].host - lanes[b].host || a - b);
  const labels = document.createDocumentFragment();
  [chart.places, chart.stack] = [[], []];
  for (const lane of order) {
    const { host, thread, name } = lanes[lane];
    const isFolded = view.foldedHosts.has(host);
    if (thread === null || !isFolded) {
      const label = element(thread === null ? "button" : "div", printable(thread ?? name), "lane");
      label.title = name;
      if (thread === null) {
        label.setAttribute("aria-expanded", !isFolded);
        label.onclick = () => {
          toggle(view.foldedHosts, host);
          stackLanes();
        };
      }
      labels.append(label);
      chart.stack.push(lane);
    }
    chart.places[lane] = chart.stack.length - 1;
  }
  byId("lanes").replaceChildren(labels);
  // A few lanes get more room for their arrows.
  chart.laneHeight = Math.max(30, Math.min(56, Math.floor((innerHeight * 0.47) / chart.stack.length)));
  byId("lanes").style.setProperty("--lane", `${chart.laneHeight}px`);
  chart.stretches = view.shown.filter((row) => row.until !== null);
  redraw();
}

function toggle(set, member) {
  if (!set.delete(member)) set.add(member);
}

function redraw() {
  if (chart.isPending) return;
  chart.isPending = true;
  requestAnimationFrame(() => {
    chart.isPending = false;
    drawChart();
    drawOverview();
    const [from, to] = [timeAt(view.from), timeAt(view.to)];
    byId("range").textContent = `${span(to - from)} from ${clock(from)}`;
  });
}

// A cleared canvas at the screen's resolution, with the colours of the page's theme.
function begin(id) {
  const canvas = byId(id);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  const [style, colours] = [getComputedStyle(canvas), {}];
  const use = (tint, alpha = 1) => {
    pen.fillStyle = pen.strokeStyle = colours[tint] ??= style.getPropertyValue(`--${tint}`);
    pen.globalAlpha = alpha;
  };
  return { pen, use, width, height };
}

function drawChart() {
  const frame = begin("chart");
  const top = RULER_HEIGHT - byId("lanes").scrollTop;
  frame.x = (x) => shareOf(x) * frame.width;
  frame.top = (place) => top + place * chart.laneHeight;
  // A mark sits low in its lane, under its label.
  frame.baseline = (place) => frame.top(place) + (chart.laneHeight >> 1) + 5;
  frame.y = (lane) => frame.baseline(chart.places[lane]);
  const stretches = chart.stretches.filter((row) => row.x <= view.to && row.endX >= view.from);
  drawLanes(frame);
  drawOutages(frame, stretches.filter((row) => !row.kind.isArrow));
  drawArrows(frame, stretches.filter((row) => row.kind.isArrow));
  drawMarks(frame);
  drawLabels(frame);
  drawSelection(frame);
  drawRuler(frame);
}

function drawLanes({ pen, use, width, height, top, baseline }) {
  chart.stack.forEach((lane, place) => {
    if (top(place + 1) < 0 || top(place) > height) return;
    if (lanes[lane].thread === null) {
      use("panel");
      pen.fillRect(0, top(place), width, chart.laneHeight);
      use("rule");
      pen.fillRect(0, top(place), width, 1);
    }
    use("rule", 0.6);
    pen.fillRect(0, baseline(place), width, 1);
  });
}

// An outage shades the lanes that it names, or all of a host that has stopped.
function drawOutages({ pen, use, width, x, top }, outages) {
  use("fault", 0.13);
  for (const row of outages) {
    const [left, right] = [Math.max(0, x(row.x)), Math.min(width, x(row.endX))];
    const count = row.kind === KINDS.halt ? chart.stack.filter((lane) => lanes[lane].host === row.lane).length : 1;
    for (const lane of row.to === null ? [row.lane] : [row.lane, row.to]) {
      pen.fillRect(left, top(chart.places[lane]), right - left, count * chart.laneHeight);
    }
  }
}

function arrowOf({ x, y }, row) {
  const arrow = { row, x0: x(row.x), y0: y(row.lane), x1: x(row.endX), y1: y(row.to) };
  if (row.kind === KINDS.lost) {
    arrow.x1 = Math.max(arrow.x1, arrow.x0 + 8);
    arrow.y1 = (arrow.y0 + arrow.y1) / 2;
  }
  return arrow;
}

function drawArrows(frame, messages) {
  // The more there are, the coarser the grid on which they count as the same.
  const grid = Math.min(16, 1 + messages.length / 500);
  const latest = new Map();
  chart.arrows = [];
  for (const row of messages) {
    const route = (row.lane * lanes.length + row.to) * 2 + (row.kind === KINDS.lost);
    const [start, end, last] = [frame.x(row.x), frame.x(row.endX), latest.get(route)];
    if (last && start - last.start < grid && Math.abs(end - last.end) < grid) continue;
    latest.set(route, { start, end });
    const arrow = arrowOf(frame, row);
    const isInView = Math.max(arrow.y0, arrow.y1) > 0 && Math.min(arrow.y0, arrow.y1) < frame.height;
    if (isInView) chart.arrows.push(arrow);
  }
  const alpha = chart.arrows.length > 150 ? 0.35 : 0.85;
  const stride = Math.ceil(chart.arrows.length / 3000);
  chart.arrows = chart.arrows.filter((_, place) => place % stride === 0);
  for (const arrow of chart.arrows) drawArrow(frame, arrow, alpha);
}

function drawArrow({ pen, use }, { row, x0, y0, x1, y1 }, alpha) {
  const isLost = row.kind === KINDS.lost;
  use(row.kind.tint, alpha);
  pen.setLineDash(isLost && x1 - x0 < 5000 ? [4, 3] : []);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.stroke();
  pen.setLineDash([]);
  if (isLost) return drawShape(pen, "cross", x1, y1, 3);
  const angle = Math.atan2(y1 - y0, x1 - x0);
  const back = (length, turn) => [x1 - length * Math.cos(angle + turn), y1 - length * Math.sin(angle + turn)];
  pen.beginPath();
  for (const corner of [back(2, 0), back(11, 0.3), back(11, -0.3)]) pen.lineTo(...corner);
  pen.fill();
}

function drawShape(pen, shape, x, y, size) {
  if (shape === "tick") return pen.fillRect(x - 1, y - size - 2, 2, 2 * size + 4);
  if (shape === "square") return pen.fillRect(x - size, y - size, 2 * size, 2 * size);
  pen.beginPath();
  if (shape === "cross") {
    for (const side of [-size, size]) {
      pen.moveTo(x - size, y + side);
      pen.lineTo(x + size, y - side);
    }
    return pen.stroke();
  }
  if (shape === "dot") pen.arc(x, y, size, 0, 2 * Math.PI);
  else for (const [dx, dy] of [[0, -1], [1, 0], [0, 1], [-1, 0]]) pen.lineTo(x + dx * size, y + dy * size);
  pen.fill();
}

function drawMarks({ pen, use, height, x, y }) {
  const first = firstWhere(view.shown, (row) => row.x >= view.from);
  const last = firstWhere(view.shown, (row) => row.x > view.to);
  const latest = new Map(Object.values(KINDS).map((kind) => [kind, []]));
  chart.marks = [];
  for (let place = first; place < last; place++) {
    const row = view.shown[place];
    const [atX, atY, ofKind] = [x(row.x), y(row.lane), latest.get(row.kind)];
    if (atY < 0 || atY > height || atX - ofKind[row.lane] < 3) continue;
    ofKind[row.lane] = atX;
    chart.marks.push({ row, x: atX, y: atY });
  }
  for (const kind of latest.keys()) {
    use(kind.tint);
    pen.lineWidth = kind === KINDS.failure ? 3 : 1;
    for (const mark of chart.marks) {
      if (mark.row.kind === kind) drawShape(pen, kind.shape, mark.x, mark.y, kind.isLoud ? 6 : 2.5);
    }
  }
  pen.lineWidth = 1;
}

// Labels whatever has room, the most telling kinds first.
function drawLabels({ pen, use, width }) {
  const taken = new Map();
  const rank = ({ kind, payload }) => kind === KINDS.failure ? 0 : kind.isLoud && kind.tint === "fault" ? 1
    : kind.isLoud ? 2 : kind.group === "Logs" ? 3 : kind.isArrow && payload !== null ? 4 : 5;
  const worst = chart.marks.length > 400 ? 2 : 5;
  const marks = chart.marks.filter((mark) => rank(mark.row) <= worst);
  for (const { row, x, y } of marks.sort((a, b) => rank(a.row) - rank(b.row))) {
    if (!taken.has(y)) taken.set(y, []);
    if (taken.get(y).some(([left, right]) => left - 20 < x && x < right && !row.kind.isLoud)) continue;
    const text = rank(row) === 4 ? `"${oneLine(payloadText(row), 24)}"` : oneLine(gist(row), 48);
    pen.font = row.kind.isLoud ? `600 ${FONT}` : FONT;
    const length = pen.measureText(text).width;
    const left = Math.max(2, Math.min(x - 4, width - length - 4));
    if (taken.get(y).some(([from, to]) => from < left + length + 10 && left < to + 10)) continue;
    taken.get(y).push([left, left + length]);
    use("paper", 0.75);
    pen.fillRect(left - 2, y - 18, length + 4, 12);
    use(rank(row) < 5 ? row.kind.tint : "faint");
    pen.fillText(text, left, y - 8);
  }
  pen.font = FONT;
}

function drawSelection(frame) {
  const { pen, use, height, x, y } = frame;
  const row = view.selected;
  if (!row || chart.places[row.lane] === undefined) return;
  use("ink", 0.25);
  pen.fillRect(x(row.x) - 0.5, 0, 1, height);
  pen.lineWidth = 2;
  if (row.kind.isArrow) drawArrow(frame, arrowOf(frame, row), 1);
  use(row.kind.tint);
  pen.beginPath();
  pen.arc(x(row.x), y(row.lane), 10, 0, 2 * Math.PI);
  pen.stroke();
}

function drawRuler({ pen, use, width }) {
  use("paper");
  pen.fillRect(0, 0, width, RULER_HEIGHT);
  const step = 2 ** Math.ceil(Math.log2(((view.to - view.from) * 110) / Math.max(width, 1)));
  for (let at = Math.max(0, Math.ceil(view.from / step) * step); at <= Math.min(view.to, axis.length); at += step) {
    use("rule");
    pen.fillRect(shareOf(at) * width, 4, 1, RULER_HEIGHT - 4);
    use("faint");
    pen.fillText(clock(timeAt(at)), shareOf(at) * width + 5, 15);
  }
}

function drawOverview() {
  const { pen, use, width, height } = begin("overview");
  const column = (x) => Math.floor((x / axis.length) * (width - 2));
  const [counts, loud] = [new Uint32Array(width), new Map()];
  for (const row of view.shown) {
    counts[column(row.x)] += 1;
    if (row.kind.isLoud) loud.set(column(row.x), row.kind.tint);
  }
  use("chosen");
  pen.fillRect(column(view.from), 0, Math.max(3, column(view.to) - column(view.from)), height);
  const most = Math.log(2 + Math.max(...counts));
  use("thread", 0.6);
  counts.forEach((count, x) => pen.fillRect(x, height, 1, (-Math.log(1 + count) / most) * (height - 14)));
  for (const [x, tint] of loud) {
    use(tint);
    pen.fillRect(x, 2, 2, height - 2);
  }
}

// The row whose mark, or else whose arrow, is under a point of the chart.
function rowAt(x, y) {
  const nearest = (items, distance, reach) =>
    items.reduce((best, item) => (distance(item) < best.reach ? { reach: distance(item), row: item.row } : best), { reach }).row;
  const fromArrow = ({ x0, y0, x1, y1 }) => {
    const along = ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2);
    const share = Math.min(1, Math.max(0, along));
    return Math.hypot(x0 + share * (x1 - x0) - x, y0 + share * (y1 - y0) - y);
  };
  const fromMark = (mark) => Math.hypot(mark.x - x, mark.y - y) - (mark.row.kind.isLoud ? 4 : 0);
  return nearest(chart.marks, fromMark, 9) ?? nearest(chart.arrows, fromArrow, 5);
}
