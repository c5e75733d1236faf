// Shows only the settings of the selected transport.
document.addEventListener("DOMContentLoaded", () => {
  const transportSelect = document.getElementById("id_transport");
  if (!transportSelect) return;

  const showSelectedFieldset = () => {
    for (const fieldset of document.querySelectorAll("fieldset.transport")) {
      fieldset.hidden = !fieldset.classList.contains(`transport-${transportSelect.value}`);
    }
  };
  transportSelect.addEventListener("change", showSelectedFieldset);
  showSelectedFieldset();
});
