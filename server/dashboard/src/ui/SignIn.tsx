import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { bearer, signIn } from "../api/session";
import { useTitle } from "../router";
import { Notice } from "./parts";

async function complaintAbout(token: string): Promise<string | null> {
  if (!/^[!-~]+$/.test(token)) return "a token is one word; paste it without its name";
  try {
    const answer = await fetch("status", { headers: bearer(token) });
    return answer.status === 401 ? "the daemon does not know this token" : null;
  } catch {
    return "the daemon does not answer; check that it is running";
  }
}

export function SignIn(): VNode {
  const [complaint, setComplaint] = useState<string | null>(null);
  useTitle("Sign in");

  async function submit(form: HTMLFormElement): Promise<void> {
    const fields = new FormData(form);
    const token = String(fields.get("token")).trim();
    const found = await complaintAbout(token);
    setComplaint(found);
    if (!found) signIn(token, fields.has("remember"));
  }

  return (
    <form
      class="card sign-in"
      onSubmit={(event) => {
        event.preventDefault();
        void submit(event.currentTarget);
      }}
    >
      <h1>Sign in</h1>
      <p class="muted">
        This daemon needs a token. Its operator has one for you; a container prints one when it first starts.
      </p>
      <label class="field">
        <span>Token</span>
        <input name="token" type="password" autocomplete="current-password" required autofocus />
      </label>
      <label class="tick">
        <input name="remember" type="checkbox" /> Remember it on this device
      </label>
      {complaint && <Notice tone="bad" text={complaint} />}
      <button class="primary">Sign in</button>
    </form>
  );
}
