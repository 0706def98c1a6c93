#include <assert.h>

#include "core/formats/kaldi/kaldi.h"

static const Span OWN_FRAMES = {0, 0};

static Value *frames_plus(Translation *t, int64_t more) { return BUILD(t->b, "Add", t->frames, build_int(t->b, more)); }

/* The number of each frame, as a column. */
static Value *frame_numbers(Translation *t, Span span) {
    Builder *b = t->b;
    return BUILD(b, "Unsqueeze",
                 BUILD(b, "Range", build_int(b, span.first), frames_plus(t, span.last), build_int(b, 1)),
                 build_ints(b, INTS(1)));
}

static Value *repeat_row(Translation *t, Value *row, Span span) {
    Builder *b = t->b;
    Value *rows = BUILD(b, "Unsqueeze", frames_plus(t, span.last - span.first), build_ints(b, INTS(0)));
    return BUILD(b, "Expand", row, build_concat(b, VALUES(rows, build_ints(b, INTS(1))), 0));
}

/* Cuts frames off, and pads where there are none. */
static Value *change_span(Builder *b, Value *x, Span from, Span to, const char *padding) {
    int64_t before = from.first - to.first, after = to.last - from.last;
    if (before > 0 || after > 0)
        x = build(b, "Pad", VALUES(x, build_ints(b, INTS(before > 0 ? before : 0, 0, after > 0 ? after : 0, 0))),
                  ATTRS(string_attr("mode", padding)));
    return before < 0 || after < 0 ? slice_axis(b, x, 0, before < 0 ? -before : 0, after < 0 ? after : INT64_MAX) : x;
}

Value *combine_parts(Builder *b, const Descriptor *d, Values parts) {
    assert(parts.count > 0);
    Value *result = parts.at[0];
    if (d->kind == D_APPEND) return build_concat(b, parts, 1);
    if (d->kind == D_SCALE) return BUILD(b, "Mul", result, build_scalar(b, DT_FLOAT, d->factor));
    for (int i = 1; i < parts.count && d->kind == D_SUM; i++) result = BUILD(b, "Add", result, parts.at[i]);
    return result;
}

static Value *translate_steady(Translation *t, const Descriptor *d) {
    Builder *b = t->b;
    if (d->kind == D_NODE) return d->node->value;
    if (d->kind == D_CONST)
        return BUILD(b, "Expand", build_scalar(b, DT_FLOAT, d->factor), build_ints(b, INTS(1, d->number)));
    const Descriptor *first = d->parts.at[0];
    if (!descriptor_is_steady(first)) {
        Span span = descriptor_span(first);
        if (span.first == ALL_FRAMES.first) span.first = span.last = d->number;
        if (d->number < span.first) fail(b->cx, E_UNSUPPORTED, "ReplaceIndex reads a frame before the first");
        return BUILD(b, "Gather", translate_descriptor(t, first, span), build_ints(b, INTS(d->number - span.first)));
    }
    Values parts = {0};
    EACH(part, d->parts) PUSH(b->cx, parts, translate_steady(t, *part));
    return combine_parts(b, d, parts);
}

/* Zeros where it cannot be computed. */
static Value *where_defined(Translation *t, const Descriptor *d, Span span) {
    Span own = descriptor_span(d);
    if (own.first == ALL_FRAMES.first) own = span;
    return change_span(t->b, translate_descriptor(t, d, own), own, span, "constant");
}

static Value *fail_over(Translation *t, const Descriptor *d, Span span) {
    Builder *b = t->b;
    Span own = descriptor_span(d->parts.at[0]);
    Value *numbers = frame_numbers(t, span);
    Value *defined = BUILD(b, "And", BUILD(b, "GreaterOrEqual", numbers, build_int(b, own.first)),
                           BUILD(b, "Less", numbers, frames_plus(t, own.last)));
    Value *first = where_defined(t, d->parts.at[0], span);
    return BUILD(b, "Where", defined, first, translate_descriptor(t, d->parts.at[d->parts.count - 1], span));
}

static Value *switch_by_frame(Translation *t, const Descriptor *d, Span span) {
    Builder *b = t->b;
    Value *turn = BUILD(b, "Mod", frame_numbers(t, span), build_int(b, d->parts.count));
    Value *result = translate_descriptor(t, d->parts.at[0], span);
    for (int i = 1; i < d->parts.count; i++) {
        Value *part = translate_descriptor(t, d->parts.at[i], span);
        result = BUILD(b, "Where", BUILD(b, "Equal", turn, build_int(b, i)), part, result);
    }
    return result;
}

static Value *round_frames(Translation *t, const Descriptor *d, Span span) {
    Builder *b = t->b;
    Span read = {span.first - ((span.first % d->number) + d->number) % d->number, span.last};
    Value *numbers = frame_numbers(t, span);
    Value *rounded = BUILD(b, "Sub", numbers, BUILD(b, "Mod", numbers, build_int(b, d->number)));
    Value *rows = BUILD(b, "Sub", rounded, build_int(b, read.first));
    return BUILD(b, "GatherND", translate_descriptor(t, d->parts.at[0], read), rows);
}

Value *translate_descriptor(Translation *t, const Descriptor *d, Span span) {
    if (!ok(t->b->cx)) return NULL;
    if (descriptor_is_steady(d)) return repeat_row(t, translate_steady(t, d), span);
    switch (d->kind) {
    case D_NODE: return change_span(t->b, d->node->value, d->node->span, span, "constant");
    case D_OFFSET:
        return translate_descriptor(t, d->parts.at[0], (Span){span.first + d->number, span.last + d->number});
    case D_IF_DEFINED: return where_defined(t, d->parts.at[0], span);
    case D_FAILOVER: return fail_over(t, d, span);
    case D_SWITCH: return switch_by_frame(t, d, span);
    case D_ROUND: return round_frames(t, d, span);
    default: break;
    }
    Values parts = {0};
    EACH(part, d->parts) PUSH(t->b->cx, parts, translate_descriptor(t, *part, span));
    return combine_parts(t->b, d, parts);
}

Value *translate_node(Translation *t, const NetNode *node, Value *input) {
    Ctx *cx = t->b->cx;
    if (!ok(cx)) return NULL;
    if (node->kind == NODE_RANGE) {
        if (dim_at_most(cx, dim_of(node->offset + node->width), input->type.dims[1]) == NO)
            fail(cx, E_BAD_MODEL, "the range '%s' reaches past its input, which is %s", node->name,
                 type_text(cx, &input->type));
        return slice_axis(t->b, input, 1, node->offset, node->offset + node->width);
    }
    if (node->kind != NODE_COMPONENT) return input;
    SourceOp op = {node->name, node->component->type, VALUES(input), node->component->attrs, (void *)node->component};
    return import_op(t->import, &op) ? op.out.at[0] : NULL;
}

static void add_inputs(Translation *t, const Net *net) {
    EACH(each, net->nodes) {
        NetNode *node = *each;
        if (node->kind != NODE_INPUT || !node->group) continue;
        Value *input = import_input(t->import, node->name, DT_FLOAT, INTS(node->steady ? 1 : -1, node->width),
                                    (const char *[]){"frames", NULL});
        node->value = node->steady ? input : change_span(t->b, input, OWN_FRAMES, node->span, "edge");
        if (!node->steady && !t->frames)
            t->frames = BUILD(t->b, "Gather", BUILD(t->b, "Shape", input), build_int(t->b, 0));
    }
    if (!t->frames) t->frames = build_int(t->b, 1);
}

static void translate_group(Translation *t, NetNodes group) {
    NetNode *node = group.at[0];
    if (is_recurrence(group)) {
        translate_recurrence(t, group);
    } else if (node->kind == NODE_OUTPUT) {
        node->value = translate_descriptor(t, node->input, OWN_FRAMES);
    } else if (node->kind != NODE_INPUT) {
        Value *input = !node->input   ? NULL
                       : node->steady ? translate_steady(t, node->input)
                                      : translate_descriptor(t, node->input, node->span);
        node->value = translate_node(t, node, input);
    }
    EACH(n, t->b->made)
        node_set_name(
            t->b->cx, *n,
            fresh_node_name(t->b->cx, t->import->model, format(t->b->cx, "%s/%s", node->name, (*n)->op_type)));
    t->b->made.count = 0;
}

static const Framework kaldi = {
    "Kaldi",
    (const Mapping *const[]){kaldi_components, NULL},
    "LearningRate* IsGradient MaxChange L2Regularize OrthonormalConstraint UseNaturalGradient Rank* Alpha* "
    "UpdatePeriod "
    "NumSamplesHistory NumMinibatchesHistory IsUpdatable ValueAvg DerivAvg Oderiv* Count NumDims* SelfRepair* TestMode",
};

static NetNode *node_named(Import *import, const Net *net, const char *option, const char *name) {
    Names known = {0};
    EACH(node, net->nodes) {
        if (same((*node)->name, name)) return *node;
        PUSH(import->cx, known, (*node)->name);
    }
    import_lacks(import, option, name, known);
    return NULL;
}

/* As if the config had an input-node or an output-node there. */
static bool cut_net(Import *import, Net *net, const ReadOptions *options) {
    Ctx *cx = import->cx;
    EACH(name, options->inputs) {
        NetNode *node = node_named(import, net, "inputs", *name);
        if (!node || node->kind == NODE_INPUT) continue;
        const Ints *given = given_shape(options, *name);
        if (!given || given->count != 2 || given->at[1] <= 0)
            return fail(cx, E_USAGE, "the input '%s' has no width; give one with the option shapes, as in %s:?x40",
                        *name, *name);
        *node = (NetNode){NODE_INPUT, node->name, .width = given->at[1]};
    }
    NetNodes outputs = {0}, kept = {0};
    EACH(name, options->outputs) {
        NetNode *node = node_named(import, net, "outputs", *name);
        if (!node) return true;
        Descriptor *itself = COPY(cx, (&(Descriptor){D_NODE, .node = node}), 1);
        PUSH(cx, outputs,
             node->kind == NODE_OUTPUT ? node : COPY(cx, (&(NetNode){NODE_OUTPUT, *name, .input = itself}), 1));
    }
    EACH(node, net->nodes)
        if ((*node)->kind != NODE_OUTPUT || !outputs.count) PUSH(cx, kept, *node);
    EACH(node, outputs) PUSH(cx, kept, *node);
    net->nodes = kept;
    return true;
}

static Model *read_nnet3(Ctx *cx, Bundle *bundle, Str contents) {
    Import *import = import_begin(cx, &kaldi, "nnet3");
    Net net = {0};
    Groups groups;
    if (!nnet3_read(cx, contents, import, &net) || !nnet3_parse_config(cx, &net) ||
        !cut_net(import, &net, &bundle->options) || !nnet3_plan(cx, &net, &groups))
        return NULL;
    EACH(node, net.nodes)
        if ((*node)->component && (*node)->group) import_check(import, (*node)->component->type, (*node)->name);
    if (!import_all_known(import)) return NULL;
    if (net.has_priors)
        note(cx, "The transition model and the priors are left out, as nnet3-compute leaves them by default.");
    Translation t = {import, &import->builder};
    add_inputs(&t, &net);
    EACH(group, groups) translate_group(&t, *group);
    EACH(node, net.nodes)
        if ((*node)->kind == NODE_OUTPUT) import_output(import, (*node)->name, (*node)->value);
    if (ok(cx) && t.frames->producer) graph_erase_if_dead(cx, t.frames->producer);
    return import_finish(import);
}

const Format kaldi_format = {"kaldi", is_nnet3, read_nnet3, &kaldi};
