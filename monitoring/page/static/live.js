"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 8000;
let updatedAt = new Date();

// Changes only what differs, so that scroll positions, selected text, forms and the charts survive.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeName === "INPUT" || old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
  } else if (fresh.dataset.figure) {
    old.dataset.figure = fresh.dataset.figure;
    old.style.height = fresh.style.height;
  } else {
    patchAttributes(old, fresh);
    ("keepsOrder" in old.dataset ? patchById : patchByPlace)(old, fresh);
  }
}

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
}

function patchByPlace(old, fresh) {
  const olds = [...old.childNodes];
  const freshes = [...fresh.childNodes];
  freshes.forEach((child, i) => (olds[i] ? patch(olds[i], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

// Rows stay where the reader first saw them, however their ranks change.
function patchById(old, fresh) {
  const olds = new Map([...old.children].map((child) => [child.id, child]));
  for (const child of [...fresh.children]) {
    olds.has(child.id) ? patch(olds.get(child.id), child) : old.append(child);
    olds.delete(child.id);
  }
  olds.forEach((child) => child.remove());
}

// Returns what is wrong, if anything.
async function refresh() {
  const address = location.href;
  let response, page;
  try {
    response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return outdated("The server is not answering.");
  }
  if (address !== location.href) return;
  const problem = page.getElementById("problem");
  const content = page.getElementById("content");
  if (response.status === 401) return outdated("You are signed out: reload to sign in.");
  if (!content) return outdated(`The server answered with status ${response.status}.`);
  // The last figures are worth more than an error in their place.
  if (problem && !document.getElementById("problem")) return outdated(problem.textContent);
  patch(document.getElementById("content"), content);
  document.title = page.title;
  updatedAt = new Date();
  if (!window.Plotly) await loadAgain(page.getElementById("plotly"));
  return chartsProblem();
}

function outdated(cause) {
  return `${cause} This page is from ${updatedAt.toLocaleTimeString([], { timeZoneName: "short" })}, and keeps trying.`;
}

function chartsProblem() {
  return drawCharts() ? "The charts' script did not load. The figures are current, and the page keeps trying." : "";
}

function loadAgain(script) {
  return new Promise((done) => {
    if (!script) return done();
    const again = Object.assign(document.createElement("script"), { src: script.getAttribute("src") });
    again.onload = again.onerror = () => done(again.remove());
    document.head.append(again);
    setTimeout(done, PATIENCE_MS);
  });
}

function showState(problem = "") {
  const banner = document.getElementById("away");
  if (banner.textContent !== problem) banner.textContent = problem;
  document.getElementById("live").hidden = Boolean(problem || document.getElementById("problem"));
}

async function keepRefreshing() {
  const started = performance.now();
  try {
    if (!document.hidden) showState(await refresh());
  } finally {
    // A huge report is asked for less often, since building it takes time from the server's decisions.
    setTimeout(keepRefreshing, Math.max(REFRESH_MS, 5 * (performance.now() - started)));
  }
}

document.addEventListener("input", async ({ target }) => {
  if (target.type !== "search") return;
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
  showState(await refresh());
});

showState(chartsProblem());
setTimeout(keepRefreshing, REFRESH_MS);
