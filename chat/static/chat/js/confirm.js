import { getById } from "./lib/dom.js";

/** Show a confirmation dialog for an irreversible action. Resolves to whether the user confirmed. */
export function requestConfirmation({ question, consequence, confirmLabel }) {
  const dialog = getById("confirm");
  getById("confirm-title").textContent = question;
  getById("confirm-text").textContent = consequence;
  getById("confirm-yes").textContent = confirmLabel;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
