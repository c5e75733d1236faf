/** The "WeChat access" dialog: the warning, the QR code, the PIN, and signing out. */

import { postJson } from "../lib/api.js";
import { createActionButton } from "../controls.js";
import { reconcileChildren, getById, createElement, renderIfChanged, KeyedCache } from "../lib/dom.js";
import { renderChannelHelp, renderChannelState } from "./list.js";
import { channelsChanged, refreshChannels } from "./store.js";

const cards = new KeyedCache();

const showError = (text) => (getById("wechat-error").textContent = text);
const renderWarning = (text) => text && createElement("p", { class: "warning-box" }, text);

async function postAction(action, body) {
  showError("");
  await postJson(`wechat/${action}`, body);
  await refreshChannels();
}

function createPostButton(label, action, body, className) {
  return createActionButton(label, () => postAction(action, body), { className, onError: showError });
}

/** Renders its sections separately, so that a new state or QR code does not clear a partly typed PIN. */
class ChannelCard {
  #state = createElement("div", { role: "status" });
  #login = createElement("div");
  #pin = createElement("div");
  element = createElement("section", { class: "card" }, this.#state, this.#login, this.#pin);

  update(channel) {
    const { id, name, ok, account, qr, needsPin, canSignIn, loginWarning } = channel;
    renderIfChanged(this.#state, channel, () => [
      createElement("h3", {}, createElement("bdi", {}, name), renderChannelState(channel)),
      ok &&
        account &&
        createElement("p", { class: "help" }, interpolate(gettext("Signed in as %s"), [account])),
      renderChannelHelp(channel),
    ]);
    const isSignedIn = ok || Boolean(account);
    renderIfChanged(this.#login, [canSignIn, isSignedIn, qr, needsPin, loginWarning], () => {
      if (needsPin) return null;
      if (qr) return [renderWarning(loginWarning), renderQrCode(qr)];
      if (!canSignIn) return !isSignedIn && renderWarning(loginWarning); // Its login is managed externally.
      if (isSignedIn) return createPostButton(gettext("Sign out of WeChat"), "logout", { id }, "button");
      return [
        renderWarning(loginWarning),
        createPostButton(gettext("Show QR code"), "start", { id }, "button primary"),
      ];
    });
    const hadPinForm = this.#pin.hasChildNodes();
    renderIfChanged(this.#pin, needsPin, () => needsPin && renderPinForm(id));
    if (!hadPinForm) this.#pin.querySelector("input")?.focus();
  }
}

function renderQrCode(imageUrl) {
  return createElement("img", { class: "qr", src: imageUrl, alt: gettext("QR code to scan with WeChat") });
}

function renderPinForm(id) {
  const field = createElement("input", {
    id: `pin-${id}`,
    inputmode: "numeric",
    autocomplete: "one-time-code",
    required: true,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    postAction("pin", { id, pin: field.value.trim() }).then(
      () => field.select(),
      (error) => showError(error.message),
    );
  };
  return createElement(
    "form",
    { onsubmit },
    createElement(
      "div",
      { class: "field" },
      createElement("label", { for: field.id }, gettext("The digits shown on your phone")),
      field,
    ),
    createElement("button", { class: "button primary" }, gettext("Confirm")),
  );
}

/** Render the card of a transport that no channel uses yet. */
function renderTransportCard(transport, className) {
  return createElement(
    "section",
    { class: "card" },
    createElement("h3", {}, transport.label),
    renderWarning(transport.warning),
    createPostButton(gettext("Connect"), "start", { transport: transport.name }, className),
  );
}

channelsChanged.listen(({ channels, wechatTransports }) => {
  const wechatChannels = channels.filter(({ type }) => type === "wechat");
  const elements = wechatChannels.map((channel) => {
    const card = cards.get(channel.id, () => new ChannelCard());
    card.update(channel);
    return card.element;
  });
  cards.evictUnused();
  reconcileChildren(getById("wechat-channels"), elements);

  const unusedTransports = wechatTransports.filter(
    ({ name }) => !wechatChannels.some(({ transport }) => transport === name),
  );
  renderIfChanged(getById("wechat-ways"), [unusedTransports, wechatChannels.length], () => {
    const otherCards = unusedTransports
      .slice(wechatChannels.length ? 0 : 1)
      .map((transport) => renderTransportCard(transport, "button"));
    return [
      !wechatChannels.length && renderTransportCard(unusedTransports[0], "button primary"),
      otherCards.length &&
        createElement(
          "details",
          {},
          createElement("summary", {}, gettext("Other ways to connect")),
          otherCards,
        ),
    ];
  });
});

getById("open-wechat").addEventListener("click", () => {
  showError("");
  getById("wechat").showModal();
  refreshChannels();
});
