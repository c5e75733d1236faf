/** The header's Auto-tag button, which becomes Cancel beside the progress of a run. */

import { getJson, postJson } from "./lib/api.js";
import { onPress } from "./controls.js";
import { getById } from "./lib/dom.js";
import { interpolateCount, formatNumber } from "./lib/format.js";
import { createRefresher } from "./lib/refresher.js";
import { onFrame } from "./lib/socket.js";
import { showToast } from "./toast.js";
import { getCurrentView, viewChanged } from "./view.js";

const button = getById("auto-tag");
const label = button.querySelector(".words");
let isRunning = false;
let watchedRunId; // The run whose outcome this tab shows in a toast.

const refreshRun = createRefresher(async () => showRun((await getJson("chat/tag")).tagging));

function showRun(run) {
  isRunning = run?.state === "running";
  if (isRunning) {
    watchedRunId = run.id;
    Object.assign(getById("tagging-bar"), { max: run.total || 1, value: run.read });
    const counts = { read: formatNumber(run.read), total: formatNumber(run.total) };
    getById("tagging-count").textContent = interpolate(gettext("%(read)s of %(total)s"), counts, true);
  } else if (run && run.id === watchedRunId) {
    watchedRunId = null;
    showToast(formatOutcome(run));
  }
  renderControls();
}

function formatOutcome({ state, total, tagged, error }) {
  if (state === "failed") return interpolate(gettext("Auto-tagging failed: %s"), [error]);
  if (!total) return gettext("There is nothing to tag.");
  const result = interpolateCount(ngettext("Tagged %s message.", "Tagged %s messages.", tagged), tagged);
  return state === "cancelled" ? interpolate(gettext("Auto-tagging was cancelled. %s"), [result]) : result;
}

function renderControls() {
  const { show, ticket } = getCurrentView();
  getById("tagging").hidden = !isRunning;
  button.hidden = !isRunning && Boolean(show || ticket);
  button.classList.toggle("running", isRunning);
  label.textContent = isRunning ? gettext("Cancel") : gettext("Auto-tag");
}

onPress(button, async () => {
  if (isRunning) await postJson("chat/tag/cancel", {});
  else watchedRunId = (await postJson("chat/tag", { wait: false })).tagging.id;
  await refreshRun();
});
onFrame("tagging", refreshRun);
onFrame("connected", refreshRun);
viewChanged.listen(renderControls);
