/* Which operators the result may hold, by `opset`, `target`, `forbid` and `allow`. */
#pragma once

#include "passes/rewrite/cost.h"
#include "passes/rewrite/run.h"

bool restricts_operators(const Policy *policy);
/* Fills `run->allowed`. Call it before the first rewrite. */
void list_allowed_operators(PassRun *run, const ModelTotals *original);
bool operator_is_allowed(const PassRun *run, const char *domain, const char *op_type);
static inline bool opcode_is_allowed(const PassRun *run, Opcode opcode) {
    return operator_is_allowed(run, opcode_domain(opcode), opcode_name(opcode));
}
/* Fails otherwise, naming the first node and every operator that is left. */
bool holds_only_allowed_operators(PassRun *run);
