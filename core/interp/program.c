#include "core/interp/program.h"

#include "core/ops/attention/flex.h"

typedef struct {
    Ctx *cx;
    Program *program;
    Slots by_value; /* by Value.id */
    int nodes_seen;
} Lowering;

/* Where the nodes that are being lowered stand. */
typedef struct {
    Block *block;
    Slot *guard;
    const char *prefix; /* of paths */
    bool in_function;
    const Node *call; /* the outermost that they are inside */
    int depth;
} Place;

static bool lower_nodes(Lowering *lowering, Place place, const Graph *g);

const char *slot_label(const Slot *slot) {
    if (slot->name) return slot->name;
    if (slot->path) return slot->path;
    return slot->value && slot->value->name ? slot->value->name : "";
}

bool slots_have(Slots slots, const Slot *slot) {
    EACH(each, slots)
        if (*each == slot) return true;
    return false;
}

static void name_slot(Ctx *cx, Place place, Slot *slot, const char *name) {
    if (!name || !*name) return;
    slot->path = *place.prefix ? format(cx, "%s%s", place.prefix, name) : name;
    slot->name = place.in_function ? NULL : name;
}

static Place place_inside(Ctx *cx, Place place, const Node *n, const char *part) {
    place.prefix = format(cx, "%s%s>%s>", place.prefix, n->out_count && n->out[0]->name ? n->out[0]->name : "", part);
    place.depth++;
    return place;
}

static Slot *add_slot(Lowering *lowering, Block *block, const Value *v) {
    Slot *slot = NEW(lowering->cx, Slot, 1);
    *slot = (Slot){.id = lowering->program->slots.count, .block = block, .value = v};
    PUSH(lowering->cx, lowering->program->slots, slot);
    return slot;
}

static Slot **binding(Lowering *lowering, const Value *v) {
    while (lowering->by_value.count <= v->id) PUSH(lowering->cx, lowering->by_value, NULL);
    return &lowering->by_value.at[v->id];
}

static Slot *define(Lowering *lowering, Place place, const Value *v) {
    Slot *slot = add_slot(lowering, place.block, v);
    name_slot(lowering->cx, place, slot, v->name);
    return *binding(lowering, v) = slot;
}

/* Weights get their slots when they are first read. Any other value without one is never ready. */
static Slot *slot_of(Lowering *lowering, const Value *v) {
    if (!v) return NULL;
    if (*binding(lowering, v)) return *binding(lowering, v);
    Slot *slot = define(lowering, (Place){lowering->program->main, .prefix = ""}, v);
    slot->contents = v->weight ? v->weight : v->type.data;
    slot->constant = slot->contents != NULL;
    return slot;
}

static void add_read(Lowering *lowering, Block *block, Step *step, Slot *slot) {
    PUSH(lowering->cx, step->reads, slot);
    if (!slot) return;
    if (block == slot->block || slot->constant) {
        slot->readers++;
        return;
    }
    add_read(lowering, block->outer, block->owner, slot);
}

static void add_write(Lowering *lowering, Step *step, Slot *slot) {
    slot->producer = step;
    PUSH(lowering->cx, step->writes, slot);
}

static Step *begin_step(Lowering *lowering, Place place, StepKind kind, const Node *n, Slots operands) {
    Step *step = NEW(lowering->cx, Step, 1);
    *step = (Step){.kind = kind,
                   .id = lowering->program->step_count++,
                   .operands = operands.count,
                   .node = n,
                   .owner = place.call ? place.call : n};
    EACH(slot, operands) add_read(lowering, place.block, step, *slot);
    return step;
}

static void end_step(Lowering *lowering, Place place, Step *step) {
    step->guard = place.guard;
    if (place.guard) add_read(lowering, place.block, step, place.guard);
    PUSH(lowering->cx, place.block->steps, step);
}

static Step *begin_node(Lowering *lowering, Place place, StepKind kind, const Node *n) {
    Step *step = begin_step(lowering, place, kind, n, (Slots){0});
    step->operands = n->in_count;
    for (int i = 0; i < n->in_count; i++) add_read(lowering, place.block, step, slot_of(lowering, n->in[i]));
    return step;
}

static void end_node(Lowering *lowering, Place place, Step *step) {
    const Node *n = step->node;
    for (int i = 0; i < n->out_count; i++) add_write(lowering, step, define(lowering, place, n->out[i]));
    end_step(lowering, place, step);
}

static Slot *add_copy(Lowering *lowering, Place place, const Node *n, const Value *v) {
    Slot *source = slot_of(lowering, v), *copy = add_slot(lowering, place.block, v);
    Step *step = begin_step(lowering, place, STEP_COPY, n, (Slots){&source, 1});
    add_write(lowering, step, copy);
    end_step(lowering, place, step);
    return copy;
}

static Block *add_block(Lowering *lowering, Block *outer, Step *owner) {
    Block *block = NEW(lowering->cx, Block, 1);
    *block = (Block){.owner = owner, .outer = outer};
    PUSH(lowering->cx, lowering->program->blocks, block);
    return block;
}

static bool is_read(const Step *step) {
    EACH(slot, step->writes)
        if ((*slot)->readers > 0) return true;
    return false;
}

static void drop_idle_steps(Block *block) {
    for (int i = block->steps.count - 1; i >= 0; i--) {
        Step *step = block->steps.at[i];
        if (is_read(step)) continue;
        block->steps.at[i] = NULL;
        if (step->body) step->body->steps.count = 0;
        EACH(slot, step->writes) {
            (*slot)->producer = NULL;
            (*slot)->name = (*slot)->path = NULL;
        }
        EACH(slot, step->reads)
            if (*slot && ((*slot)->block == block || (*slot)->constant)) (*slot)->readers--;
    }
    int kept = 0;
    EACH(step, block->steps) {
        if (!*step) continue;
        (*step)->index = kept;
        block->steps.at[kept++] = *step;
    }
    block->steps.count = kept;
}

static void end_block(Lowering *lowering, Place place, const Node *n, Values outputs) {
    EACH(v, outputs) {
        Slot *copy = add_copy(lowering, place, n, *v);
        copy->readers++;
        PUSH(lowering->cx, place.block->outputs, copy);
    }
    drop_idle_steps(place.block);
}

static bool lower_block(Lowering *lowering, Place place, const Graph *g) {
    EACH(input, g->inputs) PUSH(lowering->cx, place.block->inputs, define(lowering, place, *input));
    if (!lower_nodes(lowering, place, g)) return false;
    end_block(lowering, place, g->exit, graph_outputs(g));
    return true;
}

static bool lower_loop(Lowering *lowering, Place place, const Node *n) {
    const Graph *body = attr_graph(n, "body");
    if (!body) return fail(lowering->cx, E_BAD_MODEL, "%s has no body", node_label(lowering->cx, n));
    Step *step = begin_node(lowering, place, STEP_LOOP, n);
    Place inside = place_inside(lowering->cx, place, n, "body");
    inside.block = step->body = add_block(lowering, place.block, step);
    inside.guard = NULL;
    if (!lower_block(lowering, inside, body)) return false;
    end_node(lowering, place, step);
    return true;
}

static bool lower_if(Lowering *lowering, Place place, const Node *n) {
    static const char *const arms[] = {"then_branch", "else_branch"};
    Ctx *cx = lowering->cx;
    Step *branch = begin_node(lowering, place, STEP_BRANCH, n);
    end_step(lowering, place, branch);
    Slot **results = NEW(cx, Slot *, 2 * n->out_count);
    for (int side = 0; side < 2; side++) {
        const Graph *arm = attr_graph(n, arms[side]);
        if (!arm || arm->exit->in_count != n->out_count)
            return fail(cx, E_BAD_MODEL, "%s needs a %s with %d outputs", node_label(cx, n), arms[side], n->out_count);
        Place inside = place_inside(cx, place, n, arms[side]);
        inside.guard = add_slot(lowering, place.block, NULL);
        add_write(lowering, branch, inside.guard);
        if (!lower_nodes(lowering, inside, arm)) return false;
        for (int i = 0; i < n->out_count; i++) {
            results[2 * i + side] = add_copy(lowering, inside, n, arm->exit->in[i]);
            if (node_has_output(n, i))
                name_slot(cx, place, results[2 * i + side],
                          format(cx, "%s>%s", n->out[i]->name ? n->out[i]->name : "", arms[side]));
        }
    }
    for (int i = 0; i < n->out_count; i++) {
        Step *merge = begin_step(lowering, place, STEP_MERGE, n, (Slots){&results[2 * i], 2});
        add_write(lowering, merge, define(lowering, place, n->out[i]));
        end_step(lowering, place, merge);
    }
    return true;
}

static bool lower_call(Lowering *lowering, Place place, const Node *call) {
    Ctx *cx = lowering->cx;
    const Graph *body = function_instance(cx, call);
    if (call->in_count > body->inputs.count || call->out_count > body->exit->in_count)
        return fail(cx, E_BAD_MODEL, "%s has more inputs or outputs than its function", node_label(cx, call));
    for (int i = 0; i < call->in_count; i++) {
        Slot *argument = slot_of(lowering, call->in[i]);
        *binding(lowering, body->inputs.at[i]) = argument;
    }
    Place inside = place_inside(cx, place, call, call->op_type);
    if (!inside.call) inside.call = call;
    inside.in_function = true;
    if (!lower_nodes(lowering, inside, body)) return false;
    for (int i = 0; i < call->out_count; i++) {
        Slot *result = slot_of(lowering, body->exit->in[i]);
        Step *step = begin_step(lowering, place, STEP_COPY, call, (Slots){&result, 1});
        add_write(lowering, step, define(lowering, place, call->out[i]));
        end_step(lowering, place, step);
    }
    return true;
}

/* A step of `n` that has no node of its own. */
static Slot *lower_stage(Lowering *lowering, Place place, const Node *n, const OpDef *op, Slot *operands[], int count) {
    Ctx *cx = lowering->cx;
    Graph *apart = graph_new(cx, n->graph->model, n->graph, "");
    Node *stage = graph_add_node(cx, apart, NULL, n->domain, n->op_type, count, 1);
    stage->op = op;
    stage->name = n->name;
    for (int i = 0; i < count; i++) node_set_input(cx, stage, i, graph_add_input(cx, apart, NULL));
    EACH(attr, n->attrs)
        if (!attr_subgraph(attr)) node_set_attr(cx, stage, *attr);
    Step *step = begin_step(lowering, place, STEP_KERNEL, stage, (Slots){operands, count});
    if (!place.call) step->owner = n;
    end_node(lowering, place, step);
    return step->writes.at[0];
}

/* Passes `*slot` through a subgraph of `n`, if it has that one. */
static bool lower_modifier(Lowering *lowering, Place place, const Node *n, const char *name, Slot **slot) {
    const Graph *g = attr_graph(n, name);
    if (!g) return true;
    *binding(lowering, g->inputs.at[0]) = *slot;
    Place inside = place_inside(lowering->cx, place, n, name);
    inside.in_function = true;
    if (!lower_nodes(lowering, inside, g)) return false;
    *slot = slot_of(lowering, g->exit->in[0]);
    return true;
}

static bool lower_staged_attention(Lowering *lowering, Place place, const Node *n) {
    Slot *q = slot_of(lowering, n->in[0]), *k = slot_of(lowering, n->in[1]), *v = slot_of(lowering, n->in[2]);
    Slot *rows = lower_stage(lowering, place, n, &flex_scores_op, (Slot *[]){q, k}, 2);
    if (!lower_modifier(lowering, place, n, "score_mod", &rows)) return false;
    rows = lower_stage(lowering, place, n, &flex_shares_op, &rows, 1);
    if (!lower_modifier(lowering, place, n, "prob_mod", &rows)) return false;
    rows = lower_stage(lowering, place, n, &flex_mix_op, (Slot *[]){rows, v, q}, 3);
    Step *step = begin_step(lowering, place, STEP_COPY, n, (Slots){&rows, 1});
    end_node(lowering, place, step);
    return true;
}

static bool lower_node(Lowering *lowering, Place place, const Node *n) {
    Ctx *cx = lowering->cx;
    if (++lowering->nodes_seen > MAX_NODES)
        return fail(cx, E_LIMIT, "with its functions expanded, the model is past the limit of %d nodes", MAX_NODES);
    if (n->function) return lower_call(lowering, place, n);
    /* Only now are the attributes known that the node takes from its caller. */
    if (place.in_function && n->op && !node_fits_schema(cx, n))
        return error_prefix(&cx->error, "%s", node_label(cx, n));
    if (node_is(n, ONNX_Identity)) {
        Slot *source = slot_of(lowering, n->in[0]);
        *binding(lowering, n->out[0]) = source;
        return true;
    }
    if (node_is_staged_attention(n)) return lower_staged_attention(lowering, place, n);
    if (node_is(n, ONNX_If)) return lower_if(lowering, place, n);
    if (node_has_flag(n, OP_CONTROL)) return lower_loop(lowering, place, n);
    Step *step = begin_node(lowering, place, STEP_KERNEL, n);
    Values captures = node_captures(cx, n);
    EACH(v, captures) add_read(lowering, place.block, step, slot_of(lowering, *v));
    end_node(lowering, place, step);
    return true;
}

static bool lower_nodes(Lowering *lowering, Place place, const Graph *g) {
    if (place.depth > MAX_GRAPH_DEPTH)
        return fail(lowering->cx, E_LIMIT, "subgraphs and calls nest past the limit of %d", MAX_GRAPH_DEPTH);
    EACH_NODE(n, g)
        if (!lower_node(lowering, place, n)) return false;
    return true;
}

static Place begin_program(Lowering *lowering) {
    *lowering->program = (Program){0};
    return (Place){lowering->program->main = add_block(lowering, NULL, NULL), .prefix = ""};
}

bool program_of_graph(Ctx *cx, const Graph *g, Program *program) {
    Lowering lowering = {cx, program};
    return lower_block(&lowering, begin_program(&lowering), g);
}

bool program_of_node(Ctx *cx, const Node *n, Program *program) {
    Lowering lowering = {cx, program};
    Place place = begin_program(&lowering);
    for (int i = 0; i < n->in_count; i++)
        PUSH(cx, place.block->inputs,
             n->in[i] ? define(&lowering, place, n->in[i]) : add_slot(&lowering, place.block, NULL));
    if (!lower_node(&lowering, place, n)) return false;
    end_block(&lowering, place, n, (Values){n->out, n->out_count});
    return true;
}
