import { pageConfig } from "../page.js";
import { showToast } from "../toast.js";

/** JSON values in `localStorage`. A value that cannot be written stays in memory, and is retried. */
export class LocalStore {
  #prefix;
  #holdsUserInput;
  #unsavedValues = new Map();

  /** With `holdsUserInput`, a failed write shows a toast, and the browser prompts before the page unloads. */
  constructor(name, { holdsUserInput = false } = {}) {
    this.#prefix = `${pageConfig.apiUrl}${name}/`;
    this.#holdsUserInput = holdsUserInput;
    addEventListener("beforeunload", (event) => {
      if (!this.#saveAll() && holdsUserInput) event.preventDefault();
    });
  }

  /** Return `[key, value]` pairs. */
  getEntries() {
    const storedKeys = (accessStorage(Object.keys) ?? [])
      .filter((key) => key.startsWith(this.#prefix))
      .map((key) => key.slice(this.#prefix.length));
    const keys = new Set([...storedKeys, ...this.#unsavedValues.keys()]);
    return [...keys].map((key) => [key, this.get(key)]).filter(([, value]) => value !== null);
  }

  get(key) {
    if (this.#unsavedValues.has(key)) return this.#unsavedValues.get(key);
    return accessStorage((storage) => JSON.parse(storage.getItem(this.#prefix + key))) ?? null;
  }

  put(key, value) {
    const hadFailed = this.#unsavedValues.size > 0;
    this.#unsavedValues.set(key, value);
    if (this.#saveAll() || hadFailed || !this.#holdsUserInput) return;
    showToast(
      gettext("The browser's storage is full or blocked. Keep this page open until your text is sent."),
    );
  }

  remove(key) {
    this.#unsavedValues.delete(key);
    accessStorage((storage) => storage.removeItem(this.#prefix + key));
  }

  /** `listener` gets the key of each value that another tab writes or removes. */
  onChangedByAnotherTab(listener) {
    addEventListener("storage", ({ key }) => {
      if (key?.startsWith(this.#prefix)) listener(key.slice(this.#prefix.length));
    });
  }

  /** Return whether every value is now in storage. */
  #saveAll() {
    for (const [key, value] of this.#unsavedValues) {
      accessStorage((storage) => {
        storage.setItem(this.#prefix + key, JSON.stringify(value));
        this.#unsavedValues.delete(key);
      });
    }
    return this.#unsavedValues.size === 0;
  }
}

/** Return the result of `operation(localStorage)`, or `undefined` if it throws. */
function accessStorage(operation) {
  try {
    return operation(localStorage);
  } catch (error) {
    console.warn(error);
  }
}

/** Does not use `crypto.randomUUID`, which is unavailable over plain HTTP. */
export function generateId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return `m-${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}
