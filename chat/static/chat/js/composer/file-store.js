/** Stores the contents of attached files in IndexedDB until their message is accepted or discarded. */

import { pageConfig } from "../page.js";

const STORE_NAME = "files";
const cachedFiles = new Map();
const unsavedKeys = new Set();
let database;

/** Resolves once `file` can be sent. It is copied, because the original may be changed or deleted. */
export async function saveFile(key, file) {
  const copyPromise = file.arrayBuffer().then((bytes) => new File([bytes], file.name, { type: file.type }));
  cachedFiles.set(key, copyPromise);
  unsavedKeys.add(key);
  const fileCopy = await copyPromise;
  if (!cachedFiles.has(key)) return;
  runTransaction("readwrite", (store) => store.put(fileCopy, key)).then(
    () => unsavedKeys.delete(key),
    console.warn,
  );
}

/** Resolves to `undefined` if the browser no longer has the file. */
export function loadFile(key) {
  return (cachedFiles.get(key) ?? runTransaction("readonly", (store) => store.get(key))).catch(console.warn);
}

export function deleteFile({ key }) {
  cachedFiles.delete(key);
  unsavedKeys.delete(key);
  runTransaction("readwrite", (store) => store.delete(key)).catch(console.warn);
}

async function runTransaction(mode, operation) {
  database ??= new Promise((resolve, reject) => {
    const openRequest = indexedDB.open(pageConfig.apiUrl + STORE_NAME);
    openRequest.onupgradeneeded = () => openRequest.result.createObjectStore(STORE_NAME);
    openRequest.onsuccess = () => resolve(openRequest.result);
    openRequest.onerror = () => reject(openRequest.error);
  });
  const transaction = (await database).transaction(STORE_NAME, mode);
  const request = operation(transaction.objectStore(STORE_NAME));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

addEventListener("beforeunload", (event) => unsavedKeys.size && event.preventDefault());
