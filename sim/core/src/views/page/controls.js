// What the pointer, the keys and the buttons do, and how the page starts.

function select(row) {
  view.selected = row;
  if (view.shown[placeInList(row)] !== row) {
    view.hiddenGroups.delete(row.kind.group);
    setFilter("");
  }
  if (!(row.x >= view.from && row.x <= view.to)) centreOn(row.x);
  reveal(byId("list"), placeInList(row) * ROW_HEIGHT, ROW_HEIGHT);
  reveal(byId("lanes"), chart.places[row.lane] * chart.laneHeight, chart.laneHeight);
  drawList();
  drawDetails();
  redraw();
}

function setFilter(query) {
  byId("filter").value = query;
  refresh();
}

// Lays the rows out afresh, and keeps the selected one in view.
function refresh() {
  view.shown = filterRows(byId("filter").value);
  if (view.selected && view.shown[placeInList(view.selected)] !== view.selected) view.selected = null;
  const total = rows.length.toLocaleString("en");
  const count = view.shown.length < rows.length ? `${view.shown.length.toLocaleString("en")} of ${total}` : total;
  const omitted = run.omitted ? `, and ${run.omitted.toLocaleString("en")} earlier ones left out` : "";
  byId("summary").textContent = `${count} events in ${span(lastTime)}${omitted}`;
  for (const button of byId("groups").children) {
    button.setAttribute("aria-pressed", !view.hiddenGroups.has(button.textContent));
  }
  byId("axis-order").setAttribute("aria-pressed", !axis.isTime);
  byId("axis-time").setAttribute("aria-pressed", axis.isTime);
  layOut();
  stackLanes();
  fit();
  drawList();
  drawDetails();
  if (view.selected) select(view.selected);
}

// Zooms about the selected row if that is in view, and otherwise about the middle.
function zoomStep(factor) {
  const share = view.selected ? shareOf(view.selected.x) : -1;
  zoom(factor, share >= 0 && share <= 1 ? share : 0.5);
}

function step(count) {
  const place = view.selected ? placeInList(view.selected) + count : 0;
  const row = view.shown[Math.max(0, Math.min(place, view.shown.length - 1))];
  if (row) select(row);
}

function showFailure() {
  select(failure);
  // As much of what led up to it as can be read.
  const start = view.shown.at(-Math.min(view.shown.length, 70)).x;
  setView(Infinity, (failure.x - start) * 1.15);
}

function wireButtons() {
  for (const kind of ["fault", "message", "socket", "disk", "log", "thread"]) {
    const { group, tint } = KINDS[kind];
    if (!rows.some((row) => row.kind.group === group)) continue;
    const button = tinted(element("button", group), tint);
    button.onclick = () => {
      toggle(view.hiddenGroups, group);
      refresh();
    };
    byId("groups").append(button);
  }
  for (const [id, isTime] of [["axis-order", false], ["axis-time", true]]) {
    byId(id).onclick = () => {
      axis.isTime = isTime;
      refresh();
    };
  }
  byId("filter").oninput = refresh;
  byId("zoom-in").onclick = () => zoomStep(2);
  byId("zoom-out").onclick = () => zoomStep(0.5);
  byId("zoom-fit").onclick = fit;
  byId("to-failure").onclick = showFailure;
}

function wireKeys() {
  const keys = {
    "+": () => zoomStep(2),
    "=": () => zoomStep(2),
    "-": () => zoomStep(0.5),
    "0": fit,
    "/": () => byId("filter").focus(),
    ArrowLeft: () => pan(-0.2),
    ArrowRight: () => pan(0.2),
    ArrowUp: () => step(-1),
    ArrowDown: () => step(1),
  };
  document.onkeydown = (event) => {
    const isTyping = event.target === byId("filter") && !/^Arrow(Up|Down)$/.test(event.key);
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  };
}

function wirePointer() {
  const [canvas, overview, tip] = [byId("chart"), byId("overview"), byId("tip")];
  let drag = null;
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      pan(((event.deltaX || event.deltaY) * pixels) / canvas.clientWidth);
    } else {
      zoom(2 ** ((-event.deltaY * pixels) / 200), event.offsetX / canvas.clientWidth);
    }
  }, { passive: false });
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    drag = { x: event.offsetX, y: event.offsetY, distance: 0 };
  };
  canvas.onpointermove = ({ offsetX: x, offsetY: y, clientX, clientY }) => {
    const row = drag ? null : rowAt(x, y);
    tip.hidden = !row;
    canvas.style.cursor = row ? "pointer" : "";
    if (row) {
      tip.textContent = `${clock(row.at)}  ${summary(row, 200)}`;
      tip.style.left = "0";
      tip.style.left = `${Math.min(clientX + 12, innerWidth - tip.offsetWidth - 8)}px`;
      tip.style.top = `${clientY + 16}px`;
    } else if (drag) {
      pan((drag.x - x) / canvas.clientWidth);
      byId("lanes").scrollTop += drag.y - y;
      drag = { x, y, distance: drag.distance + Math.hypot(drag.x - x, drag.y - y) };
    }
  };
  canvas.onpointerup = (event) => {
    const row = drag?.distance < 5 && rowAt(event.offsetX, event.offsetY);
    drag = null;
    if (row) select(row);
  };
  canvas.onpointerleave = () => {
    [tip.hidden, drag] = [true, null];
  };
  overview.onpointerdown = overview.onpointermove = (event) => {
    if (event.buttons) centreOn((event.offsetX / overview.clientWidth) * axis.length);
  };
  byId("lanes").onscroll = redraw;
  byId("list").onscroll = drawList;
}

document.title = byId("title").textContent = printable(run.title);
wireButtons();
wireKeys();
wirePointer();
new ResizeObserver(redraw).observe(byId("chart"));
new ResizeObserver(drawList).observe(byId("list"));
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
refresh();
if (failure) {
  byId("to-failure").hidden = false;
  byId("to-failure").textContent = `Failed: ${oneLine(gist(failure), 160)}`;
  showFailure();
}
