#include "core/verify/roles.h"

#include <math.h>

#include "core/ops/expect.h"
#include "core/verify/tables.h"

enum { MOST_LANDMARKS = 1024, MOST_SETTINGS = 6, MOST_FOLLOWED = 2000, FEW_ELEMENTS = 8 };

typedef struct {
    Ctx *cx;
    Role *role;
    Values pending;
    Map seen;
} Walk;

static void follow(Walk *walk, Value *v) {
    void **seen = map_slot_by_address(walk->cx, &walk->seen, v);
    if (!*seen) PUSH(walk->cx, walk->pending, v);
    *seen = v;
}

static void add_number(Ctx *cx, Numbers *numbers, double number) {
    EACH(each, *numbers)
        if (*each == number) return;
    if (numbers->count < MOST_LANDMARKS) PUSH(cx, *numbers, number);
}

static bool is_one_of(const Node *n, const char *const op_types[]) {
    for (; *op_types; op_types++)
        if (node_is(n, *op_types)) return true;
    return false;
}
#define IS_ONE_OF(n, ...) is_one_of(n, (const char *const[]){__VA_ARGS__, NULL})

static const Tensor *constant_behind(const Value *v) {
    while (v && !v->type.data && v->producer && (node_has_flag(v->producer, OP_VIEW) || node_is(v->producer, "Cast")))
        v = v->producer->in[0];
    return v && v->type.data && dtype_in(v->type.data->dtype, NUMBERS) ? v->type.data : NULL;
}

static void note_comparison(Walk *walk, const Node *n, const Tensor *constant) {
    int64_t count = constant ? tensor_count(constant) : 0;
    for (int64_t i = 0; i < count && i < MOST_LANDMARKS; i++) {
        double value = tensor_real(constant, i), step = dtype_is_float(constant->dtype) ? fabs(value) / 2 : 1;
        if (!isfinite(value) || fabs(value) > 0x1p31) continue;
        add_number(walk->cx, &walk->role->landmarks, value);
        if (node_is(n, "Equal")) continue;
        add_number(walk->cx, &walk->role->landmarks, value + step);
        add_number(walk->cx, &walk->role->landmarks, value - step);
    }
}

static void note_table(Role *role, int64_t size) {
    if (size > 0 && (!role->table_size || size < role->table_size)) role->table_size = size;
}

static void note_index(Role *role, const Node *n, int64_t axis) {
    const Type *table = &n->in[0]->type;
    if (axis < 0) axis += table->rank;
    if (axis >= 0 && axis < table->rank && dim_is_number(table->dims[axis])) note_table(role, table->dims[axis].number);
}

static bool passes_values_on(const Node *n, int index) {
    if (IS_ONE_OF(n, "Concat")) return true;
    if (node_is(n, "Where")) return index > 0;
    if (node_is(n, "Add")) return constant_behind(n->in[!index]);
    return index == 0 &&
           (node_has_flag(n, OP_VIEW) || IS_ONE_OF(n, "Cast", "CastLike", "Slice", "Split", "Transpose", "Expand",
                                                   "Tile", "Pad", "Gather", "Compress", "Clip"));
}

static void visit(Walk *walk, const Node *n, int index) {
    if (n->function && index < n->function->body->inputs.count) follow(walk, n->function->body->inputs.at[index]);
    if (!n->op) return;
    if (index == 1 && IS_ONE_OF(n, "Gather", "GatherElements")) note_index(walk->role, n, attr_int(n, "axis"));
    if (index == 1 && node_is(n, MS_GatherBlockQuantized)) note_index(walk->role, n, attr_int(n, "gather_axis"));
    if (index < 2 && NODE_IS_ANY(n, MS_EmbedLayerNormalization, MS_QEmbedLayerNormalization) &&
        node_input(n, 2 + 2 * index))
        note_table(walk->role, dim_lowest(size_at(&n->in[2 + 2 * index]->type, 0)));
    if (index == 2 && node_is(n, "RoiAlign")) note_index(walk->role, n, 0);
    Dim depth = index == 1 && IS_ONE_OF(n, "GatherND", "ScatterND") ? size_at(&n->in[1]->type, -1) : dim_unknown();
    for (int i = 0; dim_is_number(depth) && i < depth.number && i < MAX_RANK; i++)
        note_index(walk->role, n, attr_int(n, "batch_dims") + i);
    if (index == 2 && node_is(n, "GroupedMatMul") && dim_is_number(size_at(&n->in[1]->type, 0)))
        note_table(walk->role, size_at(&n->in[1]->type, 0).number);
    if (index == 0 && node_is(n, "OneHot") && constant_behind(n->in[1]) && tensor_count(constant_behind(n->in[1])))
        note_table(walk->role, tensor_int(constant_behind(n->in[1]), 0));
    if (IS_ONE_OF(n, "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"))
        note_comparison(walk, n, constant_behind(n->in[!index]));
    if ((index == 4 && IS_ONE_OF(n, "LSTM", "GRU", "RNN")) || (index == 1 && node_is(n, "ReverseSequence")))
        walk->role->is_length = true;
    for (int i = 0; passes_values_on(n, index) && i < n->out_count; i++) follow(walk, n->out[i]);
}

static void read_consumers(Ctx *cx, Value *input, Role *role) {
    Walk walk = {cx, role};
    follow(&walk, input);
    for (int i = 0; i < walk.pending.count && i < MOST_FOLLOWED; i++)
        EACH_USE(use, walk.pending.at[i]) visit(&walk, use->node, use->index);
}

static bool gives_a_size(const Step *step, int operand) {
    const Node *n = step->node;
    if (step->kind == STEP_LOOP) return operand == 0 && node_is(n, "Loop");
    return step->kind == STEP_KERNEL && (IS_ONE_OF(n, "Range", "ConstantOfShape") ||
                                         (operand > 0 && IS_ONE_OF(n, "Expand", "Tile", "Resize", "Upsample")));
}

/* By Slot.id: whether the size of a tensor follows from its values. */
static bool *slots_that_steer(Ctx *cx, const Program *program) {
    bool *steers = NEW(cx, bool, program->slots.count);
    for (int b = program->blocks.count - 1; b >= 0; b--)
        for (int s = program->blocks.at[b]->steps.count - 1; s >= 0; s--) {
            const Step *step = program->blocks.at[b]->steps.at[s];
            bool passes = false;
            EACH(slot, step->writes) passes |= steers[(*slot)->id];
            if (passes && IS_ONE_OF(step->node, "Shape", "Size")) continue;
            for (int i = 0; i < step->operands; i++)
                if (step->reads.at[i] && (passes || gives_a_size(step, i))) steers[step->reads.at[i]->id] = true;
        }
    return steers;
}

static void choose_settings(Ctx *cx, DType dtype, Role *role) {
    if (dtype == DT_BOOL) {
        add_number(cx, &role->settings, 1);
        add_number(cx, &role->settings, 0);
    } else if (role->landmarks.count) {
        double highest = role->landmarks.at[0];
        for (int i = 0; i < role->landmarks.count && i < MOST_SETTINGS - 1; i++) {
            add_number(cx, &role->settings, role->landmarks.at[i]);
            highest = fmax(highest, role->landmarks.at[i]);
        }
        add_number(cx, &role->settings, highest + 2);
    } else if (!role->table_size && !role->is_length && !role->is_mask) {
        static const double trips[] = {3, 1, 0};
        for (int i = 0; i < COUNT_OF(trips); i++) add_number(cx, &role->settings, trips[i]);
    }
}

Role *input_roles(Ctx *cx, const Graph *g, const Program *program) {
    Role *roles = NEW(cx, Role, g->inputs.count);
    const bool *steers = NULL;
    const Table *tables = input_tables(cx, g);
    for (int i = 0; i < g->inputs.count; i++) {
        Value *input = g->inputs.at[i];
        if (input->weight) continue;
        Role *role = &roles[i];
        int length = type_length(&input->type);
        bool is_float = dtype_is_float(input->type.dtype);
        role->table = &tables[i];
        role->is_mask = strcasestr(input->name, "mask");
        role->is_length = !is_float && input->type.rank <= 1 && strcasestr(input->name, "len");
        read_consumers(cx, input, role);
        if (length == 1 && !tables[i].columns && input->type.kind == KIND_TENSOR &&
            dtype_in(input->type.dtype, INTEGERS | ONLY(BOOL)))
            choose_settings(cx, input->type.dtype, role);
        if (length < 0 || length > FEW_ELEMENTS) continue;
        if (!steers) steers = slots_that_steer(cx, program);
        role->steers_sizes = steers[program->main->inputs.at[i]->id];
    }
    return roles;
}

bool program_tests_finiteness(const Program *program) {
    EACH(block, program->blocks)
        EACH(step, (*block)->steps)
            if (IS_ONE_OF((*step)->node, "IsNaN", "IsInf")) return true;
    return false;
}
