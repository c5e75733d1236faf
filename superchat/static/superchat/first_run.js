// Shows the fields of the selected agent type, and fills in a preset's values.
const form = document.querySelector("form");

function showSelectedChoice({ overwrite }) {
  const selectedInput = form.querySelector("[name=choice]:checked");
  const { type, baseUrl, model } = selectedInput.dataset;
  for (const group of form.querySelectorAll("[data-for]"))
    group.hidden = !group.dataset.for.split(" ").includes(type);
  for (const note of form.querySelectorAll("[data-note]"))
    note.hidden = note.dataset.note !== selectedInput.value;
  if (overwrite || !form.elements.base_url.value) form.elements.base_url.value = baseUrl;
  if (overwrite || !form.elements.model.value) form.elements.model.value = model;
  // Enable the orchestrator by default only for an agent that has tools.
  if (overwrite || !form.querySelector(".errorlist")) form.elements.orchestrator.checked = type !== "model";
}

form.querySelector(".choices").addEventListener("change", () => showSelectedChoice({ overwrite: true }));
showSelectedChoice({ overwrite: false });
