// The public API's JSON, as api/openapi.yaml and docs/report.md describe it.

/** NaN and the infinities come as strings. */
export type Real = number | string;
export type OptionValues = Record<string, unknown>;
export type JobKind = "optimize" | "verify";
export type JobState = "queued" | "running" | "succeeded" | "failed" | "cancelled";
export type Status = "verified" | "partial" | "unverified" | "mismatch" | "inconclusive";

export interface Problem {
  status: number;
  code: string;
  detail: string;
}

export interface OptionSpec {
  name: string;
  kind: string;
  help: string;
  default: unknown;
  choices: string[];
  example: string | null;
  common: boolean;
  verify: boolean;
}

export interface PassSpec {
  name: string;
  summary: string;
  rules: { name: string; summary: string; text: string }[];
}

export interface RuleCheck {
  rules: { name: string; status: "holds" | "wrong" | "untested"; graphs: number; message?: string }[];
}

export interface ModelSummary {
  nodes: number;
  bytes: number;
  parameters: number;
  flops: Real;
  operators: Record<string, number>;
  format: string;
  opsets: Record<string, number>;
  sha256?: string;
}

export interface Agreement {
  name: string;
  trials: number;
  max_abs_error: Real;
  max_rel_error: Real;
  tolerance?: Real;
}

export interface Verification {
  status: Status;
  trials: number;
  seed?: number;
  inputs?: string[];
  outputs: Agreement[];
  regions_checked?: number;
  regions?: Agreement[];
  not_checked: { what: string; why: string }[];
  rolled_back: { rule: string; node: string; value: string; message: string; everywhere: boolean }[];
  advice?: string;
  mismatch?: { value: string; message: string; trial: string };
}

export interface RuleTally {
  name: string;
  pass: string;
  rewrites: number;
  seconds: number;
  at: string[];
}

export interface Report {
  version: string;
  baseline: string;
  before: ModelSummary;
  after: ModelSummary;
  passes: RuleTally[];
  verification: Verification;
  notes: string[];
  seconds: { total: number };
}

export interface JobProgress {
  stage: string;
  fraction: number;
}

export interface JobFile {
  role: string;
  name: string;
}

export interface Job {
  id: string;
  kind: JobKind;
  state: JobState;
  name: string | null;
  files: JobFile[] | null;
  options: OptionValues | null;
  labels: Record<string, string>;
  progress: JobProgress | null;
  reused: string | null;
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
  expires_at: string | null;
  result: { bytes: number; media_type: string } | null;
  has_counterexample: boolean;
  summary: { nodes_before?: number; nodes_after?: number; verification?: Status; rolled_back?: number } | null;
  error: Problem | null;
  report: Report | null;
}

export interface JobPage {
  jobs: Job[];
  next: string | null;
}

export interface ServiceStatus {
  version: string;
  draining: boolean;
  queue: { queued: number; running: number; longest_wait_seconds: number };
  workers: { total: number; busy: number };
  throughput: { last_minute: number; per_minute: number[] };
}

export interface Constant {
  elements: number;
  first: Real[];
  hash?: string;
  min?: Real;
  max?: Real;
  mean?: Real;
  deviation?: Real;
  zeros?: number;
  not_finite?: number;
}

export interface Attribute {
  name: string;
  kind: string;
  value: Real | Real[] | Constant | null;
  length?: number;
}

export interface GraphNode {
  name: string;
  op: string;
  domain?: string;
  graph: number;
  module?: string;
  inputs: (number | null)[];
  outputs: (number | null)[];
  attributes?: Attribute[];
  calls?: number;
  flops?: number;
  origin?: { rule: string; sources: string[] };
}

export interface GraphValue {
  name: string;
  type: string;
  layout?: string;
  constant?: Constant;
}

export interface GraphBody {
  kind: "main" | "subgraph" | "function";
  name: string;
  parent: number | null;
  inputs: (number | null)[];
  outputs: (number | null)[];
}

export interface GraphJson {
  graphs: GraphBody[];
  nodes: GraphNode[];
  values: GraphValue[];
}

export function hasEnded(job: Job): boolean {
  return job.state !== "queued" && job.state !== "running";
}
