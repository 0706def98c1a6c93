import { render, type VNode } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { messageOf } from "./api/client";
import { useJson } from "./api/hooks";
import { session, signOut } from "./api/session";
import type { ServiceStatus } from "./api/types";
import { JobsPage } from "./jobs/JobsPage";
import { JobPage } from "./result/JobPage";
import { link, route, type Route } from "./router";
import { RunPage } from "./run/RunPage";
import { useStore } from "./store";
import { COMPARE, OPTIMIZE, QUANTIZE } from "./submit/purposes";
import { UploadBanners } from "./submit/Sending";
import { AgainPage, SubmitPage } from "./submit/SubmitPage";
import { switchTheme, theme } from "./theme";
import { IconButton } from "./ui/Icon";
import { Empty, Notice } from "./ui/parts";
import { SignIn } from "./ui/SignIn";
import "./styles/base.css";
import "./styles/forms.css";
import "./styles/jobs.css";
import "./styles/plot.css";
import "./styles/graph.css";
import "./styles/scene.css";

const SECTIONS = [
  { path: "", title: "Optimize" },
  { path: "quantize", title: "Quantize" },
  { path: "compare", title: "Compare" },
  { path: "jobs", title: "Jobs" },
];

function pageFor({ parts: [section, id, view], query }: Route): VNode {
  if (!section) return <SubmitPage key="optimize" purpose={OPTIMIZE} />;
  if (section === "quantize") return <SubmitPage key="quantize" purpose={QUANTIZE} />;
  if (section === "compare") return <SubmitPage key="verify" purpose={COMPARE} />;
  if (section === "run") return <RunPage query={query} />;
  if (section === "jobs" && !id) return <JobsPage query={query} />;
  if (section === "jobs" && id && (view === "again" || view === "quantize"))
    return <AgainPage key={view} id={id} quantizes={view === "quantize"} />;
  if (section === "jobs" && id) return <JobPage key={id} id={id} showsGraph={view === "graph"} query={query} />;
  return (
    <Empty icon="search" title="There is no such page">
      <a href={link("")}>Optimize a model</a>
    </Empty>
  );
}

function Page({ at }: { at: Route }): VNode {
  const [fault] = useErrorBoundary() as [unknown, unknown];
  return fault ? <Notice tone="bad" text={`this view failed: ${messageOf(fault)}; reload the page`} /> : pageFor(at);
}

/** Its request also tells at once whether a token is needed, and not after a long upload. */
function Account({ token }: { token: string | null }): VNode | null {
  const name = useJson<ServiceStatus>("status").data?.tenant.name;
  if (!token) return null;
  return (
    <div class="account">
      {name && (
        <span class="chip" title={`Signed in as ${name}`}>
          <span class="unseen">Signed in as </span>
          {name}
        </span>
      )}
      <button type="button" class="quiet" onClick={signOut}>
        Sign out
      </button>
    </div>
  );
}

function App(): VNode {
  const at = useStore(route);
  const { token, refused } = useStore(session);
  const isDark = useStore(theme) === "dark";
  return (
    <>
      <header class="masthead">
        <a class="brand" href={link("")} aria-label="graphlathe">
          <img src="assets/icon.svg" alt="" /> <span>graphlathe</span>
        </a>
        <nav aria-label="Sections">
          {SECTIONS.map(({ path, title }) => (
            <a key={path} href={link(path)} aria-current={(at.parts[0] ?? "") === path ? "page" : undefined}>
              {title}
            </a>
          ))}
        </nav>
        {!refused && <Account key={token} token={token} />}
        <IconButton
          icon={isDark ? "sun" : "moon"}
          label={isDark ? "Light theme" : "Dark theme"}
          onClick={switchTheme}
        />
      </header>
      <main>
        {!refused && <UploadBanners />}
        {refused ? <SignIn /> : <Page key={at.parts.slice(0, 2).join("/")} at={at} />}
      </main>
    </>
  );
}

// A file that misses the drop zone would otherwise replace the page, and the form with it.
for (const type of ["dragover", "drop"] as const)
  addEventListener(type, (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());

render(<App />, document.body.appendChild(Object.assign(document.createElement("div"), { id: "app" })));
