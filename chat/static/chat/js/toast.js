import { getById } from "./lib/dom.js";

const TOAST_DURATION_MS = 6000;
let timer;

export function showToast(text) {
  getById("toast").textContent = text;
  clearTimeout(timer);
  timer = setTimeout(() => getById("toast").replaceChildren(), TOAST_DURATION_MS);
}
