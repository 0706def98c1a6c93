#include <assert.h>
#include <stdlib.h>

#include "core/ops/op.h"

#define FAMILY(name) extern const OpDef name##_ops[];
EACH_FAMILY(FAMILY)
#undef FAMILY

#define FAMILY(name) name##_ops,
static const OpDef *const families[] = {EACH_FAMILY(FAMILY) NULL};
#undef FAMILY

static const struct {
    const char *domain, *name;
} spellings[] = {
#define SPELLING(constant, domain, name) [constant] = {domain, name},
    EACH_OPCODE(SPELLING)
#undef SPELLING
};

enum { MOST_OPERATORS = 512 };

static OpDef entries[MOST_OPERATORS]; /* copies, with their opcodes */
static const OpDef *sorted[MOST_OPERATORS];
static int sorted_count;

static const char *domain_of(const OpDef *op) { return op->domain ? op->domain : ""; }

static int by_name(const void *a, const void *b) {
    const OpDef *one = *(const OpDef *const *)a, *other = *(const OpDef *const *)b;
    int order = strcmp(one->name, other->name);
    if (order == 0) order = strcmp(domain_of(one), domain_of(other));
    return order ? order : other->since - one->since;
}

static bool is_spelt_as(const OpDef *op, Opcode opcode) {
    return same(op->name, opcode_name(opcode)) && same(domain_of(op), opcode_domain(opcode));
}

/* Opcodes are in the same order as the sorted entries. */
static void assign_opcodes(void) {
    Opcode opcode = NO_OPCODE + 1;
    for (int i = 0; i < sorted_count; i++) {
        if (!is_spelt_as(sorted[i], opcode)) opcode++;
        assert(opcode < COUNT_OF(spellings) && is_spelt_as(sorted[i], opcode));
        entries[i] = *sorted[i];
        entries[i].opcode = opcode;
        sorted[i] = &entries[i];
    }
}

__attribute__((constructor)) static void sort_operators(void) {
    for (const OpDef *const *family = families; *family; family++)
        for (const OpDef *op = *family; op->name; op++) {
            assert(sorted_count < MOST_OPERATORS);
            sorted[sorted_count++] = op;
        }
    qsort(sorted, sorted_count, sizeof *sorted, by_name);
    assign_opcodes();
}

static int first_named(const char *op_type) {
    int low = 0, high = sorted_count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (strcmp(sorted[middle]->name, op_type) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int newest_opset_of(const char *domain) {
    return !*domain ? NEWEST_OPSET : same(domain, CLASSICAL_ML) ? NEWEST_CLASSICAL_OPSET : 1;
}

const OpDef *op_find(const char *domain, const char *op_type, int opset) {
    if (opset <= 0 || opset > newest_opset_of(domain))
        return NULL; /* a later opset may give any operator a new meaning */
    for (int i = first_named(op_type); i < sorted_count && same(sorted[i]->name, op_type); i++) {
        const OpDef *op = sorted[i];
        if (same(domain_of(op), domain) && opset >= op->since && (!op->until || opset < op->until)) return op;
    }
    return NULL;
}

const OpDef *op_named(const char *domain, const char *op_type) {
    for (int i = first_named(op_type); i < sorted_count && same(sorted[i]->name, op_type); i++)
        if (same(domain_of(sorted[i]), domain)) return sorted[i];
    return NULL;
}

Opcode opcode_named(const char *domain, const char *op_type) {
    const OpDef *op = op_named(domain, op_type);
    return op ? op->opcode : NO_OPCODE;
}

const char *opcode_domain(Opcode opcode) { return spellings[opcode].domain; }
const char *opcode_name(Opcode opcode) { return spellings[opcode].name; }

const OpDef *const *op_list(int *count) {
    *count = sorted_count;
    return sorted;
}
