function drawOverview() {
  const [ours, theirs] = content.sets;
  document.title = `${ours.name}: dataset report`;
  byId("name").textContent = ours.name;
  byId("overview").textContent = [ours.summary, ...ours.splits.map(([name, n]) => `${name} ${whole(n)}`)].join(" · ");
  byId("legend").hidden = !theirs;
  if (theirs) {
    byId("legend").append(html("b", { class: "ours" }, `■ ${ours.name}`), " against ",
      html("b", { class: "theirs" }, `□ ${theirs.name}`), ` (${theirs.summary}), each as shares of its own objects.`);
  }
}

function findingGroup({ count, first }) {
  const { severity, kind, cure } = first[0];
  const group = html("details", {},
    html("summary", {}, html("b", { class: severity }, `${severity}: ${kind}`), ` (${whole(count)}) ${cure}`),
    html("ul", {},
      first.map(({ file, message }) => html("li", {}, html("code", {}, file), `: ${message}`)),
      count > first.length && html("li", {}, `and ${whole(count - first.length)} more, which check --json lists`)));
  group.open = severity === "error";
  return group;
}

function drawAll() {
  cardsShown = CARDS_AT_ONCE;
  drawCharts();
  drawGaps();
  drawGallery();
}

drawOverview();
byId("findings").append(...content.findings.map(findingGroup));
if (!content.findings.length) byId("findings").append(html("p", { class: "note" }, "No errors and no warnings."));
byId("class").append(...content.classes.map((name, index) => html("option", { value: index }, name)));
byId("split").append(...[...new Set(content.gallery.cards.map((card) => card.split))]
  .map((name) => html("option", { value: name }, name)));
byId("class").onchange = drawAll;
byId("split").onchange = byId("layers").onchange = drawGallery;
byId("more").onclick = () => {
  cardsShown += CARDS_AT_ONCE;
  drawGallery();
};
byId("zoom").onclick = () => byId("zoom").close();
drawAll();
