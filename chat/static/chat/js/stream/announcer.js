/** Announces each reply and notice to screen readers once. A live region would read out each token. */

import { getById } from "../lib/dom.js";
import { getExcerpt } from "../lib/format.js";
import { getSenderName } from "../message/byline.js";

let latestSeq = 0;

export function announceMessage(message) {
  if (message.role === "user" || message.seq <= latestSeq) return;
  latestSeq = message.seq;
  getById("announcer").textContent = `${getSenderName(message)}: ${getExcerpt(message)}`;
}
