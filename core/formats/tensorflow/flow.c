/* Finds the conditionals and loops that TensorFlow 1 spells with Switch, Merge, Enter and Exit.
 *
 *     x -> Switch -0-> else ... -+                x -> Enter -> Merge -> Switch -0-> Exit
 *            ^  \--1-> then ... -+-> Merge                      ^   |     ^  \--1-> body ... -> NextIteration -+
 *        predicate                                              |   +-> LoopCond                               |
 *                                                               +----------------------------------------------+
 * Each gets one made-up node, and its Merge or Exit nodes stand for that node's outputs. One that fits no pattern
 * stands for nothing, which is an error only if the outputs need it. */
#include "core/formats/tensorflow/graph.h"

typedef struct {
    Ctx *cx;
    Map predicates, frames, conditionals; /* by text made of what identifies them */
    Map predicate_of;                     /* by Switch node */
    Map variable_of;                      /* the Port that a loop's Merge node ends as */
} Finder;

static int depth_of(const Region *region) { return region ? region->depth : 0; }

static const Region *deeper(const Region *a, const Region *b) { return depth_of(b) > depth_of(a) ? b : a; }

static const Region *region_inside(Ctx *cx, const Region *outer, const void *key, const Predicate *predicate) {
    return COPY(cx, (&(Region){outer, key, predicate, depth_of(outer) + 1}), 1);
}

static const Region *region_of_port(Finder *finder, Port port) {
    const Predicate *predicate = map_get_by_address(&finder->predicate_of, port.node);
    if (!predicate) return port.node->region;
    return region_inside(finder->cx, port.node->region, &predicate->sides[port.index != 0], predicate);
}

static void *interned(Ctx *cx, Map *map, const char *key, size_t size) {
    void **slot = map_slot(cx, map, key);
    if (!*slot) *slot = NEW(cx, char, size);
    return *slot;
}

static void add_switch(Finder *finder, TfNode *node) {
    Ctx *cx = finder->cx;
    Port port = node->in.at[1];
    while (port.node->in.count &&
           (tf_is(port.node, "Identity") || tf_is(port.node, "Switch") || tf_is(port.node, "Enter")))
        port = port.node->in.at[0];
    Predicate *predicate =
        interned(cx, &finder->predicates, format(cx, "%s:%d", port.node->name, port.index), sizeof *predicate);
    predicate->port = port;
    *map_slot_by_address(cx, &finder->predicate_of, node) = predicate;
}

static void add_enter(Finder *finder, TfNode *node) {
    Ctx *cx = finder->cx;
    const char *name = str_copy(cx, proto_str(tf_attr(node, "frame_name")->s));
    TfNode *loop = interned(cx, &finder->frames, name, sizeof *loop);
    if (!loop->frame) *loop = (TfNode){*name ? name : node->name, "While", .frame = NEW(cx, Frame, 1)};
    node->region = region_inside(cx, node->region, loop, NULL);
}

/* The made-up node of the loop that the node is directly in, or NULL. */
static TfNode *loop_around(const TfNode *node) {
    return node->region && !node->region->predicate ? (TfNode *)node->region->key : NULL;
}

static bool is_loop_merge(const TfNode *merge) {
    return tf_is(merge->in.at[0].node, "NextIteration") != tf_is(merge->in.at[1].node, "NextIteration");
}

/* Puts the initial value first. */
static void add_variable(Finder *finder, TfNode *merge) {
    Ctx *cx = finder->cx;
    Port *in = merge->in.at, first = in[0];
    if (tf_is(first.node, "NextIteration")) {
        in[0] = in[1];
        in[1] = first;
    }
    TfNode *loop = loop_around(merge);
    if (!loop || !tf_is(in[0].node, "Enter") || in[0].node->in.count != 1 || in[1].node->in.count != 1) return;
    *map_slot_by_address(cx, &finder->variable_of, merge) = COPY(cx, (&(Port){loop, loop->frame->variables.count}), 1);
    PUSH(cx, loop->frame->variables, merge);
}

static void add_exit(Finder *finder, TfNode *node) {
    const Port *variable = map_get_by_address(&finder->variable_of, tf_origin(node->in.at[0]).node);
    if (variable) node->stands_for = *variable;
    if (loop_around(node)) node->region = node->region->outer;
}

/* The Merge nodes of one tf.cond share a name scope, and none of them needs another. */
static void add_merge(Finder *finder, TfNode *merge) {
    Ctx *cx = finder->cx;
    const Region *one = region_of_port(finder, merge->in.at[0]), *other = region_of_port(finder, merge->in.at[1]);
    if (!one || !other || !one->predicate || one->predicate != other->predicate || one->key == other->key) return;
    merge->region = deeper(one->outer, other->outer);
    const char *slash = strrchr(merge->name, '/');
    const char *scope = slash ? str_copy(cx, (Str){merge->name, slash - merge->name}) : merge->name;
    const char *key = format(cx, "%p %p %s", (void *)one->predicate, merge->region ? merge->region->key : NULL, scope);
    TfNode *whole = interned(cx, &finder->conditionals, key, sizeof *whole);
    if (!whole->conditional) *whole = (TfNode){scope, "If", .conditional = COPY(cx, &(Conditional){one->predicate}, 1)};
    int first_side = one->key == &one->predicate->sides[1];
    merge->stands_for = (Port){whole, whole->conditional->results[0].count};
    PUSH(cx, whole->conditional->results[first_side], merge->in.at[0]);
    PUSH(cx, whole->conditional->results[!first_side], merge->in.at[1]);
}

void tf_find_flow(Ctx *cx, TfGraph *graph) {
    Finder finder = {cx};
    EACH(each, graph->nodes) {
        TfNode *node = *each;
        EACH(input, node->in)
            if (!tf_is(input->node, "NextIteration"))
                node->region = deeper(node->region, region_of_port(&finder, *input));
        EACH(control, node->controls) node->region = deeper(node->region, (*control)->region);
        if (node->in.count == 1) {
            if (tf_is(node, "Enter")) add_enter(&finder, node);
            if (tf_is(node, "Exit")) add_exit(&finder, node);
            if (tf_is(node, "LoopCond") && loop_around(node)) loop_around(node)->frame->condition = node->in.at[0];
        } else if (node->in.count == 2) {
            if (tf_is(node, "Switch") && !tf_passes_on(node)) add_switch(&finder, node);
            if (tf_is(node, "Merge")) (is_loop_merge(node) ? add_variable : add_merge)(&finder, node);
        }
    }
}
