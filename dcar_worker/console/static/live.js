// Keeps the parts of a page marked `data-live` up to date, by fetching the page again.

const INTERVAL_MS = 2000;
const HURRIED_MS = 100;
const TIMEOUT_MS = 10000;

const toggle = document.getElementById("live-switch");
const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
let paused = false;
let pointerMovedAt = -Infinity;

/**
 * Whether a swap now would spoil a selection, or move the row that someone is aiming at.
 * @param {Element} region
 */
function isInUse(region) {
  const selection = getSelection();
  const selecting = selection && !selection.isCollapsed && region.contains(selection.anchorNode);
  const aiming = performance.now() - pointerMovedAt < INTERVAL_MS;
  return selecting || (aiming && region.querySelector(".calls tbody:hover") !== null);
}

/** @param {Element} region @param {Element} fresh */
function swap(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement?.id : undefined;
  const successor = focused ? fresh.querySelector(`#${CSS.escape(focused)}`) : null;
  if (focused && !successor) return; // the keyboard would lose its place
  const scrolled = region.querySelector(".scrolls")?.scrollLeft ?? 0;
  region.replaceWith(fresh);
  fresh.querySelector(".scrolls")?.scrollTo(scrolled, 0);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    // Without it, this has become another kind of page: an outage began or ended.
    if (!fresh) return location.reload();
    if (!paused && !isInUse(region) && !region.isEqualNode(fresh)) swap(region, fresh);
  }
}

async function keepFresh() {
  while (document.querySelector("[data-live]")) {
    const wait = document.querySelector("[data-hurry]") ? HURRIED_MS : INTERVAL_MS;
    await new Promise((resume) => setTimeout(resume, wait));
    if (paused || document.hidden) continue;
    try {
      await refresh();
      offline.hidden = true;
    } catch {
      offline.hidden = false;
    }
  }
}

if (toggle) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    paused = !paused;
    toggle.ariaPressed = String(!paused);
    toggle.textContent = toggle.dataset[paused ? "off" : "on"] ?? "";
  });
}
addEventListener("pointermove", (event) => {
  if (event.movementX || event.movementY) pointerMovedAt = performance.now();
});
void keepFresh();
