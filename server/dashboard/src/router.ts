// Routes live in the fragment, so that the daemon serves one page and every view has a link.
import { useEffect } from "preact/hooks";
import { Store } from "./store";

export interface Route {
  parts: string[];
  query: URLSearchParams;
}

export type Query = Record<string, string | null | undefined>;

function currentRoute(): Route {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return { parts: path.split("/").filter(Boolean), query: new URLSearchParams(query.join("?")) };
}

export const route = new Store(currentRoute());
addEventListener("hashchange", () => route.set(currentRoute()));

/** Without the parameters that are empty. */
export function queryText(query: Query): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function link(path: string, query: Query = {}): string {
  return `#/${path}${queryText(query)}`;
}

export function go(address: string): void {
  location.hash = address;
}

/** Changes parameters without an entry in the history. */
export function setQuery(changes: Query): void {
  const { parts, query } = route.value;
  history.replaceState(null, "", link(parts.join("/"), { ...Object.fromEntries(query), ...changes }));
  route.set(currentRoute());
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · graphlathe`;
  }, [title]);
}
