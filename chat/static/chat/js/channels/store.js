import { getJson } from "../lib/api.js";
import { createRefresher } from "../lib/refresher.js";
import { createSignal } from "../lib/signal.js";

/** Emits `{channels, wechatTransports}` after each fetch. */
export const channelsChanged = createSignal();

export const refreshChannels = createRefresher(async () => channelsChanged.emit(await getJson("channels")));
