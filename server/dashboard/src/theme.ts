import { Store } from "./store";

const KEY = "graphlathe-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function chosenTheme(): string {
  return localStorage.getItem(KEY) ?? (systemIsDark.matches ? "dark" : "light");
}

export const theme = new Store(chosenTheme());
theme.subscribe((name) => (document.documentElement.dataset.theme = name));
systemIsDark.addEventListener("change", () => theme.set(chosenTheme()));

/** Going back to the system's theme follows the system again. */
export function switchTheme(): void {
  const toDark = theme.value !== "dark";
  if (toDark === systemIsDark.matches) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, toDark ? "dark" : "light");
  theme.set(chosenTheme());
}
