#include "core/trials/roles.h"

#include <math.h>

#include "core/ops/expect.h"
#include "core/trials/operands.h"
#include "core/trials/tables.h"

enum { MOST_PROBES = 1024, MOST_SETTINGS = 6, MOST_FOLLOWED = 2000, FEW_ELEMENTS = 8 };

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
    if (numbers->count < MOST_PROBES) PUSH(cx, *numbers, number);
}

static const Tensor *constant_behind(const Value *v) {
    while (v && !v->type.data && v->producer &&
           (node_has_flag(v->producer, OP_VIEW) || node_is(v->producer, ONNX_Cast)))
        v = v->producer->in[0];
    return v && v->type.data && dtype_in(v->type.data->dtype, NUMBERS) ? v->type.data : NULL;
}

static void note_comparison(Walk *walk, const Node *n, const Tensor *constant) {
    int64_t count = constant ? tensor_count(constant) : 0;
    for (int64_t i = 0; i < count && i < MOST_PROBES; i++) {
        double value = tensor_real(constant, i), step = dtype_is_float(constant->dtype) ? fabs(value) / 2 : 1;
        if (!isfinite(value) || fabs(value) > 0x1p31) continue;
        add_number(walk->cx, &walk->role->probes, value);
        if (node_is(n, ONNX_Equal)) continue;
        add_number(walk->cx, &walk->role->probes, value + step);
        add_number(walk->cx, &walk->role->probes, value - step);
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
    if (node_is(n, ONNX_Add)) return constant_behind(n->in[!index]);
    if (node_has_trait(n, TRAIT_CASTS) || NODE_IS_ANY(n, ONNX_Clip, ONNX_Pad)) return index == 0;
    return (node_has_flag(n, OP_VIEW) || node_only_moves(n)) && input_role(n, index) == OPERAND_DATA;
}

static void visit(Walk *walk, const Node *n, int index) {
    if (n->function && index < n->function->body->inputs.count) follow(walk, n->function->body->inputs.at[index]);
    if (!n->op) return;
    if (index == 1 && NODE_IS_ANY(n, ONNX_Gather, ONNX_GatherElements)) note_index(walk->role, n, attr_int(n, "axis"));
    if (index == 1 && node_is(n, MS_GatherBlockQuantized)) note_index(walk->role, n, attr_int(n, "gather_axis"));
    if (index < 2 && NODE_IS_ANY(n, MS_EmbedLayerNormalization, MS_QEmbedLayerNormalization) &&
        node_input(n, 2 + 2 * index))
        note_table(walk->role, dim_lowest(size_at(&n->in[2 + 2 * index]->type, 0)));
    if (index == 2 && node_is(n, ONNX_RoiAlign)) note_index(walk->role, n, 0);
    Dim depth =
        index == 1 && NODE_IS_ANY(n, ONNX_GatherND, ONNX_ScatterND) ? size_at(&n->in[1]->type, -1) : dim_unknown();
    for (int i = 0; dim_is_number(depth) && i < depth.number && i < MAX_RANK; i++)
        note_index(walk->role, n, attr_int(n, "batch_dims") + i);
    if (index == 2 && node_is(n, ONNX_GroupedMatMul) && dim_is_number(size_at(&n->in[1]->type, 0)))
        note_table(walk->role, size_at(&n->in[1]->type, 0).number);
    if (index == 0 && node_is(n, ONNX_OneHot) && constant_behind(n->in[1]) && tensor_count(constant_behind(n->in[1])))
        note_table(walk->role, tensor_int(constant_behind(n->in[1]), 0));
    if (node_has_trait(n, TRAIT_COMPARES)) note_comparison(walk, n, constant_behind(n->in[!index]));
    if (input_role(n, index) == OPERAND_LENGTH) walk->role->is_length = true;
    if (index == 1 && NODE_IS_ANY(n, ONNX_Div, ONNX_Mod) && dtype_is_integer(n->in[1]->type.dtype))
        walk->role->is_divisor = true;
    for (int i = 0; passes_values_on(n, index) && i < n->out_count; i++) follow(walk, n->out[i]);
}

static void read_consumers(Ctx *cx, Value *input, Role *role) {
    Walk walk = {cx, role};
    follow(&walk, input);
    for (int i = 0; i < walk.pending.count && i < MOST_FOLLOWED; i++)
        EACH_USE(use, walk.pending.at[i]) visit(&walk, use->node, use->index);
}

static void find_reader(const Value *v, Role *role, int depth) {
    enum { DEEPEST = 4 };
    EACH_USE(use, v) {
        const Node *n = use->node;
        if (role->reader) return;
        if (operand_can_be_fitted(n, use->index)) {
            role->reader = n;
            role->position = use->index;
        } else if (use->index == 0 && depth < DEEPEST &&
                   (node_has_flag(n, OP_VIEW) || node_has_trait(n, TRAIT_CASTS))) {
            find_reader(n->out[0], role, depth + 1);
        }
    }
}

static bool gives_a_size(const Step *step, int operand) {
    bool is_node = step->kind == STEP_LOOP || step->kind == STEP_KERNEL;
    return is_node && input_role(step->node, operand) == OPERAND_SIZE && !node_has_flag(step->node, OP_VIEW);
}

/* By Slot.id: whether the size of a tensor follows from its values. */
static bool *slots_that_steer(Ctx *cx, const Program *program) {
    bool *steers = NEW(cx, bool, program->slots.count);
    for (int b = program->blocks.count - 1; b >= 0; b--)
        for (int s = program->blocks.at[b]->steps.count - 1; s >= 0; s--) {
            const Step *step = program->blocks.at[b]->steps.at[s];
            bool passes = false;
            EACH(slot, step->writes) passes |= steers[(*slot)->id];
            if (passes && node_has_trait(step->node, TRAIT_READS_SHAPE)) continue;
            for (int i = 0; i < step->operands; i++)
                if (step->reads.at[i] && (passes || gives_a_size(step, i))) steers[step->reads.at[i]->id] = true;
        }
    return steers;
}

static void choose_settings(Ctx *cx, DType dtype, Role *role) {
    if (dtype == DT_BOOL) {
        add_number(cx, &role->settings, 1);
        add_number(cx, &role->settings, 0);
    } else if (role->probes.count) {
        double highest = role->probes.at[0];
        for (int i = 0; i < role->probes.count && i < MOST_SETTINGS - 1; i++) {
            add_number(cx, &role->settings, role->probes.at[i]);
            highest = fmax(highest, role->probes.at[i]);
        }
        add_number(cx, &role->settings, highest + 2);
    } else if (!role->table_size && !role->is_length && !role->is_mask && !role->reader) {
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
        find_reader(input, role, 0);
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
            if (node_has_trait((*step)->node, TRAIT_TESTS_FINITENESS)) return true;
    return false;
}

bool takes_any_number(const Role *role, DType dtype) {
    return dtype_in(dtype, NUMBERS) && !role->table_size && !role->is_mask && !role->is_length && !role->reader &&
           !role->steers_sizes;
}
