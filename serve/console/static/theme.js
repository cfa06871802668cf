// The page follows the system's light or dark, unless its user has chosen the other.

import { byId } from "./dom.js";

const key = "tarn-theme";
const button = byId("theme", HTMLButtonElement);
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

const systemTheme = () => (systemIsDark.matches ? "dark" : "light");
const currentTheme = () => localStorage.getItem(key) ?? systemTheme();

function apply() {
  document.documentElement.dataset.theme = currentTheme();
  button.textContent = currentTheme() === "dark" ? "Light theme" : "Dark theme";
}

button.onclick = () => {
  const chosen = currentTheme() === "dark" ? "light" : "dark";
  if (chosen === systemTheme()) localStorage.removeItem(key);
  else localStorage.setItem(key, chosen);
  apply();
};
systemIsDark.onchange = apply;
apply();
