/**
 * Ignores a press on a guarded button for `GUARD_MS` after it appears, moves or is uncovered, because that
 * press was aimed at something else. To guard a button, put `data-guarded` on it or on an ancestor.
 */

import { setDisabledState } from "./controls.js";
import { throttleToFrame } from "./lib/timing.js";
import { showToast } from "./toast.js";

const GUARD_MS = 1000;
const ACTIVATION_KEYS = ["Enter", " "];

export const GUARDED_BUTTONS = "button[data-guarded], [data-guarded] button, #ticket-orders button";

const layouts = new WeakMap();
const timers = new WeakMap();
let ignoredPressTarget = null;
let scrollCount = 0;

function startGuard(button) {
  clearTimeout(timers.get(button));
  setDisabledState(button, "guarding", true);
  const endGuard = () => {
    setDisabledState(button, "guarding", false);
    button.classList.remove("press-ignored");
  };
  timers.set(button, setTimeout(endGuard, GUARD_MS));
}

/** Call on each scroll by the panel, a wheel or a finger, which can move a button under the pointer. */
export function recordScroll() {
  scrollCount++;
}

/** `screenState` is what is visible. `contentState` is all that moves it, except an unrecorded scroll. */
function measureLayout(button) {
  const { x, y, width, height } = button.getBoundingClientRect();
  const isInWindow = width > 0 && y + height > 0 && y < innerHeight;
  const topElement = isInWindow && document.elementFromPoint(x + width / 2, y + height / 2);
  const { scrollTop, scrollHeight, clientHeight } = button.closest("#scroller, .screen") ?? document.body;
  return {
    scrollTop,
    screenState: [
      Math.round(x),
      Math.round(y),
      !document.hidden && button.contains(topElement || null),
    ].join(),
    contentState: [Math.round(x), Math.round(y + scrollTop), scrollHeight, clientHeight, scrollCount].join(),
  };
}

/** Assistive technology scrolls to its target just before it clicks, so that scroll alone starts no guard. */
function checkLayout(button) {
  const [before, after] = [layouts.get(button), measureLayout(button)];
  layouts.set(button, after);
  const isOnlyScrolled = before?.contentState === after.contentState && before.scrollTop !== after.scrollTop;
  if (before?.screenState !== after.screenState && !isOnlyScrolled) startGuard(button);
}

const checkAllLayouts = () => document.querySelectorAll(GUARDED_BUTTONS).forEach(checkLayout);

/** Measures again, because the layout can change between the last frame and the event. */
function isGuarding(button) {
  checkLayout(button);
  return button.classList.contains("guarding");
}

/** A press that starts during the guard stays ignored until it is released. */
function recordPressStart({ target }) {
  const button = target.closest(GUARDED_BUTTONS);
  ignoredPressTarget = button && isGuarding(button) ? button : null;
}

function handleKeyDown(event) {
  if (!ACTIVATION_KEYS.includes(event.key)) return;
  if (!event.repeat) recordPressStart(event);
  else if (event.target.matches(GUARDED_BUTTONS)) event.preventDefault();
}

function filterClick(event) {
  const button = event.target.closest(GUARDED_BUTTONS);
  const isIgnored = button && (isGuarding(button) || button === ignoredPressTarget);
  ignoredPressTarget = null;
  if (!isIgnored) return;
  event.preventDefault();
  event.stopPropagation();
  if (button.classList.contains("guarding")) button.classList.add("press-ignored");
  showToast(
    gettext("That button had just appeared or moved, so nothing was done. Check it, then press it again."),
  );
}

/** When a request is answered elsewhere, Tab leads to the buttons of another request. */
function guardMessageOnKeyboardFocus({ target, relatedTarget }) {
  const message = target.closest("article");
  if (message && !message.contains(relatedTarget) && target.matches(":focus-visible"))
    message.querySelectorAll(GUARDED_BUTTONS).forEach(startGuard);
}

const scheduleLayoutCheck = throttleToFrame(checkAllLayouts);
new MutationObserver(scheduleLayoutCheck).observe(document.body, {
  subtree: true,
  childList: true,
  characterData: true,
  attributeFilter: ["hidden", "open", "inert", "aria-expanded", "aria-busy"],
});
for (const type of ["scroll", "resize", "input", "transitionend"])
  addEventListener(type, scheduleLayoutCheck, { capture: true });
for (const type of ["wheel", "touchmove"]) addEventListener(type, recordScroll, { passive: true });
document.addEventListener("visibilitychange", checkAllLayouts);
addEventListener("pointerdown", recordPressStart, { capture: true });
addEventListener("keydown", handleKeyDown, { capture: true });
addEventListener("click", filterClick, { capture: true });
addEventListener("focusin", guardMessageOnKeyboardFocus);
