// Where each row lies along the axis, and the stretch of it that is in view.
//
// Running takes no simulated time, so a burst of events shares one instant, and an outage can take
// hours. By order, each shown row has a step of its own, and a wait adds its logarithm.

const axis = { isTime: false, length: 1 };

function layOut() {
  let [x, time] = [0, 0];
  let next = 0;
  for (const row of rows) {
    if (axis.isTime) {
      row.x = row.at;
    } else if (row === view.shown[next]) {
      x += 1 + 2 * Math.log10(1 + (row.at - time) / 2e5);
      [row.x, time] = [x, row.at];
      next += 1;
    } else {
      row.x = x + 0.5;
    }
  }
  axis.length = Math.max(rows.at(-1)?.x ?? 0, narrowest());
  for (const row of view.shown) {
    if (row.until === null) continue;
    const end = row.end === null ? placeOf(row.until) : rows[row.end].x;
    row.endX = Math.max(row.x, end);
  }
}

function narrowest() {
  return axis.isTime ? 1000 : 8;
}

// Reads one of a row's `at` and `x` off the other, between the shown rows on either side.
function interpolate(known, wanted, value) {
  const place = firstWhere(view.shown, (row) => row[known] >= value);
  const [before, after] = [view.shown[place - 1] ?? { at: 0, x: 0 }, view.shown[place]];
  if (!after) return before[wanted];
  const share = Math.max(0, (value - before[known]) / (after[known] - before[known])) || 0;
  return before[wanted] + share * (after[wanted] - before[wanted]);
}

function placeOf(time) {
  if (time > lastTime) return axis.length + margin();
  return axis.isTime ? time : interpolate("at", "x", time);
}

function timeAt(x) {
  return axis.isTime ? Math.min(Math.max(x, 0), lastTime) : interpolate("x", "at", x);
}

function margin() {
  return axis.length * 0.03;
}

function setView(from, width) {
  width = Math.min(Math.max(width, narrowest()), axis.length + 2 * margin());
  const spare = Math.min(margin(), width / 4);
  view.from = Math.max(-spare, Math.min(from, axis.length + spare - width));
  view.to = view.from + width;
  redraw();
}

function fit() {
  setView(-Infinity, Infinity);
}

// Keeps in place what lies at `anchor`, a share of the chart's width.
function zoom(factor, anchor) {
  const [before, after] = [view.to - view.from, Math.max((view.to - view.from) / factor, narrowest())];
  setView(view.from + anchor * (before - after), after);
}

function pan(share) {
  setView(view.from + share * (view.to - view.from), view.to - view.from);
}

function centreOn(x) {
  setView(x - (view.to - view.from) / 2, view.to - view.from);
}

function shareOf(x) {
  return (x - view.from) / (view.to - view.from);
}
