/** The buttons and chips that several parts of the panel share. */

import { createElement, createIcon } from "./lib/dom.js";
import { showToast } from "./toast.js";

const COPIED_LABEL_DURATION_MS = 1500;

/** With `guarded`, the button ignores a press just after it appears or moves. See `press-guard.js`. */
export function createActionButton(
  label,
  action,
  { className = "button small", onError, guarded = false } = {},
) {
  const attributes = { type: "button", class: className, ...(guarded && { "data-guarded": true }) };
  return onPress(createElement("button", attributes, label), action, onError);
}

/** `state` is "acting" or "guarding". The `disabled` attribute is not used, because it drops the focus. */
export function setDisabledState(button, state, isSet) {
  button.classList.toggle(state, isSet);
  button.ariaDisabled = button.matches(".acting, .guarding") ? "true" : null;
}

/** Run `action` on a click, ignore clicks while it runs, and pass its error message to `onError`. */
export function onPress(button, action, onError = showToast) {
  button.addEventListener("click", async (event) => {
    if (event.detail > 1 || button.hasAttribute("aria-disabled")) return;
    setDisabledState(button, "acting", true);
    try {
      await action();
    } catch (error) {
      onError(error.message);
    } finally {
      setDisabledState(button, "acting", false);
    }
  });
  return button;
}

export function createCopyButton(getText, description, label = gettext("Copy")) {
  const handleCopy = async () => {
    await copyText(getText());
    button.textContent = gettext("Copied");
    setTimeout(() => (button.textContent = label), COPIED_LABEL_DURATION_MS);
  };
  const button = createActionButton(label, handleCopy, { className: "quiet copy" });
  button.setAttribute("aria-label", description);
  return button;
}

async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // `navigator.clipboard` is unavailable over plain HTTP on a LAN address, so use `execCommand`.
  const setClipboardData = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", setClipboardData);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", setClipboardData);
  if (!isCopied) throw new Error(gettext("The browser did not allow copying."));
}

export function createRemoveButton(label, onclick) {
  return createElement(
    "button",
    { type: "button", class: "remove", "aria-label": label, onclick },
    createIcon("close"),
  );
}

export function createChip(name, onRemove, { deleted = false } = {}) {
  const label = interpolate(gettext("Remove tag %s"), [name]);
  return createElement(
    "span",
    { class: deleted ? "chip deleted" : "chip" },
    createElement("span", {}, name),
    deleted && createElement("small", {}, gettext("(deleted)")),
    onRemove && createRemoveButton(label, onRemove),
  );
}
