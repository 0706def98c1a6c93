// The same job for a shell and for Python. A token is named, and never copied.
import type { VNode } from "preact";
import { jsonText } from "../api/json";
import { session } from "../api/session";
import type { JobFile, JobKind, OptionValues } from "../api/types";
import { CopyButton } from "../ui/parts";
import { EXAMPLE } from "./example";

const TAR = "application/x-tar";

interface Recipe {
  kind: JobKind;
  files: JobFile[];
  options: OptionValues;
  /** Of the result, where the job has run. */
  mediaType?: string;
}

function serverAddress(): string {
  return new URL(".", location.href).href.replace(/\/$/, "");
}

function shellWord(text: string): string {
  return /^[\w@=./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** curl reads commas and semicolons in a file's name as syntax, and sends a name without its folder. */
function filePart({ role, name }: JobFile): string {
  const quoted = /^[\w./][\w./-]*$/.test(name) ? name : JSON.stringify(name === "-" ? "./-" : name);
  return `${role}=@${quoted}${name.includes("/") ? `;filename=${quoted}` : ""}`;
}

function usesExample({ files }: Recipe): boolean {
  return files.some(({ name }) => name === EXAMPLE.name);
}

/** With external data the answer is a tar, unless no weight is large enough to go there. */
function saving(command: string, { kind, options, mediaType }: Recipe): string {
  const unpack = "mkdir -p lean && tar -xf lean.tar -C lean && rm lean.tar";
  if (kind === "verify") return command;
  if (mediaType === TAR) return `${command} \\\n  -o lean.tar && ${unpack}`;
  if (mediaType || String(options.external_data ?? false) === "false") return `${command} \\\n  -o lean.onnx`;
  return `type=$(${command} \\\n  -o lean.tar -w '%{content_type}') &&\nif [ "$type" = ${TAR} ]; then ${unpack}; else mv lean.tar lean.onnx; fi`;
}

function curlCommand(recipe: Recipe): string {
  const { kind, files, options } = recipe;
  const post = [
    `curl -f ${shellWord(`${serverAddress()}/${kind}`)}`,
    session.value.token && '-H "Authorization: Bearer $GRAPHLATHE_TOKEN"',
    ...files.map((file) => `-F ${shellWord(filePart(file))}`),
    Object.keys(options).length && `--form-string ${shellWord(`options=${jsonText(options)}`)}`,
  ];
  const fetching = `curl -f ${shellWord(`${serverAddress()}/${EXAMPLE.path}`)} -o ${EXAMPLE.name} &&\n`;
  return (usesExample(recipe) ? fetching : "") + saving(post.filter(Boolean).join(" \\\n  "), recipe);
}

function pythonValue(value: unknown): string {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(pythonValue).join(", ")}]`;
  if (typeof value !== "object") return jsonText(value);
  return `{${Object.entries(value)
    .map(([key, item]) => `${JSON.stringify(key)}: ${pythonValue(item)}`)
    .join(", ")}}`;
}

function pythonScript(recipe: Recipe): string {
  const { kind, files, options } = recipe;
  const named = (role: string): string[] => files.filter((file) => file.role === role).map((file) => file.name);
  const keywords = {
    ...options,
    ...(named("samples").length && { samples: named("samples") }),
    ...(named("weights").length && { weights: named("weights")[0] }),
  };
  const words = [
    ...(kind === "verify" ? ["a", "b"] : ["model"]).map((role) =>
      pythonValue(named(role).length === 1 ? named(role)[0] : named(role)),
    ),
    ...Object.entries(keywords).map(([name, value]) => `${name}=${pythonValue(value)}`),
  ];
  const call = `Client(${pythonValue(serverAddress())}).${kind}(${words.join(", ")})`;
  const use =
    kind === "verify"
      ? `report = ${call}\nprint(report["verification"]["status"])`
      : `result = ${call}\nresult.save("lean.onnx")`;
  if (!usesExample(recipe)) return `from graphlathe import Client\n\n${use}\n`;
  const fetching = `urlretrieve(${pythonValue(`${serverAddress()}/${EXAMPLE.path}`)}, ${pythonValue(EXAMPLE.name)})`;
  return `from urllib.request import urlretrieve\n\nfrom graphlathe import Client\n\n${fetching}\n${use}\n`;
}

export function Snippets(recipe: Recipe): VNode {
  return (
    <>
      <CopyButton label="Copy as curl" text={() => curlCommand(recipe)} />
      <CopyButton label="Copy as Python" text={() => pythonScript(recipe)} />
    </>
  );
}
