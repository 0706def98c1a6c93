import { render, type VNode } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { messageOf } from "./api/client";
import { useJson } from "./api/hooks";
import { session, signOut } from "./api/session";
import { JobsPage } from "./jobs/JobsPage";
import { JobPage } from "./result/JobPage";
import { link, route, type Route } from "./router";
import { useStore } from "./store";
import { AgainPage, SubmitPage } from "./submit/SubmitPage";
import { switchTheme, theme } from "./theme";
import { IconButton } from "./ui/Icon";
import { Empty, Notice } from "./ui/parts";
import { SignIn } from "./ui/SignIn";
import "./styles/base.css";
import "./styles/forms.css";
import "./styles/jobs.css";
import "./styles/graph.css";
import "./styles/scene.css";

const SECTIONS = [
  { path: "", title: "Optimize" },
  { path: "compare", title: "Compare" },
  { path: "jobs", title: "Jobs" },
];

function pageFor({ parts: [section, id, view], query }: Route): VNode {
  if (!section) return <SubmitPage key="optimize" kind="optimize" />;
  if (section === "compare") return <SubmitPage key="verify" kind="verify" />;
  if (section === "jobs" && !id) return <JobsPage query={query} />;
  if (section === "jobs" && id && view === "again") return <AgainPage key={id} id={id} />;
  if (section === "jobs" && id) return <JobPage key={id} id={id} showsGraph={view === "graph"} query={query} />;
  return (
    <Empty icon="search" title="There is no such page">
      <a href={link("")}>Optimize a model</a>
    </Empty>
  );
}

function Page({ at }: { at: Route }): VNode {
  const [fault] = useErrorBoundary() as [unknown, unknown];
  useJson("status"); // learns at once whether a token is needed, and not after a long upload
  return fault ? <Notice tone="bad" text={`this view failed: ${messageOf(fault)}; reload the page`} /> : pageFor(at);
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
        {token && (
          <button type="button" class="quiet" onClick={signOut}>
            Sign out
          </button>
        )}
        <IconButton
          icon={isDark ? "sun" : "moon"}
          label={isDark ? "Light theme" : "Dark theme"}
          onClick={switchTheme}
        />
      </header>
      <main>{refused ? <SignIn /> : <Page key={at.parts.slice(0, 2).join("/")} at={at} />}</main>
    </>
  );
}

// A file that misses the drop zone would otherwise replace the page, and the form with it.
for (const type of ["dragover", "drop"] as const)
  addEventListener(type, (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());

render(<App />, document.body.appendChild(Object.assign(document.createElement("div"), { id: "app" })));
