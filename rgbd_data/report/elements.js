"use strict";
// Every name from a dataset enters the page through these helpers, as a text node and never as markup.

const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const sum = (values) => values.reduce((total, value) => total + value, 0);
const whole = (value) => Math.round(value).toLocaleString("en");
const rough = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const percent = (share) => `${rough(100 * share)}%`;

// The index of the class that the filter has chosen, or null for all.
const chosenClass = () => (byId("class").value === "" ? null : Number(byId("class").value));
