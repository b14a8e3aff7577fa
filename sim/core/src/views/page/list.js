// The list of shown rows. Only those in view have elements.

const ROW_HEIGHT = 22;

function drawList() {
  const [list, holder] = [byId("list"), byId("list-rows")];
  holder.style.height = `${view.shown.length * ROW_HEIGHT}px`;
  const first = Math.floor(list.scrollTop / ROW_HEIGHT);
  const inView = view.shown.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 1);
  holder.replaceChildren(...inView.map((row, offset) => {
    const line = tinted(element("div", "", row.kind.isLoud ? "row loud" : "row"), row.kind.tint);
    const cells = [clock(row.at), printable(lanes[row.lane].name), summary(row, 200)];
    line.append(...cells.map((text) => element("span", text)));
    line.style.top = `${(first + offset) * ROW_HEIGHT}px`;
    line.setAttribute("role", "option");
    line.setAttribute("aria-selected", row === view.selected);
    line.onclick = () => select(row);
    return line;
  }));
}

// The place in the list of a row, or of the next one that is shown.
function placeInList(row) {
  return firstWhere(view.shown, (other) => other.index >= row.index);
}

// Scrolls a stretch to the middle of its box, unless it is in view.
function reveal(box, top, height) {
  if (top < box.scrollTop || top + height > box.scrollTop + box.clientHeight) {
    box.scrollTop = top - (box.clientHeight - height) / 2;
  }
}
