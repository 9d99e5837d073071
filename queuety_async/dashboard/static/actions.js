// Sends each action once, and stays on the page, so that its filter, scroll and focus are kept.

import { asksForLogin, refresh } from "./refresh.js";

const notice = document.getElementById("notice");
let isSending = false;

function say(text, isRefusal = false) {
  notice.hidden = false;
  notice.textContent = text;
  notice.classList.toggle("refusal", isRefusal);
  for (const animation of notice.getAnimations()) animation.currentTime = 0;
}

async function send(form) {
  const response = await fetch(form.getAttribute("action"), {
    method: "POST",
    body: new URLSearchParams(new FormData(form)),
    headers: { accept: "application/json" },
    redirect: "manual",
  });
  const isOurs = response.headers.get("content-type") === "application/json";
  if (asksForLogin(response) || (response.ok && !isOurs)) return location.reload();
  const answer = isOurs ? await response.json() : { refusal: (await response.text()).slice(0, 300) };
  if (answer.location) return location.assign(answer.location);
  form.closest("dialog")?.close();
  // What was typed is kept if it only needs correcting.
  if (response.status !== 400) {
    delete form.dataset.edited;
    form.reset();
  }
  await refresh({ afterAction: true });
  say(answer.notice ?? answer.refusal, !response.ok);
}

document.addEventListener("submit", async (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  if (isSending) return;
  isSending = true;
  event.target.ariaBusy = "true";
  try {
    await send(event.target);
  } catch {
    event.target.closest("dialog")?.close();
    say("No answer came, so this may or may not have been done.", true);
  } finally {
    isSending = false;
    event.target.ariaBusy = null;
  }
});

// By the second click of a double click, another button may lie under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("main button")) event.preventDefault();
}, true);

document.addEventListener("input", ({ target }) => {
  if (target.form && !target.closest("dialog")) target.form.dataset.edited = "";
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("[commandfor]");
  if (!button || event.defaultPrevented) return;
  event.preventDefault(); // not every browser knows `command` yet
  const dialog = document.getElementById(button.getAttribute("commandfor"));
  if (button.getAttribute("command") === "close") dialog.close();
  else dialog.showModal();
});

// A modal dialog lets Tab go on to the browser's own controls.
document.addEventListener("keydown", (event) => {
  const dialog = document.querySelector("dialog[open]");
  if (event.key !== "Tab" || !dialog) return;
  const stops = [...dialog.querySelectorAll("button, input:not([type=hidden])")];
  event.preventDefault();
  stops.at((stops.indexOf(document.activeElement) + (event.shiftKey ? -1 : 1)) % stops.length).focus();
});
