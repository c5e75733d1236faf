// The admin's agent form: shows the selected type's fields, and gives a new agent its preset's permissions.
document.addEventListener("DOMContentLoaded", () => {
  const form = document.getElementById("agent_form");
  if (!form) return;
  const { type, preset, permissions } = form.elements;

  function showFields() {
    for (const fieldset of form.querySelectorAll("fieldset[class*='for-']")) {
      const isVisible =
        fieldset.classList.contains(`for-${type.value}`) || fieldset.querySelector(".errorlist");
      fieldset.hidden = !isVisible;
    }
  }
  type.addEventListener("change", showFields);
  showFields();

  const defaults = JSON.parse(permissions.dataset.defaults);
  const initialPermissions = permissions.value;
  const applyPresetPermissions = () => (permissions.value = defaults[preset.value] ?? initialPermissions);
  preset.addEventListener("change", applyPresetPermissions);
  permissions.addEventListener("change", () => preset.removeEventListener("change", applyPresetPermissions));
});
