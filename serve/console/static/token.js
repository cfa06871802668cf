// The token lasts as long as the tab, and goes nowhere but into the Authorization header.

import { byId, onSubmit } from "./dom.js";

const key = "tarn-token";
const dialog = byId("token-dialog", HTMLDialogElement);
const field = byId("token-text", HTMLInputElement);
const opener = byId("token-open", HTMLButtonElement);

/** @type {Promise<boolean> | undefined} */
let asking;
let declined = false;

/** @returns {Record<string, string>} */
export function credentials() {
  const token = sessionStorage.getItem(key);
  // A header's characters are its bytes, and the server compares UTF-8.
  return token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : {};
}

/** @param {string} hint */
function ask(hint) {
  return (asking ??= new Promise((resolve) => {
    byId("token-hint", HTMLElement).textContent = hint;
    dialog.returnValue = "";
    dialog.showModal();
    dialog.onclose = () => {
      asking = undefined;
      field.value = "";
      declined = dialog.returnValue !== "given";
      resolve(!declined);
    };
  }));
}

const usualHint = "Give the read, write or admin token. It is kept until this tab closes.";

/**
 * Reports whether there is another token to try after a refusal. A user who has declined is left in peace.
 * @param {Record<string, string>} refused
 */
export async function renewToken(refused) {
  opener.hidden = false;
  if (refused.Authorization !== credentials().Authorization) return true;
  return !declined && ask(refused.Authorization ? "The server does not know that token." : usualHint);
}

opener.hidden = !credentials().Authorization;
opener.onclick = () => ask(usualHint);
byId("token-cancel", HTMLElement).onclick = () => dialog.close();
byId("token-forget", HTMLElement).onclick = () => {
  sessionStorage.removeItem(key);
  location.reload();
};
onSubmit(byId("token-form", HTMLFormElement), () => {
  sessionStorage.setItem(key, field.value.trim());
  dialog.close("given");
});
