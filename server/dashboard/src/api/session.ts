// The token, and who it belongs to. Signing out ends the session in every tab; a token that the daemon refuses ends
// only its own.
import { Store } from "../store";

const TOKEN = "graphlathe-token";
/** Changes at each sign-out. A tab's own token counts only while this is what it was when the tab signed in. */
const SIGN_OUT = "graphlathe-sign-out";

export interface Session {
  token: string | null;
  /** The daemon wants a token that this tab does not have. */
  refused: boolean;
}

function storedToken(): string | null {
  if (sessionStorage.getItem(SIGN_OUT) !== localStorage.getItem(SIGN_OUT)) sessionStorage.removeItem(TOKEN);
  return sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
}

export const session = new Store<Session>({ token: storedToken(), refused: false });
/** Changes when the user signs out, here or in another tab. */
export const lastSignOut = new Store(localStorage.getItem(SIGN_OUT));

export function signIn(token: string, remember: boolean): void {
  followSignOut();
  localStorage.removeItem(TOKEN);
  (remember ? localStorage : sessionStorage).setItem(TOKEN, token);
  if (lastSignOut.value) sessionStorage.setItem(SIGN_OUT, lastSignOut.value);
  else sessionStorage.removeItem(SIGN_OUT);
  session.set({ token, refused: false });
}

export function forgetToken(): void {
  sessionStorage.removeItem(TOKEN);
  if (localStorage.getItem(TOKEN) === session.value.token) localStorage.removeItem(TOKEN);
  session.set({ token: null, refused: true });
}

function followSignOut(): void {
  const latest = localStorage.getItem(SIGN_OUT);
  if (latest === lastSignOut.value) return;
  lastSignOut.set(latest);
  if (session.value.token) forgetToken();
}

export function signOut(): void {
  localStorage.removeItem(TOKEN);
  localStorage.setItem(SIGN_OUT, String(Date.now()));
  followSignOut();
}

export function bearer(token: string | null): Record<string, string> {
  return token ? { Authorization: `Bearer ${token}` } : {};
}

/** A tab that was asleep has missed the event, so each request looks again. */
export function credentials(): Record<string, string> {
  followSignOut();
  return bearer(session.value.token);
}

for (const type of ["storage", "pageshow"]) addEventListener(type, followSignOut);
