#include "core/trials/sizes.h"

#include <math.h>

#include "core/infer/infer.h"
#include "core/ops/op.h"
#include "core/trials/constraints.h"

static const double MOST_REFUSED_OPERATIONS = 1e11;

enum {
    FIRST_LEVEL = 4,
    LAST_LEVEL = 16384,
    WIDEST_SCAN = 4096,
    WIDEST_SQUARE = 512,
    MOST_OPEN_ELEMENTS = 1 << 20, /* in one input, counting its open dimensions alone */
    MOST_INFERRED_NODES = 4000000,
    MOST_SYMBOLS_COMBINED = 6,
};

/* How the lengths at one level relate. The last treats a leading dimension as a length too. */
typedef enum {
    SCHEME_ODD,
    SCHEME_EVEN,
    SCHEME_EQUAL,
    SCHEME_EQUAL_EVEN,
    SCHEME_NO_BATCH,
    SCHEME_NO_BATCH_EVEN,
    SCHEMES
} Scheme;

typedef struct {
    Sizes sizes;
    int collapsed; /* how many windows have a single output; -1 once it has been offered */
    double operations;
} Candidate;

typedef struct {
    const Value *value;
    int axis;
} Window;

struct SizeSearch {
    Ctx *cx;
    const OpenShapes *shapes;
    const Tensor *known;
    Graph *copy;
    VEC(Window) windows;
    Constraints constraints;
    double operations_left; /* for runs that the model may refuse */
    int64_t nodes_left;
    const char *objection;

    int64_t level;
    Scheme scheme;
    bool repairs_help, scanned_widely;
    bool one_trial_sufficess; /* a Reshape to a single element has refused some sizes */
    VEC(Candidate) candidates;
};

static int64_t window_length(const Node *n, int axis) {
    Ints kernel = attr_ints(n, "kernel_shape");
    if (axis - 2 < kernel.count) return kernel.at[axis - 2];
    const Value *weight = node_is(n, ONNX_Conv) ? n->in[1] : NULL;
    return weight && axis < weight->type.rank ? weight->type.dims[axis].number : 0;
}

static void find_windows(SizeSearch *search, const Graph *g, const Map *copies) {
    EACH_NODE(n, g) {
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) find_windows(search, attr->graph, copies);
        if (!n->op || node_is(n, ONNX_ConvTranspose) || !op_attr(n->op, "kernel_shape", n->opset)) continue;
        const Type *type = &n->out[0]->type;
        for (int axis = 2; axis < type->rank; axis++)
            if (!dim_is_number(type->dims[axis]) && window_length(n, axis) > 1)
                PUSH(search->cx, search->windows, {map_get_by_address(copies, n->out[0]), axis});
    }
}

static void make_copy(SizeSearch *search) {
    if (search->copy) return;
    Map copies = {0};
    search->copy = graph_clone(search->cx, search->shapes->graph, NULL, &copies);
    find_windows(search, search->shapes->graph, &copies);
}

SizeSearch *size_search_new(Ctx *cx, const OpenShapes *shapes, const Tensor known[]) {
    SizeSearch *search = NEW(cx, SizeSearch, 1);
    *search = (SizeSearch){cx, shapes, known, .nodes_left = MOST_INFERRED_NODES, .level = FIRST_LEVEL};
    search->operations_left = MOST_REFUSED_OPERATIONS;
    if (shapes->symbols.count) search->constraints = constraints_of(cx, shapes->graph);
    return search;
}

bool size_search_has_windows(SizeSearch *search) {
    make_copy(search);
    return search->windows.count > 0;
}

static bool reshapes_to_one_element(const Node *n) {
    int length = node_is(n, ONNX_Reshape) && n->in_count > 1 ? type_length(&n->in[1]->type) : -1;
    for (int i = 0; i < length; i++)
        if (!dim_is(type_item(&n->in[1]->type, i), 1)) return false;
    return length >= 0;
}

/* Counts the nodes that pass, and goes into each arm that is known to be taken. */
static bool infer_until_fault(SizeSearch *search, Graph *g, int *passed) {
    Ctx *cx = search->cx;
    EACH_NODE(n, g) {
        Dim condition = node_is(n, ONNX_If) ? type_item(&n->in[0]->type, 0) : dim_unknown();
        if (dim_is_number(condition) &&
            !infer_until_fault(search, attr_graph(n, condition.number ? "then_branch" : "else_branch"), passed))
            return false;
        search->nodes_left--;
        bool passes = infer_node(cx, n) || cx->error.code == E_UNSUPPORTED;
        if (!passes && !search->objection) search->objection = format(cx, "%s", cx->error.message);
        search->one_trial_sufficess |= !passes && reshapes_to_one_element(n);
        if (!forgive(cx) || !passes) return false;
        ++*passed;
    }
    return true;
}

enum { ALL_PASS = INT32_MAX };

static int nodes_passed(SizeSearch *search, const int64_t *sizes) {
    make_copy(search);
    search->nodes_left -= search->copy->inputs.count;
    for (int i = 0; i < search->copy->inputs.count; i++) {
        Value *input = search->copy->inputs.at[i];
        input->type = search->shapes->graph->inputs.at[i]->type;
        if (input->weight || tensor_present(&search->known[i])) {
            input->type = type_of_tensor(input->weight ? input->weight : &search->known[i]);
        } else if (input->type.kind == KIND_TENSOR) {
            int64_t room[MAX_RANK];
            Ints dims = input_dims(search->shapes, i, sizes, room);
            input->type.rank = dims.count;
            for (int axis = 0; axis < dims.count; axis++) input->type.dims[axis] = dim_of(dims.at[axis]);
        }
    }
    int passed = 0;
    return infer_until_fault(search, search->copy, &passed) ? ALL_PASS : passed;
}

static bool gets_further(SizeSearch *search, Sizes sizes, int symbol, int64_t size, int *passed) {
    int64_t before = sizes[symbol];
    if (size == before || search->nodes_left <= 0 || !in_time(search->cx)) return false;
    sizes[symbol] = size;
    int now = nodes_passed(search, sizes);
    if (now <= *passed) {
        sizes[symbol] = before;
        return false;
    }
    *passed = now;
    return true;
}

/* Sizes most often have to equal another, or the sum of two, as a mask over a cache and the new tokens does. */
static bool try_related(SizeSearch *search, Sizes sizes, int symbol, int *passed) {
    const Symbol *symbols = search->shapes->symbols.at;
    int count =
        search->shapes->symbols.count < MOST_SYMBOLS_COMBINED ? search->shapes->symbols.count : MOST_SYMBOLS_COMBINED;
    for (int i = 0; i < count; i++) {
        if (i == symbol || symbols[i].is_batch != symbols[symbol].is_batch) continue;
        if (gets_further(search, sizes, symbol, sizes[i], passed)) return true;
        for (int j = 0; j < i; j++)
            if (j != symbol && !symbols[j].is_batch && gets_further(search, sizes, symbol, sizes[i] + sizes[j], passed))
                return true;
    }
    return false;
}

/* Upwards first: a size of 1 fits much by broadcasting, and shows little. */
static bool try_each(SizeSearch *search, Sizes sizes, int symbol, int64_t reach, int *passed) {
    int64_t start = sizes[symbol];
    for (int64_t size = start + 1; size <= start + reach; size++)
        if (gets_further(search, sizes, symbol, size, passed)) return true;
    for (int64_t size = start - 1; size > 0 && size >= start - reach; size--)
        if (gets_further(search, sizes, symbol, size, passed)) return true;
    return false;
}

static bool improve(SizeSearch *search, Sizes sizes, int held, int64_t reach, int *passed) {
    for (int way = 0; way < 3; way++)
        for (int i = search->shapes->symbols.count - 1; i >= 0; i--) {
            const Symbol *symbol = &search->shapes->symbols.at[i];
            if (i == held || symbol->pinned >= 0 || (way > 0 && symbol->is_batch != (way == 2))) continue;
            if (way == 0 ? try_related(search, sizes, i, passed) : try_each(search, sizes, i, reach, passed))
                return true;
        }
    return false;
}

static bool repair_within(SizeSearch *search, Sizes sizes, int held, int64_t reach) {
    constraints_solve(search->constraints, search->shapes, sizes, held);
    int passed = nodes_passed(search, sizes);
    while (passed != ALL_PASS)
        if (!improve(search, sizes, held, reach, &passed)) return false;
    return true;
}

bool sizes_repair(SizeSearch *search, Sizes sizes, int held) { return repair_within(search, sizes, held, 16); }

bool sizes_pass(SizeSearch *search, const OpenShapes *shapes, const int64_t *sizes) {
    const OpenShapes *own = search->shapes;
    search->shapes = shapes;
    bool passes = nodes_passed(search, sizes) == ALL_PASS;
    search->shapes = own;
    return passes;
}

bool sizes_relate(SizeSearch *search, Sizes sizes, int held) { return repair_within(search, sizes, held, 0); }

Work sizes_work(SizeSearch *search, const int64_t *sizes) {
    return nodes_passed(search, sizes) == ALL_PASS ? graph_work(search->cx, search->copy) : (Work){INFINITY, INFINITY};
}

const char *size_search_objection(const SizeSearch *search) { return search->objection; }

static Sizes sizes_at_level(const SizeSearch *search, int64_t level, Scheme scheme) {
    Sizes sizes = NEW(search->cx, int64_t, search->shapes->symbols.count);
    bool odd = scheme % 2 == 0;
    for (int i = 0, nth = 0; i < search->shapes->symbols.count; i++) {
        const Symbol *symbol = &search->shapes->symbols.at[i];
        if (symbol->pinned >= 0 || (symbol->is_batch && scheme < SCHEME_NO_BATCH)) {
            sizes[i] = symbol->pinned >= 0 ? symbol->pinned : 1;
            continue;
        }
        sizes[i] = level + odd;
        if (scheme == SCHEME_ODD) sizes[i] = nth == 1 ? 2 * level + 3 : level + 1 + 2 * (nth > 1 ? (nth - 1) % 8 : 0);
        if (scheme == SCHEME_EVEN) sizes[i] = nth == 1 ? 2 * level : level;
        nth++;
    }
    return sizes;
}

static bool is_affordable(const OpenShapes *shapes, const int64_t *sizes) {
    for (const InputShape *shape = shapes->inputs; shape < shapes->inputs + shapes->graph->inputs.count; shape++) {
        double elements = 1;
        for (int axis = 0; axis < shape->rank; axis++) {
            int symbol = shape->symbols[axis];
            if (symbol >= 0 && shapes->symbols.at[symbol].pinned < 0) elements *= (double)sizes[symbol];
        }
        if (elements > MOST_OPEN_ELEMENTS) return false;
    }
    return true;
}

static bool is_new(const SizeSearch *search, const int64_t *sizes) {
    int count = search->shapes->symbols.count;
    EACH(each, search->candidates)
        if (ints_equal((Ints){each->sizes, count}, (Ints){sizes, count})) return false;
    return true;
}

static int collapsed_windows(const SizeSearch *search) {
    int count = 0;
    EACH(window, search->windows)
        count += window->axis < window->value->type.rank && dim_is(window->value->type.dims[window->axis], 1);
    return count;
}

static bool has_lengths(const OpenShapes *shapes) {
    EACH(symbol, shapes->symbols)
        if (symbol_is_length(symbol)) return true;
    return false;
}

/* The sizes of one level are near that number, which is 4, 16, 32 and so on. Adds the next, if inference accepts them.
 */
static void add_candidate(SizeSearch *search) {
    int64_t level = search->level;
    Scheme scheme = search->scheme++;
    if (search->scheme == SCHEMES) {
        search->scheme = 0;
        search->level *= level == FIRST_LEVEL ? 4 : 2;
    }
    Sizes sizes = sizes_at_level(search, level, scheme);
    bool first = level == FIRST_LEVEL && scheme == SCHEME_ODD;
    constraints_solve(search->constraints, search->shapes, sizes, -1);
    if (!is_new(search, sizes) || !is_affordable(search->shapes, sizes)) return;
    if (first && !has_lengths(search->shapes)) {
        PUSH(search->cx, search->candidates, {sizes});
        return;
    }
    /* A batch of many is the last resort, and not a way to make windows slide. */
    EACH(each, search->candidates)
        if (each->collapsed > 0 && scheme > SCHEME_EVEN) return;
    if (nodes_passed(search, sizes) != ALL_PASS) {
        if (!first && !(search->repairs_help && scheme == SCHEME_ODD)) return;
        search->repairs_help = sizes_repair(search, sizes, -1);
        if (!search->repairs_help || !is_new(search, sizes)) return;
    }
    Work work = graph_work(search->cx, search->copy);
    if (!search->candidates.count || !work_is_dear(work))
        PUSH(search->cx, search->candidates, {sizes, collapsed_windows(search), work.operations});
}

static Sizes offer(SizeSearch *search, int most_collapsed) {
    Candidate *best = NULL;
    EACH(each, search->candidates)
        if (each->collapsed >= 0 && each->collapsed <= most_collapsed && (!best || each->collapsed < best->collapsed))
            best = each;
    if (!best || search->operations_left < 0) return NULL;
    search->operations_left -= best->operations;
    best->collapsed = -1;
    return best->sizes;
}

/* A picture's two sides move together, since one alone cannot get past a window that is too large for both. */
static bool try_squares(SizeSearch *search, Sizes sizes, const int sides[2], int *passed) {
    int64_t before = sizes[sides[0]];
    for (sizes[sides[0]] = 2; sizes[sides[0]] <= WIDEST_SQUARE; sizes[sides[0]]++)
        if (gets_further(search, sizes, sides[1], sizes[sides[0]], passed)) return true;
    sizes[sides[0]] = before;
    return false;
}

/* For a classifier that declares its picture's size open, and ends in a dense layer that takes only one. */
static Sizes fit_picture(SizeSearch *search, int64_t channels) {
    Sizes sizes = sizes_at_level(search, channels, SCHEME_EQUAL_EVEN);
    int last[3], found = 0; /* width, height and channels */
    for (int i = search->shapes->symbols.count - 1; i >= 0 && found < COUNT_OF(last); i--)
        if (symbol_is_length(&search->shapes->symbols.at[i])) last[found++] = i;
    if (found < 2) return NULL;
    sizes[last[0]] = sizes[last[1]] = WIDEST_SQUARE;
    for (int passed = nodes_passed(search, sizes); passed != ALL_PASS;)
        if (!(found > 2 && try_each(search, sizes, last[2], 64, &passed)) && !try_squares(search, sizes, last, &passed))
            return NULL;
    return is_new(search, sizes) && is_affordable(search->shapes, sizes) ? sizes : NULL;
}

/* Sizes of 1 show too little to settle for, unless the model demands them. Each that can then be larger is. */
static Sizes fit_ones(SizeSearch *search) {
    const OpenShapes *shapes = search->shapes;
    Sizes sizes = sizes_at_level(search, 1, SCHEME_NO_BATCH_EVEN);
    const int64_t *usual = sizes_at_level(search, FIRST_LEVEL, SCHEME_ODD);
    if (!search->one_trial_sufficess || nodes_passed(search, sizes) != ALL_PASS) return NULL;
    for (int i = 0; i < shapes->symbols.count; i++) gets_further(search, sizes, i, usual[i], &(int){ALL_PASS - 1});
    return is_new(search, sizes) ? sizes : NULL;
}

Sizes size_search_next(SizeSearch *search) {
    Sizes sizes = NULL;
    while (!sizes && search->level <= LAST_LEVEL && in_time(search->cx)) {
        add_candidate(search);
        sizes = offer(search, 0);
    }
    if (!sizes) sizes = offer(search, INT32_MAX);
    if (sizes || search->scanned_widely) return sizes;
    search->scanned_widely = true; /* for a model that declares a size open and takes only one */
    if ((sizes = fit_picture(search, 3)) || (sizes = fit_picture(search, 1))) return sizes;
    sizes = sizes_at_level(search, FIRST_LEVEL, SCHEME_ODD);
    if (repair_within(search, sizes, -1, WIDEST_SCAN) && is_new(search, sizes)) return sizes;
    /* From a batch of 1, which fits much by broadcasting, a change of one size at a time may lead nowhere. */
    sizes = sizes_at_level(search, 2, SCHEME_NO_BATCH_EVEN);
    return sizes_repair(search, sizes, -1) && is_new(search, sizes) ? sizes : fit_ones(search);
}
