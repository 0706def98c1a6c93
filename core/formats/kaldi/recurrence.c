/* Nodes that read one another at other frames become a Scan over the frames. In its body every value has one row.
 * Whatever they read from outside is computed beforehand, for all frames at once. */
#include <assert.h>
#include <stdlib.h>

#include "core/formats/kaldi/kaldi.h"

/* The rows of a node that were made before this one, the oldest first. They start as zeros. */
typedef struct {
    const NetNode *node;
    int64_t rows;
    Value *value;
} History;

typedef struct {
    Translation *t;
    Ctx *cx;
    int group;
    Span span;
    int direction; /* the sign of the offsets */
    VEC(History *) histories;
    Map history_of;
    Values outside, outside_rows; /* whole, and inside the body, in the order in which they are read */
    int outside_read;
} Recurrence;

static bool reads_group(const Descriptor *d, int group) {
    EACH(part, d->parts)
        if (reads_group(*part, group)) return true;
    return d->kind == D_NODE && d->node->group == group;
}

static void note_history(Recurrence *r, const NetNode *node, int64_t offset) {
    int direction = offset < 0 ? -1 : 1;
    if (r->direction == -direction)
        fail(r->cx, E_UNSUPPORTED, "a recurrence that reads both earlier and later frames is not supported");
    r->direction = direction;
    void **slot = map_slot_by_address(r->cx, &r->history_of, node);
    if (!*slot) PUSH(r->cx, r->histories, *slot = COPY(r->cx, &(History){node}, 1));
    History *history = *slot;
    if (history->rows < llabs(offset)) history->rows = llabs(offset);
}

/* IfDefined gives zeros for all of its operand or for none, which a history's zeros match only for a lone node. */
static void survey(Recurrence *r, const Descriptor *d, int64_t offset, bool optional) {
    bool joins = d->kind == D_APPEND || d->kind == D_SUM;
    if (!reads_group(d, r->group)) {
        Value *whole = translate_descriptor(r->t, d, (Span){r->span.first + offset, r->span.last + offset});
        PUSH(r->cx, r->outside, BUILD(r->t->b, "Unsqueeze", whole, build_ints(r->t->b, INTS(1))));
    } else if (d->kind == D_NODE && offset) {
        if (!optional)
            fail(r->cx, E_BAD_MODEL, "it reads '%s' at another frame without IfDefined, so it never starts",
                 d->node->name);
        note_history(r, d->node, offset);
    } else if (joins ? optional
                     : d->kind != D_NODE && d->kind != D_SCALE && d->kind != D_OFFSET && d->kind != D_IF_DEFINED) {
        fail(r->cx, E_UNSUPPORTED,
             "a recurrence may pass only through Offset, Scale and IfDefined, and outside IfDefined through Append and "
             "Sum");
    } else {
        EACH(part, d->parts)
            survey(r, *part, offset + (d->kind == D_OFFSET ? d->number : 0), optional || d->kind == D_IF_DEFINED);
    }
}

static Value *row_of(Recurrence *r, const Descriptor *d, int64_t offset) {
    Builder *b = r->t->b;
    if (!reads_group(d, r->group)) {
        assert(r->outside_read < r->outside_rows.count);
        return r->outside_rows.at[r->outside_read++];
    }
    if (d->kind == D_NODE && offset) {
        const History *history = map_get_by_address(&r->history_of, d->node);
        int64_t row = history->rows - llabs(offset);
        return slice_axis(b, history->value, 0, row, row + 1);
    }
    if (d->kind == D_NODE && !d->node->value)
        fail(r->cx, E_BAD_MODEL, "'%s' is part of a cycle within one frame", d->node->name);
    if (d->kind == D_NODE) return d->node->value;
    Values parts = {0};
    EACH(part, d->parts) PUSH(r->cx, parts, row_of(r, *part, offset + (d->kind == D_OFFSET ? d->number : 0)));
    return combine_parts(b, d, parts);
}

/* A history must be declared before its node is built. */
static int64_t width_of(Recurrence *r, const NetNode *node) {
    int64_t width = node->component ? component_width(node->component) : node->width;
    if (width <= 0)
        fail(r->cx, E_UNSUPPORTED, "a recurrence through '%s', which does not state its width, is not supported",
             node->name);
    return width;
}

static bool is_read_outside(const NetNode *node) {
    EACH(reader, node->readers)
        if ((*reader)->group && (*reader)->group != node->group) return true;
    return false;
}

static Values build_body(Recurrence *r, NetNodes group) {
    Import *import = r->t->import;
    Builder *b = r->t->b;
    Values results = {0};
    EACH(history, r->histories)
        (*history)->value =
            import_input(import, NULL, DT_FLOAT, INTS((*history)->rows, width_of(r, (*history)->node)), NULL);
    EACH(whole, r->outside)
        PUSH(r->cx, r->outside_rows,
             import_input(import, NULL, DT_FLOAT, INTS(1, (*whole)->type.dims[2].number), NULL));
    EACH(node, group) (*node)->value = translate_node(r->t, *node, row_of(r, (*node)->input, 0));
    EACH(each, r->histories) {
        const History *history = *each;
        Value *newest = history->node->value,
              *kept = history->rows > 1 ? slice_axis(b, history->value, 0, 1, history->rows) : NULL;
        PUSH(r->cx, results, kept ? build_concat(b, VALUES(kept, newest), 0) : newest);
    }
    EACH(node, group)
        if (is_read_outside(*node)) PUSH(r->cx, results, (*node)->value);
    return results;
}

static Attr directions(const Recurrence *r, const char *name, int count) {
    int64_t *backwards = NEW(r->cx, int64_t, count);
    for (int i = 0; i < count; i++) backwards[i] = r->direction > 0;
    return ints_attr(name, (Ints){backwards, count});
}

void translate_recurrence(Translation *t, NetNodes group) {
    Builder *b = t->b;
    Recurrence r = {t, b->cx, group.at[0]->group, group.at[0]->span};
    EACH(node, group) survey(&r, (*node)->input, 0, false);
    Values operands = {0};
    EACH(history, r.histories)
        PUSH(r.cx, operands,
             BUILD(b, "ConstantOfShape", build_ints(b, INTS((*history)->rows, width_of(&r, (*history)->node)))));
    EACH(whole, r.outside) PUSH(r.cx, operands, *whole);
    if (!ok(r.cx)) return;

    Graph *outer = b->graph, *body = b->graph = graph_new(r.cx, outer->model, outer, group.at[0]->name);
    Values results = build_body(&r, group);
    import_close_graph(t->import, body, results);
    b->graph = outer;

    Attrs attrs = ATTRS(graph_attr("body", body), int_attr("num_scan_inputs", r.outside.count),
                        directions(&r, "scan_input_directions", r.outside.count),
                        directions(&r, "scan_output_directions", results.count - r.histories.count));
    const Node *scan = build_node(b, "Scan", operands, attrs, results.count);
    int next = r.histories.count;
    EACH(node, group)
        if (scan && is_read_outside(*node))
            (*node)->value = BUILD(b, "Squeeze", scan->out[next++], build_ints(b, INTS(1)));
}
