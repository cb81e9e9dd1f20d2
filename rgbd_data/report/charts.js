const SET_STYLES = ["ours", "theirs"];
const PLOT = { left: 34, top: 6, width: 220, height: 130 };

function drawCharts() {
  const { size, distance, occlusion, viewpoint } = content.charts;
  byId("charts").replaceChildren(
    chart("class", "Classes", "Boxes of each class, in all splits.", classBars()),
    chart("size", "Size", "Longer side, in % of the picture's.", histogram(size, true)),
    chart("distance", "Distance", "Depth of each object, in mm.", histogram(distance, true), "poses or metric depth"),
    chart("occlusion", "Occlusion", "Hidden part of each object, in %.", histogram(occlusion, false),
      "visible fractions"),
    chart("viewpoint", "Viewpoint", viewpointNote(viewpoint), sphere(viewpoint), "poses"),
  );
}

function chart(id, title, note, drawing, needs = "boxes") {
  return html("figure", { class: "chart", id: `chart-${id}` },
    html("h3", {}, title), html("p", { class: "note" }, drawing ? note : `No ${needs} are recorded.`), drawing);
}

// For each set, the count in each bin, of the chosen class or of all.
function binned({ counts }) {
  return counts.map((classes) => classes[chosenClass()] ??
    (classes[0] ?? []).map((_, bin) => sum(classes.map((row) => row[bin]))));
}

function classBars() {
  const { boxes } = content.charts;
  const totals = boxes.map((counts) => sum(counts) || 1);
  const longest = Math.max(...boxes.flatMap((counts, set) => counts.map((count) => count / totals[set])));
  const bar = (set, index) =>
    html("i", { class: SET_STYLES[set], style: `width:${100 * boxes[set][index] / totals[set] / (longest || 1)}%` });
  return content.classes.length > 0 && html("div", { class: "bars" }, content.classes.map((name, index) => [
    html("span", { title: name, class: index === chosenClass() ? "chosen" : "" }, name),
    html("div", {}, boxes.map((_, set) => bar(set, index))),
    html("span", {}, boxes.map((counts) => whole(counts[index])).join(" / ")),
  ]));
}

function histogram(data, logarithmic) {
  const { edges } = data, sets = binned(data);
  if (!sum(sets.flat())) return null;
  const totals = sets.map((counts) => sum(counts) || 1);
  const highest = Math.max(...sets.flatMap((counts, set) => counts.map((count) => count / totals[set])));
  const step = [0.02, 0.05, 0.1, 0.25].find((candidate) => highest <= 4 * candidate);
  const steps = Math.ceil(highest / step);
  const scale = logarithmic ? Math.log : Number;
  const x = (value) => PLOT.width * (scale(value) - scale(edges[0])) / (scale(edges.at(-1)) - scale(edges[0]));
  const y = (share) => PLOT.height * (1 - share / (steps * step));
  const grid = Array.from({ length: steps + 1 }, (_, line) => [
    svg("line", { x2: PLOT.width, y1: y(line * step), y2: y(line * step) }), leftLabel(y(line * step), percent(line * step)),
  ]);
  const bars = sets.map((counts, set) => counts.map((count, bin) => count > 0 && svg("rect", {
    class: SET_STYLES[set], x: x(edges[bin]) + 0.5, width: PLOT.width / counts.length - 1,
    y: y(count / totals[set]), height: PLOT.height - y(count / totals[set]),
  }, svg("title", {}, `${content.sets[set].name}: ${whole(count)} from ${rough(edges[bin])} to ${rough(edges[bin + 1])}`))));
  const ticks = logarithmic ? roundValues(edges[0], edges.at(-1)) : [0, 20, 40, 60, 80, 100];
  return plot(grid, bars, ticks.map((value) => bottomLabel(x(value), rough(value))));
}

// The most ticks at round numbers that fit a logarithmic axis.
function roundValues(low, high) {
  const decades = Array.from({ length: 12 }, (_, power) => 10 ** (power - 3));
  const choices = [[1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8], [1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]].map((factors) =>
    decades.flatMap((decade) => factors.map((factor) => factor * decade)).filter((v) => low <= v && v <= high));
  return choices.find((values) => values.length <= 6) ?? choices.at(-1);
}

function viewpointNote(data) {
  const cells = binned(data)[0];
  const seen = `${cells.filter(Boolean).length} of ${data.columns * data.rows} directions seen`;
  return `Azimuth and elevation about the CAD file's z axis: ${seen}.`;
}

function sphere(data) {
  const [ours, theirs = []] = binned(data);
  if (!sum(ours) && !sum(theirs)) return null;
  const width = PLOT.width / data.columns, height = PLOT.height / data.rows, most = Math.max(...ours);
  const cells = ours.map((count, cell) => {
    const x = (cell % data.columns) * width, y = Math.floor(cell / data.columns) * height;
    const title = () => svg("title", {}, [count, theirs[cell]].slice(0, content.sets.length).map(whole).join(" / "));
    return [
      svg("rect", {
        class: count ? "ours" : "unseen", x, y, width: width - 1, height: height - 1,
        "fill-opacity": count ? 0.2 + 0.8 * count / most : 1,
      }, title()),
      theirs[cell] > 0 && svg("circle", { cx: x + width / 2 - 0.5, cy: y + height / 2 - 0.5, r: 4 }, title()),
    ];
  });
  const elevationY = (degrees) => PLOT.height * (1 - Math.sin(degrees * Math.PI / 180)) / 2;
  return plot(cells,
    [90, 30, 0, -30, -90].map((degrees) => leftLabel(elevationY(degrees), `${degrees}°`)),
    [0, 90, 180, 270, 360].map((degrees) => bottomLabel(PLOT.width * degrees / 360, `${degrees}°`)));
}

function plot(...layers) {
  const viewBox = `${-PLOT.left} ${-PLOT.top} ${PLOT.left + PLOT.width + 14} ${PLOT.top + PLOT.height + 18}`;
  return svg("svg", { viewBox, role: "img" }, layers.map((layer) => svg("g", {}, layer)));
}

const leftLabel = (y, text) => svg("text", { x: -4, y: y + 3, "text-anchor": "end" }, text);
const bottomLabel = (x, text) => svg("text", { x, y: PLOT.height + 14, "text-anchor": "middle" }, text);

function drawGaps() {
  const [ours, theirs] = content.sets, name = content.classes[chosenClass()];
  const gaps = content.gaps.filter((gap) => name === undefined || gap.label === name || gap.label === null);
  const row = (tag, ...cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  if (!gaps.length) return byId("gaps").replaceChildren();
  byId("gaps").replaceChildren(html("table", {},
    row("th", "Class", "Median of", html("span", { class: "ours" }, ours.name),
      html("span", { class: "theirs" }, theirs.name), `Covered by ${ours.name}`, `In ${ours.name}`),
    gaps.map((gap) => row("td", gap.label ?? "all objects", gap.measure, `${rough(gap.median)} ${gap.unit}`,
      `${rough(gap.other_median)} ${gap.unit}`, `${whole(100 * gap.covered)}%`,
      gap.verdict ? html("b", { class: "error" }, gap.verdict) : "alike"))));
}
