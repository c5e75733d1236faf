/** Shows the name of the current view in the header and, with the unread count, in the document title. */

import { attention, attentionChanged } from "./attention/store.js";
import { getById, renderIfChanged } from "./lib/dom.js";
import { formatNumber } from "./lib/format.js";
import { getScreenElement } from "./screens.js";
import { throttleToFrame } from "./lib/timing.js";
import { getTopicById, topicsChanged } from "./topics.js";
import { getCurrentView, viewChanged } from "./view.js";
import { formatTicketName, ticketsChanged } from "./tickets/tickets.js";

function getViewName({ show, ticket, topic, untagged }) {
  if (ticket) return formatTicketName(ticket);
  if (show) return getScreenElement(show).ariaLabel;
  if (topic) return getTopicById(topic)?.name ?? "";
  return untagged ? gettext("Untagged") : gettext("All messages");
}

function renderTitle() {
  const name = getViewName(getCurrentView());
  renderIfChanged(getById("view-title"), name, () => name);
  const countPrefix = attention.unread.all ? `(${formatNumber(attention.unread.all)}) ` : "";
  const title = countPrefix + (name ? `${name} · Superchat` : "Superchat");
  if (document.title !== title) document.title = title;
}

viewChanged.listen(renderTitle);
topicsChanged.listen(throttleToFrame(renderTitle));
ticketsChanged.listen(renderTitle);
attentionChanged.listen(renderTitle);
