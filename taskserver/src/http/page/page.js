// Fetches the page again and again, and patches in what has changed. If no answer comes, it says so.
"use strict";

const PAUSE_MS = 500;
const STALE_AFTER_MS = 2500;
const GIVE_UP_MS = 5000;

let lastAnswer = Date.now();
let hasFailed = false;

// Changes `shown` in place, so that focus and selection stay where they are.
function patch(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) return shown.replaceWith(fresh);
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
  after.forEach((child, index) => (before[index] ? patch(before[index], child) : shown.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

function showSilence() {
  const [notice, main] = [document.querySelector("#silence"), document.querySelector("main")];
  // A hidden page is seldom allowed to ask, which is not the server's fault.
  const isSilent = hasFailed || (!document.hidden && Date.now() - lastAnswer > STALE_AFTER_MS);
  const hasEnded = main.hasAttribute("data-closing");
  const time = new Date(lastAnswer).toLocaleTimeString();
  const cause = hasEnded ? `The job ended at ${time}` : `No answer since ${time}`;
  const text = `${cause}. These figures are stale.`;
  if (isSilent && notice.textContent !== text) notice.textContent = text;
  notice.hidden = !isSilent;
  notice.className = `notice ${hasEnded ? "cancelled" : "failed"}`;
  document.body.classList.toggle("silent", isSilent);
}

async function refresh() {
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(GIVE_UP_MS) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    patch(document.querySelector("main"), page.querySelector("main"));
    document.title = page.title;
    [lastAnswer, hasFailed] = [Date.now(), false];
  } catch {
    hasFailed = true;
  }
  showSilence();
  setTimeout(refresh, PAUSE_MS);
}

setTimeout(refresh, PAUSE_MS);
setInterval(showSilence, PAUSE_MS);
