/** The channels in the sidebar, each with its state and any troubleshooting text. */

import { getById, createElement, createListRenderer } from "../lib/dom.js";
import { channelsChanged } from "./store.js";

export function renderChannelState({ enabled, ok, label }) {
  return createElement("span", { class: `channel-state ${ok ? "ok" : enabled ? "troubled" : "off"}` }, label);
}

export function renderChannelHelp({ detail, remedy }) {
  return [detail, remedy !== detail && remedy].map(
    (text) => text && createElement("p", { class: "help" }, text),
  );
}

function renderChannel(channel) {
  const { name, adminUrl, pairingCode, waitingSenders: waitingCount } = channel;
  const waitingTemplate = ngettext(
    "%s sender is waiting to be allowed",
    "%s senders are waiting to be allowed",
    waitingCount,
  );
  return [
    createElement(
      "a",
      { class: "entry", href: adminUrl },
      createElement("bdi", { class: "name" }, name),
      renderChannelState(channel),
    ),
    renderChannelHelp(channel),
    pairingCode &&
      createElement(
        "p",
        { class: "help" },
        gettext("Pairing code:"),
        " ",
        createElement("code", { class: "pairing-code" }, pairingCode),
      ),
    waitingCount > 0 &&
      createElement(
        "p",
        { class: "help" },
        createElement("a", { href: adminUrl }, interpolate(waitingTemplate, [waitingCount])),
      ),
  ];
}

const renderChannels = createListRenderer(getById("channel-list"), "id", renderChannel, () =>
  createElement("div", { class: "channel" }),
);
channelsChanged.listen(({ channels }) => renderChannels(channels));
