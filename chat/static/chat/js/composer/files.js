import { createRemoveButton } from "../controls.js";
import { getById, createElement, renderIfChanged } from "../lib/dom.js";
import { renderFileLabel } from "../message/attachments.js";
import { pageConfig } from "../page.js";
import { generateId } from "../lib/storage.js";
import { showToast } from "../toast.js";
import { deleteFile, saveFile } from "./file-store.js";

const hasFiles = (event) => event.dataTransfer.types.includes("Files");

/** The attachments of the draft: selected, pasted, or dropped anywhere on the page. */
export class ComposerFiles {
  attachments = [];
  #field;
  #onChange;

  constructor(field, onChange) {
    this.#field = field;
    this.#onChange = onChange;
    const fileInput = getById("file-picker");
    getById("attach").addEventListener("click", () => fileInput.click());
    fileInput.addEventListener("change", () => {
      this.#addFiles(fileInput.files);
      fileInput.value = "";
    });
    field.addEventListener("paste", (event) => {
      const { files, types } = event.clipboardData;
      // Office applications put an image of the copied text on the clipboard too.
      if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      this.#addFiles(files);
    });
    this.#addDropListeners(getById("composer"));
  }

  setAttachments(files) {
    this.attachments = files;
    renderIfChanged(getById("composer-files"), files, () => files.map((file) => this.#renderFile(file)));
  }

  #addDropListeners(composer) {
    addEventListener("dragover", (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      event.dataTransfer.dropEffect = composer.hidden ? "none" : "copy";
      composer.classList.add("drop-target");
    });
    addEventListener("dragleave", () => composer.classList.remove("drop-target"));
    addEventListener("drop", (event) => {
      composer.classList.remove("drop-target");
      if (!hasFiles(event)) return;
      event.preventDefault();
      this.#addFiles(event.dataTransfer.files);
    });
  }

  #addFiles(files) {
    for (const file of files) {
      const errorMessage = this.#getValidationError(file);
      if (errorMessage) showToast(errorMessage);
      else this.#attachFile(file);
    }
    this.#field.focus();
  }

  #getValidationError({ name, size }) {
    if (this.attachments.length >= pageConfig.maxFiles)
      return interpolate(gettext("A message can have at most %s files."), [pageConfig.maxFiles]);
    const params = { name, most: pageConfig.fileBytes / 2 ** 20 };
    const template = gettext("%(name)s is too large. A file can have at most %(most)s MiB.");
    return size > pageConfig.fileBytes && interpolate(template, params, true);
  }

  #attachFile(file) {
    const entry = { key: generateId(), name: file.name, size: file.size };
    this.setAttachments([...this.attachments, entry]);
    this.#onChange();
    saveFile(entry.key, file).catch(() => {
      this.#removeFile(entry);
      showToast(interpolate(gettext("%s could not be read. Directories cannot be attached."), [file.name]));
    });
  }

  #removeFile(file) {
    deleteFile(file);
    this.setAttachments(this.attachments.filter(({ key }) => key !== file.key));
    this.#onChange();
    this.#field.focus();
  }

  #renderFile(file) {
    const removeButton = createRemoveButton(interpolate(gettext("Remove file %s"), [file.name]), () =>
      this.#removeFile(file),
    );
    return createElement("span", { class: "file" }, renderFileLabel(file), removeButton);
  }
}
