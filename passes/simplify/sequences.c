#include <assert.h>

#include "passes/simplify/simplify.h"

enum { LONGEST_RESOLVED = 256 };

typedef struct {
    PassRun *run;
    Map contents; /* by sequence: the Values in it, where those are known */
} Resolver;

static const Values *contents_of(const Resolver *resolver, const Value *sequence) {
    return map_get_by_address(&resolver->contents, sequence);
}

/* A constant position counted from the start, or -1 unless it is below `bound`. `omitted` stands for a NULL one. */
static int position_in(const Values *items, const Value *position, int omitted, int bound) {
    Dim given = position ? type_item(&position->type, 0) : dim_of(omitted);
    if (!dim_is_number(given) || given.number < -items->count || given.number >= bound) return -1;
    return (int)(given.number < 0 ? given.number + items->count : given.number);
}

/* Whether the node makes a sequence of known values, which then go to `list`. */
static bool list_contents(const Resolver *resolver, const Node *n, Values *list) {
    Ctx *cx = resolver->run->cx;
    if (node_is(n, ONNX_SequenceConstruct)) *list = (Values){n->in, n->in_count, n->in_count};
    if (node_is(n, ONNX_SequenceConstruct) || node_is(n, ONNX_SequenceEmpty)) return true;
    bool inserts = node_is(n, ONNX_SequenceInsert);
    const Values *old = inserts || node_is(n, ONNX_SequenceErase) ? contents_of(resolver, n->in[0]) : NULL;
    if (!old) return false;
    int at = position_in(old, node_input(n, inserts ? 2 : 1), inserts ? old->count : -1, old->count + inserts);
    /* Appending to a list that nothing else reads goes on in the same array, so it may be of any length. */
    if (inserts && at == old->count && n->in[0]->use_count == 1) {
        *list = *old;
        PUSH(cx, *list, n->in[1]);
        return true;
    }
    if (old->count >= LONGEST_RESOLVED) return false;
    for (int i = 0; i <= old->count && at >= 0; i++) {
        if (i == at && inserts) PUSH(cx, *list, n->in[1]);
        if (i < old->count && (i != at || inserts)) PUSH(cx, *list, old->at[i]);
    }
    return at >= 0;
}

static Value *build_joined(Builder *b, const Node *n, Values items) {
    int64_t axis = attr_int(n, "axis");
    Values parts = {0};
    EACH(item, items)
        PUSH(b->cx, parts,
             attr_int(n, "new_axis") ? BUILD(b, ONNX_Unsqueeze, *item, build_ints(b, INTS(axis))) : *item);
    return build(b, ONNX_Concat, parts, ATTRS(int_attr("axis", axis)));
}

static void resolve_reader(PassRun *run, Node *n, const Values *items) {
    Rewrite rw = rewrite_at(run, run->pass, n);
    int at = node_is(n, ONNX_SequenceAt) ? position_in(items, n->in[1], 0, items->count) : -1;
    if (at >= 0) rewrite_replace(&rw, n->out[0], items->at[at]);
    if (node_is(n, ONNX_SequenceLength)) rewrite_replace(&rw, n->out[0], build_int(&rw.b, items->count));
    if (!node_is(n, ONNX_ConcatFromSequence)) {
        rewrite_commit(&rw);
        return;
    }
    rewrite_replace(&rw, n->out[0], build_joined(&rw.b, n, *items));
    if (attr_int(n, "new_axis"))
        rewrite_commit_if_cheaper(&rw);
    else
        rewrite_commit(&rw);
}

/* The sizes of a SplitToSequence's parts; NULL unless their number is known. */
static Value *split_sizes(Builder *b, const Node *n, int axis) {
    Value *split = node_input(n, 1);
    if (split && split->type.rank == 1) return type_length(&split->type) > 0 ? build_cast(b, split, DT_INT64) : NULL;
    Dim size = n->in[0]->type.dims[axis], chunk = split ? type_item(&split->type, 0) : dim_of(1);
    if (!dim_is_number(size) || !dim_is_number(chunk) || chunk.number <= 0 || size.number == 0 ||
        size.number / chunk.number >= LONGEST_RESOLVED || (split && split->type.rank != 0))
        return NULL;
    VEC(int64_t) sizes = {0};
    for (int64_t left = size.number; left > 0; left -= chunk.number)
        PUSH(b->cx, sizes, left < chunk.number ? left : chunk.number);
    return build_ints(b, (Ints){sizes.at, sizes.count});
}

/* What a reader of a SplitToSequence gives, from the parts of a Split; NULL if it needs the sequence itself. */
static Value *read_from_parts(Rewrite *rw, const Node *reader, const Node *split) {
    Builder *b = &rw->b;
    const Node *n = rw->anchor;
    bool squeezes = !node_input(n, 1) && !attr_int(n, "keepdims");
    Values parts = {split->out, split->out_count}, items = {0};
    if (node_is(reader, ONNX_SequenceLength)) return build_int(b, parts.count);
    int at = node_is(reader, ONNX_SequenceAt) ? position_in(&parts, reader->in[1], 0, parts.count) : -1;
    if (at >= 0) parts = (Values){parts.at + at, 1};
    /* A Concat of many parts is no gain in itself. */
    if (at < 0 && (!node_is(reader, ONNX_ConcatFromSequence) || opcode_is_allowed(rw->run, ONNX_SplitToSequence)))
        return NULL;
    EACH(part, parts)
        PUSH(b->cx, items, squeezes ? BUILD(b, ONNX_Squeeze, *part, build_ints(b, INTS(attr_int(n, "axis")))) : *part);
    assert(at < 0 || items.count > 0);
    return at >= 0 ? items.at[0] : build_joined(b, reader, items);
}

static bool only_counted(const Value *sequence) {
    EACH_USE(use, sequence)
        if (!node_is(use->node, ONNX_SequenceLength)) return false;
    return true;
}

/* With the number of parts known, a Split can hand them to the readers directly. */
static void resolve_split(PassRun *run, Node *n) {
    int axis, rank = n->in[0]->type.rank;
    if (rank <= 0 || (only_counted(n->out[0]) && opcode_is_allowed(run, ONNX_SplitToSequence))) return;
    Rewrite rw = rewrite_at(run, run->pass, n);
    Value *sizes = wrap_axis(run->cx, attr_int(n, "axis"), rank, &axis) ? split_sizes(&rw.b, n, axis) : NULL;
    int count = sizes ? type_length(&sizes->type) : 0;
    const Node *split =
        count > 0 && count <= MAX_SEQUENCE_LENGTH
            ? build_node(&rw.b, ONNX_Split, VALUES(n->in[0], sizes), ATTRS(int_attr("axis", axis)), count)
            : NULL;
    EACH_USE(use, n->out[0]) {
        Value *result = split ? read_from_parts(&rw, use->node, split) : NULL;
        if (!result) {
            rewrite_abandon(&rw);
            return;
        }
        rewrite_replace(&rw, use->node->out[0], result);
    }
    rewrite_commit(&rw);
}

static void resolve_optional(PassRun *run, Node *n) {
    const Node *wrapper = made_by(node_input(n, 0), ONNX_Optional);
    if (!wrapper) return;
    Value *held = node_input(wrapper, 0);
    Rewrite rw = rewrite_at(run, run->pass, n);
    rewrite_replace(&rw, n->out[0],
                    node_is(n, ONNX_OptionalGetElement) ? held : build_scalar(&rw.b, DT_BOOL, held != NULL));
    rewrite_commit(&rw);
}

bool resolve_sequences(PassRun *run, Graph *g) {
    Resolver resolver = {run};
    EACH_NODE(n, g) {
        Values list = {0};
        const Values *read = node_input(n, 0) ? contents_of(&resolver, n->in[0]) : NULL;
        if (list_contents(&resolver, n, &list))
            *map_slot_by_address(run->cx, &resolver.contents, n->out[0]) = COPY(run->cx, &list, 1);
        else if (read)
            resolve_reader(run, n, read);
        else if (node_is(n, ONNX_SplitToSequence))
            resolve_split(run, n);
        else if (node_is(n, ONNX_OptionalGetElement) || node_is(n, ONNX_OptionalHasElement))
            resolve_optional(run, n);
        if (!ok(run->cx)) return false;
    }
    return true;
}
