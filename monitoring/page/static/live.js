"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 8000;
let updatedAt = new Date();

// Changes only what differs, so that scroll positions, selected text and the charts survive.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
  } else if (fresh.dataset.figure) {
    old.dataset.figure = fresh.dataset.figure;
    old.style.height = fresh.style.height;
  } else {
    patchAttributes(old, fresh);
    const olds = [...old.childNodes];
    const freshes = [...fresh.childNodes];
    freshes.forEach((child, i) => (olds[i] ? patch(olds[i], child) : old.append(child)));
    olds.slice(freshes.length).forEach((child) => child.remove());
  }
}

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
}

// Returns what is wrong, if anything.
async function refresh() {
  let response, page;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return "The server is not answering.";
  }
  const problem = page.getElementById("problem");
  const content = page.getElementById("content");
  if (!content) return `The server answered with status ${response.status}.`;
  // The last figures are worth more than an error in their place.
  if (problem && !document.getElementById("problem")) return problem.textContent;
  patch(document.getElementById("content"), content);
  document.title = page.title;
  updatedAt = new Date();
  drawCharts();
}

function showState(problem) {
  const banner = document.getElementById("away");
  const message = problem ? `${problem} This page is from ${updatedAt.toLocaleTimeString()}, and keeps trying.` : "";
  if (banner.textContent !== message) banner.textContent = message;
  document.getElementById("live").hidden = Boolean(problem || document.getElementById("problem"));
}

async function keepRefreshing() {
  try {
    if (!document.hidden) showState(await refresh());
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}

showState();
setTimeout(keepRefreshing, REFRESH_MS);
