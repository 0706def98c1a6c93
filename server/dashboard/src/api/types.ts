// The public API's JSON, as api/openapi.yaml and docs/report.md describe it.

/** NaN and the infinities come as strings. */
export type Real = number | string;
export type OptionValues = Record<string, unknown>;
export type JobKind = "optimize" | "verify";
export type JobState = "queued" | "running" | "succeeded" | "failed" | "cancelled";
export type Status = "verified" | "approximate" | "partial" | "unverified" | "mismatch" | "inconclusive";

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
  flops: Real | bigint;
  /** Absent from the reports of earlier versions, which counted calls and unknown sizes as 0. */
  flops_unknown?: number;
  open_sizes?: number;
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
  /** Numbers of the nodes whose work is first measured here; the last gives the value. */
  nodes?: number[];
}

export interface Verification {
  status: Status;
  trials: number;
  seed?: number | bigint;
  inputs?: string[];
  outputs: Agreement[];
  regions_checked?: number;
  regions?: Agreement[];
  not_checked: { what: string; why: string }[];
  rolled_back: {
    rule: string;
    node: string;
    node_before?: number;
    value: string;
    message: string;
    everywhere: boolean;
  }[];
  advice?: string;
  mismatch?: { value: string; message: string; trial: string; node_before?: number; node_after?: number };
}

export interface RuleTally {
  name: string;
  pass: string;
  rewrites: number;
  seconds: number;
  at: string[];
}

export type Fate = "kept" | "moved" | "changed" | "replaced" | "folded" | "dead";

export interface Provenance {
  fates: { fate: Fate; rules: string[]; nodes: string }[];
  added: { rules: string[]; nodes: string }[];
}

export interface Precision {
  type: string;
  converted: number;
  kept_fp32: { node: string; op: string; why: string; nodes?: number[] }[];
  movers_fp32?: number[];
}

export interface OutputAccuracy {
  name: string;
  error: Real | null;
  error_bound: Real | null;
  cosine: Real | null;
  agreement: Real;
  agreement_bound: Real;
  min_agreement?: number | null;
}

export interface Accuracy {
  max_error: number | null;
  min_agreement: number | null;
  samples: number;
  within_budget: boolean;
  outputs: OutputAccuracy[];
  worst_layers: { node: string; op: string; value: string; error: Real; error_before: Real }[];
}

export interface Layer {
  node: string;
  output: string;
  nodes?: number[];
  op: string;
  techniques: string[];
  form: string;
  error_share: number;
  reason: string | null;
}

export interface Quantization {
  mode: string;
  calibration_samples: number;
  expected_time: number;
  size: number;
  advice: string | null;
  layers: Layer[];
  curve: { error: Real; time: number; size: number }[];
}

export interface Report {
  version: string;
  options?: OptionValues;
  baseline: string;
  before: ModelSummary;
  after: ModelSummary;
  passes: RuleTally[];
  provenance?: Provenance;
  precision?: Precision;
  accuracy?: Accuracy;
  quantization?: Quantization;
  verification: Verification;
  notes: string[];
  seconds: { total: number; quantize?: number };
}

export interface JobProgress {
  stage: string;
  fraction: number;
}

export interface JobFile {
  role: string;
  name: string;
}

export interface JobSummary {
  nodes_before?: number;
  nodes_after?: number;
  bytes_before?: number;
  bytes_after?: number;
  verification?: Status;
  rolled_back?: number;
  max_rel_error?: Real;
  error?: Real;
  max_error?: number;
  within_budget?: boolean;
  expected_time?: number;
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
  summary: JobSummary | null;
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
  tenant: { name: string; queued: number; running: number; longest_wait_seconds?: number; per_minute?: number[] };
  workers: { total: number };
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
  hash?: string;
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
