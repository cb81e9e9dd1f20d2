const CARDS_AT_ONCE = 48;
const detecting = content.gallery.outcomes !== null;
let cardsShown = CARDS_AT_ONCE;

const ticked = (id) => byId(id).checked;
const classColour = (index) => `hsl(${(index * 0.618 % 1) * 360} 100% 65%)`;
const isChosen = (name) => chosenClass() === null || name === content.classes[chosenClass()];
const objectsOf = (card) => card.objects.filter((object) => isChosen(content.classes[object.class]));
const detectionsOf = (card) => card.detections.filter((found) => isChosen(found.label));
const missedIn = (card) => objectsOf(card).filter((object) => object.missed).length;
const falseIn = (card) => detectionsOf(card).filter((found) => found.outcome === "false").length;

// The panes of a card, each as the picture behind it and whether it shows the detections.
function paneKinds() {
  const pictures = ["colour", "depth"].filter(ticked);
  const labelled = (pictures.length ? pictures : [null]).map((picture) => [picture, false]);
  return detecting ? [...labelled, [labelled[0][0], true]] : labelled;
}

function drawGallery() {
  const split = byId("split").selectedIndex > 0 ? byId("split").value : null;
  const cards = content.gallery.cards.filter((card) => (split === null || card.split === split) &&
    (chosenClass() === null || objectsOf(card).length + detectionsOf(card).length > 0));
  if (detecting) cards.sort((a, b) => missedIn(b) + falseIn(b) - missedIn(a) - falseIn(a));
  byId("cards").style.setProperty("--panes", paneKinds().length);
  byId("cards").replaceChildren(...cards.slice(0, cardsShown).map(zoomable));
  byId("more").hidden = cards.length <= cardsShown;
  byId("selection").textContent = selectionNote(cards.length);
}

function selectionNote(matching) {
  const { cards, pictures, split, outcomes } = content.gallery;
  const share = `${whole(cards.length)} of the ${whole(pictures)} pictures${split === null ? "" : ` of ${split}`}`;
  const filtered = matching < cards.length ? ` ${whole(matching)} pass the filter.` : "";
  if (!detecting) return `${share}, those with findings first. In depth, red is near and black is no reading.${filtered}`;
  return `${share}, worst first. In all, ${whole(outcomes.right)} objects found, ${whole(outcomes.missed)} missed ` +
    `and ${whole(outcomes.false)} false detections, at IoU 0.5. Mistakes are red; dashed boxes are not scored.${filtered}`;
}

function zoomable(card) {
  const figure = cardFigure(card, 27), zoom = byId("zoom");
  figure.tabIndex = 0;
  figure.onclick = () => {
    zoom.style.setProperty("--aspect", paneKinds().length * card.size[0] / card.size[1]);
    zoom.replaceChildren(cardFigure(card, 48));
    zoom.showModal();
  };
  figure.onkeydown = (event) => event.key === "Enter" && figure.click();
  return figure;
}

function cardFigure(card, linesAcross) {
  const mistakes = detecting && missedIn(card) + falseIn(card) > 0;
  return html("figure", { class: "card" },
    html("div", { class: "panes" }, paneKinds().map((kind) => pane(card, ...kind, card.size[0] / linesAcross))),
    html("figcaption", {},
      html("span", { class: "file" }, card.file), html("span", { class: "note" }, card.split),
      mistakes && html("b", { class: "error" }, `${missedIn(card)} missed, ${falseIn(card)} false`),
      card.findings.map(([kind, severity]) => html("b", { class: severity }, kind))));
}

function pane(card, picture, ofDetections, fontSize) {
  const [width, height] = card.size;
  const marks = ofDetections ? detectionsOf(card).map(detectionMark) : objectsOf(card).map(objectMark);
  return html("div", { class: "pane", style: `aspect-ratio:${width}/${height}` },
    picture && (card[picture]
      ? html("img", { class: picture, src: card[picture], alt: `${picture} of ${card.file}` })
      : html("span", { class: "absent" }, `no usable ${picture}`)),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "font-size": fontSize },
      marks.map((mark) => drawn(mark, width, fontSize))),
    detecting && html("span", { class: "heading" }, ofDetections ? "detections" : "truth"));
}

function objectMark(object) {
  const name = content.classes[object.class];
  const outcome = object.crowd ? "unscored" : object.missed ? "missed" : "";
  return {
    box: object.box, outline: object.outline, caption: name, outcome,
    colour: outcome ? "" : detecting ? "#fff" : classColour(object.class),
    tip: [name, object.distance && `${whole(object.distance)} mm`, object.crowd && "crowd"].filter(Boolean).join(", "),
  };
}

function detectionMark({ box, label, score, outcome }) {
  return { box, outcome, caption: `${label} ${score.toFixed(2)}`, tip: `${label}: ${outcome}` };
}

function drawn({ box: [x0, y0, x1, y1], outline, caption, outcome, colour, tip }, pictureWidth, fontSize) {
  const fitsRight = x0 + caption.length * fontSize * 0.55 < pictureWidth;
  return svg("g", { class: outcome, style: colour ? `color:${colour}` : "", "pointer-events": "all" },
    svg("title", {}, tip),
    ticked("masks") && outline && svg("path", { d: outline, transform: "translate(.5 .5)" }),
    ticked("boxes") && [
      svg("rect", { x: x0, y: y0, width: Math.max(x1 - x0, 0), height: Math.max(y1 - y0, 0) }),
      svg("text", {
        x: fitsRight ? Math.max(x0, 0) : Math.min(x1, pictureWidth), y: Math.max(y0 - fontSize / 4, fontSize),
        "text-anchor": fitsRight ? "start" : "end",
      }, caption),
    ]);
}
