import { Store } from "../store";

const KEY = "graphlathe-token";

export interface Session {
  token: string | null;
  /** The daemon has answered 401. */
  refused: boolean;
}

export const session = new Store<Session>({
  token: sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  refused: false,
});

export function signIn(token: string, remember: boolean): void {
  localStorage.removeItem(KEY);
  (remember ? localStorage : sessionStorage).setItem(KEY, token);
  session.set({ token, refused: false });
}

export function signOut(): void {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
  session.set({ token: null, refused: true });
}

export function credentials(token = session.value.token): Record<string, string> {
  return token ? { Authorization: `Bearer ${token}` } : {};
}
