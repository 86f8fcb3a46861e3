"use strict";

// Users' text enters the page only as text nodes, through here.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function button(label, action) {
  const node = element("button", "", label);
  node.type = "button";
  node.addEventListener("click", action);
  return node;
}

function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

function dataOf(figure) {
  return JSON.parse(figure.querySelector("script").textContent);
}

// The panel beside a figure, which shows the stack and source of what is selected.
class Details {
  constructor(figure) {
    this.article = figure.closest("article");
    this.node = element("aside", "details");
    this.node.setAttribute("aria-live", "polite");
  }

  show(title, text, stack) {
    const template = this.article.querySelector(`template[data-stack="${stack}"]`);
    const frames = template ? template.content.cloneNode(true) : element("div", "folded", "No stack was recorded.");
    this.node.replaceChildren(element("h4", "", title), element("p", "", text), element("div", "stack", frames));
  }
}
