/** The Models dialog. Each change is saved immediately. */

import { getJson, postJson } from "../lib/api.js";
import { createActionButton } from "../controls.js";
import { getById, createElement, renderIfChanged } from "../lib/dom.js";
import { createRefresher } from "../lib/refresher.js";
import { onFrame } from "../lib/socket.js";

const dialog = getById("models");
const enabledCheckbox = getById("orchestrator-enabled");
const showError = (text) => (getById("models-error").textContent = text);
const serializeModel = (provider, model) => JSON.stringify({ provider, model });
let lastSave = Promise.resolve();
let pendingSaveCount = 0;

/** The model and reasoning effort selects of one role. */
class ModelSelector {
  #role;
  #modelSelect;
  #effortSelect;

  constructor(role) {
    this.#role = role;
    this.#modelSelect = getById(`${role}-model`);
    this.#effortSelect = getById(`${role}-effort`);
    this.#modelSelect.addEventListener("change", () => this.#saveSelection(""));
    this.#effortSelect.addEventListener("change", () => this.#saveSelection(this.#effortSelect.value));
  }

  render({ groups, [this.#role]: selection }) {
    const group = groups.find(({ id }) => id === selection?.provider);
    const listedModel = group?.models.find(({ id }) => id === selection.model);
    const value = selection ? serializeModel(selection.provider, selection.model) : "";
    const unlistedOption = selection && !listedModel && [selection.name, value];
    renderIfChanged(this.#modelSelect, [groups, unlistedOption], () => [
      new Option(gettext("The agent's own model"), ""),
      unlistedOption && new Option(...unlistedOption),
      groups.map(({ id, name, models }) =>
        createElement(
          "optgroup",
          { label: name },
          models.map((model) => new Option(model.name, serializeModel(id, model.id))),
        ),
      ),
    ]);
    this.#modelSelect.value = value;

    const efforts = listedModel?.efforts ?? [];
    renderIfChanged(this.#effortSelect, efforts, () => [
      new Option(gettext("Default"), ""),
      efforts.map((effort) => new Option(effort)),
    ]);
    this.#effortSelect.value = selection?.reasoningEffort ?? "";
    this.#effortSelect.parentElement.hidden = efforts.length === 0;
  }

  #saveSelection(reasoningEffort) {
    const { value } = this.#modelSelect;
    saveSetting({ role: this.#role, model: value ? { ...JSON.parse(value), reasoningEffort } : null });
  }
}

const selectors = [new ModelSelector("orchestrator"), new ModelSelector("worker")];

/** Saves run sequentially, so the last change wins. */
function saveSetting(setting) {
  pendingSaveCount++;
  showError("");
  lastSave = lastSave.then(async () => {
    await postJson("models", setting).catch((error) => showError(error.message));
    pendingSaveCount--;
    refreshDialog();
  });
}

async function loadModels() {
  const models = dialog.open && (await getJson("models"));
  if (!models || pendingSaveCount) return;
  enabledCheckbox.checked = models.orchestratorEnabled;
  selectors.forEach((selector) => selector.render(models));
  getById("model-choices").disabled = !models.available;
  const warnings = [models.error, ...models.failures.map(formatFailure)].filter(Boolean);
  renderIfChanged(getById("model-failures"), warnings, () =>
    warnings.map((warning) => createElement("p", { class: "warning-box" }, warning)),
  );
  getById("models-state").textContent = models.gathering ? gettext("Asking the agents…") : "";
}

function formatFailure(failure) {
  return interpolate(gettext("%(name)s could not list its models: %(message)s"), failure, true);
}

const refreshDialog = createRefresher(loadModels, { onError: showError });

async function refreshModelList() {
  showError("");
  await postJson("models/refresh", {});
  await refreshDialog();
}

getById("models-state").before(
  createActionButton(gettext("Refresh the list"), refreshModelList, {
    className: "button",
    onError: showError,
  }),
);
enabledCheckbox.addEventListener("change", () =>
  saveSetting({ role: "orchestrator", enabled: enabledCheckbox.checked }),
);
getById("open-models").addEventListener("click", () => {
  showError("");
  dialog.showModal();
  refreshDialog();
});
onFrame("models", refreshDialog);
onFrame("connected", refreshDialog);
