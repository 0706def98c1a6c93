/* Queries, keys and values that come of one product share a quantiser's scale, so attention's factor may not go into
 * the queries' columns alone. It goes into all columns, and the layer after the values makes up for it:
 *
 *     q, k, v = Split(x @ W)                     q, k, v = Split(x @ (W / 4))
 *     p = Softmax((q / 16) @ k)          to      p = Softmax(q @ k)
 *     y = (p @ v) @ U                            y = (p @ v) @ (U * 4)
 *
 * The pass follows the product forwards, through nodes that are linear in it, and drops each factor on the way. */
#include <math.h>

#include "passes/simplify/simplify.h"

enum { MOST_LINKS = 96, WIDEST_FACTOR = 256 };

/* A new value is the old one times `common ^ degree / dropped`, where `common` is the factor of the joined weights.
 * Above, `common` is 1/4. Then k has degree 1 and nothing dropped, and the scores have degree 2 and 1/16 dropped. */
typedef struct {
    int degree;
    double dropped;
} Scaling;

typedef enum {
    LINK_REFUSED,
    LINK_LINEAR, /* the node is copied, and its results are scaled too */
    LINK_BIAS,   /* the same, with its constant scaled */
    LINK_FACTOR, /* the node is dropped */
    LINK_LAYER,  /* its weights undo the scaling */
    LINK_SHAPE,  /* its result does not change */
} LinkKind;

/* A node on the way, and what becomes of it. */
typedef struct {
    Node *node;
    LinkKind kind;
    Scaling scaling;            /* of its result, or for a layer of its input */
    double dropped_from_scores; /* if it computes them; else 0 */
} Link;

typedef struct {
    Ctx *cx;
    Link links[MOST_LINKS];
    int count;
    double common; /* 0 until the scores are reached */
} Plan;

/* The positive number by which the node multiplies its other input; or 0. */
static double factor_of(const Node *n) {
    if (!NODE_IS_ANY(n, ONNX_Mul, ONNX_Div)) return 0;
    int position = node_is(n, ONNX_Div) || n->in[1]->type.data;
    const Tensor *k = n->in[position]->type.data;
    if (!k || tensor_count(k) != 1 || k->rank > n->in[!position]->type.rank) return 0;
    double factor = node_is(n, ONNX_Div) ? 1 / tensor_real(k, 0) : tensor_real(k, 0);
    return factor >= 1.0 / WIDEST_FACTOR && factor <= WIDEST_FACTOR ? factor : 0;
}

/* The scores must come out as they were, which settles the common factor. */
static bool gives_scores(const Link *link) {
    return link->scaling.degree == 2 && factor_of(value_sole_user(link->node->out[0])) == 0;
}

static bool keeps_results(const Link *link) {
    return link->kind == LINK_LAYER || link->kind == LINK_SHAPE || gives_scores(link);
}

static const Link *link_that_scales(const Plan *plan, const Value *v) {
    for (const Link *link = plan->links; v && link < plan->links + plan->count; link++)
        if (link->node == v->producer) return keeps_results(link) ? NULL : link;
    return NULL;
}

/* Weights that other layers share would be stored twice. */
static bool is_layer(const Node *n) {
    return NODE_IS_ANY(n, ONNX_MatMul, ONNX_Gemm) && n->in[1]->type.data && n->in[1]->use_count == 1 &&
           n->in[1]->type.dtype == DT_FLOAT;
}

static bool is_linear_in_all(const Node *n) {
    return node_has_flag(n, OP_VIEW) || node_has_trait(n, TRAIT_MOVES_ALONG_AXES) ||
           NODE_IS_ANY(n, ONNX_Neg, ONNX_Add, ONNX_Sub);
}

static bool data_is_scaled_alike(const Plan *plan, const Node *n, Scaling scaling) {
    for (int i = 0; i < n->in_count; i++) {
        const Link *maker = link_that_scales(plan, n->in[i]);
        if (input_role(n, i) != OPERAND_DATA) continue;
        if (!maker || maker->scaling.degree != scaling.degree || maker->scaling.dropped != scaling.dropped)
            return false;
    }
    return true;
}

/* The operator has the scores inside, and its result is linear in the values. */
static Link attention_link(const Plan *plan, Node *n) {
    Scaling parts[3] = {0};
    for (int i = 0; i < n->in_count; i++) {
        const Link *maker = link_that_scales(plan, n->in[i]);
        if ((maker != NULL) != (i < COUNT_OF(parts))) return (Link){n};
        if (maker) parts[i] = maker->scaling;
    }
    if (n->in_count > 4 || n->out_count > 1) return (Link){n}; /* it has a cache */
    return (Link){n, LINK_LINEAR, parts[2], parts[0].dropped * parts[1].dropped};
}

static Link link_for(const Plan *plan, Node *n) {
    if (node_is(n, ONNX_Attention)) return attention_link(plan, n);
    const Link *first = link_that_scales(plan, n->in[0]), *second = link_that_scales(plan, node_input(n, 1));
    for (int i = 2; i < n->in_count && !node_is(n, ONNX_Concat); i++)
        if (link_that_scales(plan, n->in[i])) return (Link){n};
    if (!first && !second) return (Link){n};
    Scaling in = (first ? first : second)->scaling;
    if (node_has_trait(n, TRAIT_READS_SHAPE)) return (Link){n, LINK_SHAPE};
    if (factor_of(n) != 0) return (Link){n, LINK_FACTOR, {in.degree, in.dropped * factor_of(n)}};
    if (is_layer(n)) return (Link){n, LINK_LAYER, in};
    if (node_is(n, ONNX_MatMul) && first && second)
        return (Link){n, LINK_LINEAR, {in.degree + second->scaling.degree, in.dropped * second->scaling.dropped}};
    if (NODE_IS_ANY(n, ONNX_MatMul, ONNX_Mul) && !(first && second)) return (Link){n, LINK_LINEAR, in};
    if (node_is(n, ONNX_RotaryEmbedding) && !second) return (Link){n, LINK_LINEAR, in};
    if (node_is(n, ONNX_Add) && n->in[first != NULL]->type.data) return (Link){n, LINK_BIAS, in};
    return (Link){n, is_linear_in_all(n) && data_is_scaled_alike(plan, n, in) ? LINK_LINEAR : LINK_REFUSED, in};
}

static bool is_planned(const Plan *plan, const Node *n) {
    for (int i = 0; i < plan->count; i++)
        if (plan->links[i].node == n) return true;
    return false;
}

/* Sets `next` to the first reader of a scaled value that has no link yet. False if one may not be changed. */
static bool find_next(const Plan *plan, Node **next) {
    *next = NULL;
    for (const Link *link = plan->links; link < plan->links + plan->count; link++) {
        if (keeps_results(link)) continue;
        for (int i = 0; i < link->node->out_count; i++) {
            const Value *v = link->node->out[i];
            if (v->kept || v->use_count > MOST_LINKS) return false;
            EACH_USE(use, v) {
                if (use->node->graph != v->graph || !use->node->op) return false;
                if ((!*next || use->node->order < (*next)->order) && !is_planned(plan, use->node)) *next = use->node;
            }
        }
    }
    return true;
}

static bool make_plan(Plan *plan, Node *layer) {
    plan->links[plan->count++] = (Link){layer, LINK_BIAS, {1, 1}};
    bool drops = false;
    for (Node *n; plan->count < MOST_LINKS && find_next(plan, &n);) {
        if (!n) return drops && plan->common != 0;
        Link link = link_for(plan, n);
        if (link.kind == LINK_REFUSED) return false;
        if (gives_scores(&link)) link.dropped_from_scores = link.scaling.dropped;
        if (link.dropped_from_scores != 0) {
            if (plan->common != 0) return false;
            plan->common = sqrt(link.dropped_from_scores);
        }
        drops |= link.kind == LINK_FACTOR;
        plan->links[plan->count++] = link;
    }
    return false;
}

static Value *scaled(Builder *b, Value *constant, double factor) {
    return constant ? BUILD(b, ONNX_Mul, constant, build_scalar(b, DT_FLOAT, factor)) : NULL;
}

static void carry_out(Rewrite *rw, const Plan *plan, const Link *link, Map *successors) {
    Ctx *cx = plan->cx;
    Node *n = rw->b.before = link->node;
    double factor = pow(plan->common, link->scaling.degree) / link->scaling.dropped;
    Values inputs = {COPY(cx, n->in, n->in_count), n->in_count};
    Value *scaled_input = NULL;
    for (int i = 0; i < n->in_count; i++) {
        Value *successor = n->in[i] ? map_get_by_address(successors, n->in[i]) : NULL;
        if (successor)
            inputs.at[i] = scaled_input = successor;
        else if (link->kind == LINK_LAYER && i == 1)
            inputs.at[i] = scaled(&rw->b, n->in[i], 1 / factor);
        else if (link->kind == LINK_BIAS && (i > 0 || link != plan->links))
            inputs.at[i] = scaled(&rw->b, n->in[i], factor);
    }
    const Node *copy = link->kind == LINK_FACTOR ? NULL : build_node_like(&rw->b, n, inputs);
    for (int i = 0; i < n->out_count && ok(cx); i++) {
        Value *result = copy ? copy->out[i] : scaled_input;
        if (keeps_results(link))
            rewrite_replace(rw, n->out[i], result);
        else
            *map_slot_by_address(cx, successors, n->out[i]) = result;
    }
}

bool spread_attention_scales(PassRun *run, Graph *g) {
    EACH_NODE(n, g) {
        if (!is_layer(n) || !ok(run->cx)) continue;
        Plan plan = {run->cx};
        if (!make_plan(&plan, n) || !rule_may_fire(run, run->pass, n)) continue;
        Rewrite rw = rewrite_at(run, run->pass, n);
        Map successors = {0};
        for (int i = 0; i < plan.count && ok(run->cx); i++) carry_out(&rw, &plan, &plan.links[i], &successors);
        rewrite_commit_if_cheaper(&rw);
    }
    return ok(run->cx);
}
