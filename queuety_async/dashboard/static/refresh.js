// Keeps a page's figures fresh, and says so whenever they are not.

import { morph } from "./morph.js";

// A page that is slow to make is asked for less often, so it takes little from the workers.
const REST_FACTOR = 20;
const MAX_REST_MS = 30000;
const SLOW_MS = 4000;
const PATIENCE_MS = 30000;

const main = document.querySelector("main");
const live = document.getElementById("live");
const stale = document.getElementById("stale");
let paused = false;
let trouble = null;
let readAt = Date.now();
let latest = 0;
let timer;

function isHeld() {
  return !getSelection().isCollapsed || document.querySelector("dialog[open]") !== null;
}

function show() {
  const state = paused ? "Paused" : trouble ? "Offline" : isHeld() ? "Held" : "Live";
  const seconds = Math.round((Date.now() - readAt) / 1000);
  const age = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  live.hidden = !main.dataset.live;
  live.dataset.state = live.textContent = state;
  live.title = state === "Held" ? "Held while text is selected or a question is open" : "Pause or resume refreshing";
  // An error page has no figures, and gives the reason itself.
  stale.hidden = !trouble || main.querySelector("#fault") !== null;
  if (!stale.hidden) stale.textContent = `${trouble} These figures are ${age} old.`;
  document.body.toggleAttribute("data-stale", !stale.hidden);
}

/** Whether something in front of the dashboard has answered, as it does once a login expires. */
export function asksForLogin(response) {
  return response.type === "opaqueredirect" || response.status === 401;
}

async function fetchPage() {
  const options = { redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(location.href, options).catch(() => {
    throw new Error("The dashboard does not answer.");
  });
  const text = await response.text();
  const page = new DOMParser().parseFromString(text, "text/html");
  const fresh = page.querySelector("main[data-queuety]");
  if (asksForLogin(response) || (response.ok && !fresh)) {
    location.reload();
    throw new Error("Your login has expired.");
  }
  // A job that is gone is news to show. Any other error leaves the last figures standing.
  if (fresh && response.status < 500) return fresh;
  if (fresh) throw new Error(`${page.querySelector("h1").textContent}. ${page.getElementById("reason").textContent}`);
  const isOurs = response.status === 403 && response.headers.get("content-type")?.startsWith("text/plain");
  throw new Error(isOurs ? text.slice(0, 300) : `The server answered with ${response.status}.`);
}

/** After an action, even a page that holds still is brought up to date. */
export async function refresh({ afterAction = false } = {}) {
  clearTimeout(timer);
  if (!afterAction && (paused || document.hidden || !main.dataset.live)) return;
  const [began, turn] = [performance.now(), ++latest];
  const slow = setTimeout(() => {
    trouble ??= "The dashboard is slow to answer.";
    show();
  }, SLOW_MS);
  try {
    const fresh = await fetchPage();
    if (turn !== latest) return;
    trouble = null;
    if (afterAction || !(paused || isHeld())) {
      morph(main, fresh);
      readAt = Date.now();
    }
  } catch (error) {
    if (turn !== latest) return;
    trouble = error.message;
  } finally {
    clearTimeout(slow);
  }
  show();
  main.dispatchEvent(new Event("refreshed", { bubbles: true }));
  rest(trouble ? 0 : Math.min((performance.now() - began) * REST_FACTOR, MAX_REST_MS));
}

function rest(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.max(milliseconds, 1000 * (main.dataset.live || 5)));
}

live.addEventListener("click", () => {
  paused = !paused;
  show();
  refresh();
});
document.addEventListener("visibilitychange", () => refresh());
document.addEventListener("selectionchange", show);
document.addEventListener("toggle", show, true);
setInterval(() => trouble && show(), 1000);
show();
rest(0);
