// The same job for a shell and for Python. A token is named, and never copied.
import type { VNode } from "preact";
import { session } from "../api/session";
import type { JobFile, JobKind, OptionValues } from "../api/types";
import { CopyButton } from "../ui/parts";

interface Recipe {
  kind: JobKind;
  files: JobFile[];
  options: OptionValues;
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

function curlCommand({ kind, files, options }: Recipe): string {
  return [
    `curl -f ${shellWord(`${serverAddress()}/${kind}`)}`,
    session.value.token && '-H "Authorization: Bearer $GRAPHLATHE_TOKEN"',
    ...files.map((file) => `-F ${shellWord(filePart(file))}`),
    Object.keys(options).length && `--form-string ${shellWord(`options=${JSON.stringify(options)}`)}`,
    kind === "optimize" && "-o lean.onnx",
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}

function pythonValue(value: unknown): string {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(pythonValue).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value)
    .map(([key, item]) => `${JSON.stringify(key)}: ${pythonValue(item)}`)
    .join(", ")}}`;
}

/** The client finds an ONNX file's external data itself; any other set of files goes as its folder. */
function pythonModel(names: string[]): string {
  const graph = names.length === 1 ? names[0] : names.find((name) => /\.onnx$/i.test(name));
  return pythonValue(graph ?? (names[0]?.includes("/") ? names[0].split("/")[0] : "."));
}

function pythonScript({ kind, files, options }: Recipe): string {
  const named = (role: string): string[] => files.filter((file) => file.role === role).map((file) => file.name);
  const keywords = {
    ...options,
    ...(named("samples").length && { samples: named("samples") }),
    ...(named("weights").length && { weights: named("weights")[0] }),
  };
  const words = [
    ...(kind === "verify" ? ["a", "b"] : ["model"]).map((role) => pythonModel(named(role))),
    ...Object.entries(keywords).map(([name, value]) => `${name}=${pythonValue(value)}`),
  ];
  const call = `Client(${pythonValue(serverAddress())}).${kind}(${words.join(", ")})`;
  const use =
    kind === "verify"
      ? `report = ${call}\nprint(report["verification"]["status"])`
      : `result = ${call}\nresult.save("lean.onnx")`;
  return `from graphlathe import Client\n\n${use}\n`;
}

export function Snippets(recipe: Recipe): VNode {
  return (
    <>
      <CopyButton label="Copy as curl" text={() => curlCommand(recipe)} />
      <CopyButton label="Copy as Python" text={() => pythonScript(recipe)} />
    </>
  );
}
