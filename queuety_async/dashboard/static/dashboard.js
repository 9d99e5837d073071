// Pages work without this script. It refreshes them in place, and adds a few shortcuts.

const REFRESH_MS = 5000;
// A page that is slow to make is asked for less often, so it takes little from the workers.
const REST_FACTOR = 40;
const MAX_REST_MS = 60000;
const PATIENCE_MS = 30000;

const main = document.querySelector("main");
const live = document.getElementById("live");
let paused = false;
let timer;

/** Make `old` look like `fresh`, keeping its nodes, and with them focus, scroll and typed text. */
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const key = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const spare = Map.groupBy(old.childNodes, key);
  const wanted = [...fresh.childNodes].map((node) => {
    const twin = spare.get(key(node))?.shift();
    if (twin) morph(twin, node);
    return twin ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving a node would blur it, so the one that holds the focus stays and the rest go round it.
  let next = null;
  for (const node of wanted.reverse()) {
    const placed = node.parentNode === old && node.nextSibling === next;
    if (!placed && !node.contains(document.activeElement)) old.insertBefore(node, next);
    next = node;
  }
}

function isReaderBusy() {
  return !getSelection().isCollapsed || document.querySelector(":popover-open") !== null;
}

function show(state) {
  live.hidden = !main.hasAttribute("data-live");
  live.dataset.state = live.textContent = paused ? "Paused" : state;
}

async function refresh() {
  clearTimeout(timer);
  if (paused || document.hidden || !main.hasAttribute("data-live")) return;
  const began = performance.now();
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // A job that is gone is news to show. Any other error leaves the last figures standing.
    if (!response.ok && response.status !== 404) throw new Error(response.statusText);
    if (!paused && !isReaderBusy()) morph(main, page.querySelector("main"));
    show("Live");
  } catch {
    show("Offline");
  }
  rest(Math.min((performance.now() - began) * REST_FACTOR, MAX_REST_MS));
}

function rest(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.max(milliseconds, REFRESH_MS));
}

function tidyAddress() {
  const address = new URL(location.href);
  for (const name of ["token", "done", "count"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

live.addEventListener("click", () => {
  paused = !paused;
  show("Live");
  refresh();
});
document.addEventListener("visibilitychange", refresh);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  event.preventDefault();
  document.getElementById("find").focus();
});

const back = document.getElementById("back");
if (back && history.length > 1) {
  back.hidden = false;
  back.addEventListener("click", () => history.back());
}

tidyAddress();
show("Live");
rest(0);
