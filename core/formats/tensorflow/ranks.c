/* TensorFlow lets an input have any rank, and ONNX does not, so the rank is worked out from the graph.
 *
 * Most operators fix a rank, or the difference between two. Tensors that are tied in this way form a set, in which
 * each knows how many more axes it has than the set's leader. With y = Conv2D(ExpandDims(ExpandDims(x))), x has two
 * fewer than a tensor of rank 4. Only broadcasting is looser, and there the likeliest reading is chosen last. */
#include "core/formats/tensorflow/ops.h"

enum { MOST_SWEEPS = 8 };

typedef struct Rank {
    struct Rank *leader; /* NULL for a leader */
    int more;
    bool constant; /* it depends on no input */

    /* A leader speaks for its set. */
    int members, rank, least;
    bool shaped;  /* an operator that is not elementwise reads or makes a member */
    bool guessed; /* the rank is a choice */
} Rank;

typedef VEC(Rank *) RankList;

typedef struct {
    const TfNode *node;
    Rank *operands[2], *result;
} Broadcast;

struct Ranks {
    Translator *t;
    Ctx *cx;
    Map by_node; /* a RankList, by port */
    Map signatures, visited;
    VEC(const TfGraph *) graphs;
    VEC(Broadcast) broadcasts;
    bool guessing;
};

/* The ranks of the operands, then `>` and those of the results. `a` is any rank and `b` one more; `.` is free,
 * and `*` repeats the one before. The operators that need their constants are in `tie_by_values`. */
static const struct {
    const char *signature, *ops;
} signatures[] = {
    {"a>a", "Identity RefIdentity StopGradient PreventGradient Snapshot CheckNumerics EnsureShape Enter RefEnter Exit "
            "NextIteration ReadVariableOp PlaceholderWithDefault ZerosLike OnesLike Print TensorListFromTensor "
            "TensorListStack Dequantize FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel ClipByValue"},
    {"b>b", "Softmax LogSoftmax Cumsum Cumprod ReverseV2 ReverseSequence Roll TensorScatterUpdate TensorScatterAdd "
            "TensorScatterSub TensorScatterMax TensorScatterMin MatrixBandPart MatrixSetDiag MatrixSetDiagV2 "
            "MatrixSetDiagV3"},
    {"b1>b", "BiasAdd BiasAddV1 Tile SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin"},
    {"b2>b", "Pad PadV2 MirrorPad"},
    {"b11>b", "Slice SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN"},
    {"b12>b", "SpaceToBatchND BatchToSpaceND"},
    {"b0>b*", "TopK TopKV2"},
    {"b10>b*", "SplitV"},
    {"0b>b*", "Split"},
    {"0b*>b", "Concat"},
    {"a*>a", "AddN AccumulateNV2"},
    {"a*>a0", "Merge"},
    {"a0>aa", "Switch RefSwitch"},
    {".aa>a", "Select"},
    {"a*>b", "Pack MatrixDiag"},
    {"a.>b", "ExpandDims"},
    {"a000>b", "OneHot"},
    {"b>a*", "Unpack"},
    {"b0>a", "ArgMax ArgMin TensorListGetItem MatrixDiagPart"},
    {"b0a>b", "TensorListSetItem"},
    {"..b>a", "TensorArrayReadV3"},
    {"..ab>b", "TensorArrayWriteV3"},
    {"..bb>b", "TensorArrayScatterV3"},
    {"..b>b", "TensorArrayGatherV3"},
    {"0>0", "LoopCond"},
    {"000>1", "Range LinSpace"},
    {".>0", "Size Rank"},
    {".>1", "Shape"},
    {".>2", "Where"},
    {"1>11", "Unique"},
    {"22>2", "MatMul"},
    {"44>4", "Conv2D DepthwiseConv2dNative"},
    {"55>5", "Conv3D"},
    {"144>4", "Conv2DBackpropInput"},
    {"155>5", "Conv3DBackpropInputV2"},
    {"43>4", "Dilation2D"},
    {"41*>44", "MaxPool MaxPoolV2 MaxPoolWithArgmax AvgPool LRN DepthToSpace SpaceToDepth ExtractImagePatches "
               "ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea"},
    {"5>5", "MaxPool3D AvgPool3D ExtractVolumePatches"},
    {"4211>4", "CropAndResize"},
    {"210*>1", "NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5"},
    {"22221*>2*", "LSTMBlockCell GRUBlockCell"},
    {"032221*>3*", "BlockLSTM BlockLSTMV2"},
    {"0>20", "DecodeWav"},
    {"2>3", "AudioSpectrogram"},
    {"30>3", "Mfcc"},
    {"0>3", "DecodeJpeg DecodePng DecodeBmp"},
};

/* Sets */

static Rank *rank_new(Ctx *cx) { return COPY(cx, (&(Rank){.members = 1, .rank = RANK_UNKNOWN}), 1); }

static Rank *rank_at(Ranks *r, Port port) {
    void **slot = map_slot_by_address(r->cx, &r->by_node, port.node);
    RankList *ports = *slot ? *slot : (*slot = NEW(r->cx, RankList, 1));
    while (ports->count <= port.index) PUSH(r->cx, *ports, NULL);
    return ports->at[port.index] ? ports->at[port.index] : (ports->at[port.index] = rank_new(r->cx));
}

static Rank *leader_of(Rank *x, int *more) {
    for (*more = 0; x->leader; x = x->leader) *more += x->more;
    return x;
}

static Rank *set_of(Rank *x) { return leader_of(x, &(int){0}); }

static int known(Rank *x) {
    int more;
    const Rank *leader = leader_of(x, &more);
    return leader->rank == RANK_UNKNOWN ? RANK_UNKNOWN : leader->rank + more;
}

static int least_of(Rank *x) {
    int more;
    return leader_of(x, &more)->least + more;
}

static void at_least(Rank *x, int64_t rank) {
    int more;
    Rank *leader = leader_of(x, &more);
    if (rank >= 0 && rank <= MAX_RANK && rank - more > leader->least) leader->least = (int)rank - more;
}

/* A contradiction is left for the translation to name. */
static void fix(const Ranks *r, Rank *x, int64_t rank) {
    int more;
    Rank *leader = leader_of(x, &more);
    if (leader->rank != RANK_UNKNOWN || rank < 0 || rank > MAX_RANK || rank - more < leader->least) return;
    leader->rank = (int)rank - more;
    leader->guessed = r->guessing;
}

/* Says that `x` has `more` axes than `base`. */
static void tie(const Ranks *r, Rank *x, Rank *base, int64_t more) {
    int x_more, base_more;
    Rank *joining = leader_of(x, &x_more), *leader = leader_of(base, &base_more);
    more += base_more - x_more;
    if (joining == leader || more < -MAX_RANK || more > MAX_RANK) return;
    if (joining->rank != RANK_UNKNOWN && leader->rank != RANK_UNKNOWN) return;
    if (joining->members > leader->members) {
        tie(r, leader, joining, -more);
        return;
    }
    Rank before = *joining;
    joining->leader = leader;
    joining->more = (int)more;
    leader->members += before.members;
    leader->shaped |= before.shaped;
    at_least(joining, before.least);
    if (before.rank != RANK_UNKNOWN) fix(r, joining, before.rank);
    leader->guessed |= before.guessed || r->guessing;
}

/* What each operator says */

static void tie_symbol(Ranks *r, Rank *x, char symbol, Rank *a) {
    if (symbol >= '0' && symbol <= '9') fix(r, x, symbol - '0');
    if (symbol == 'a' || symbol == 'b') tie(r, x, a, symbol - 'a');
}

static char symbol_at(const char *symbols, int index) {
    int count = (int)strcspn(symbols, "*>");
    return (char)(index < count ? symbols[index] : symbols[count] == '*' ? symbols[count - 1] : '.');
}

static void tie_by_signature(Ranks *r, TfNode *node, const char *signature) {
    Rank *a = rank_new(r->cx);
    for (int i = 0; i < node->in.count; i++) tie_symbol(r, rank_at(r, node->in.at[i]), symbol_at(signature, i), a);
    for (int i = 0, count = tf_output_count(node); i < count || i < 2; i++)
        tie_symbol(r, rank_at(r, (Port){node, i}), symbol_at(strchr(signature, '>') + 1, i), a);
}

/* How many items a list of sizes or axes has, or a list of pairs; -1 if that is not plain to see. */
static int64_t length_of(Port list) {
    const TfNode *node = tf_origin(list).node;
    if (tf_is(node, "Pack") && !tf_attr(node, "axis")->i) return node->in.count;
    const Tf__Tensor *tensor = tf_is(node, "Const") ? tf_attr(node, "value")->tensor : NULL;
    if (!tensor) return -1;
    return tensor->tensor_shape && tensor->tensor_shape->n_dim ? tensor->tensor_shape->dim[0]->size : 1;
}

/* The tensor whose shape this is; NULL if it is something else. */
static Rank *measured_by(Ranks *r, Port list) {
    const TfNode *node = tf_origin(list).node;
    return tf_is(node, "Shape") && node->in.count ? rank_at(r, node->in.at[0]) : NULL;
}

static void one_item_per_axis(Ranks *r, Rank *x, Port list) {
    Rank *measured = measured_by(r, list);
    if (measured) tie(r, x, measured, 0);
    if (length_of(list) >= 0) fix(r, x, length_of(list));
}

static void has_axes(Rank *x, Ints axes) {
    EACH(axis, axes)
        if (*axis > -MAX_RANK && *axis < MAX_RANK) at_least(x, *axis < 0 ? -*axis : *axis + 1);
}

static void tie_strided_slice(Ranks *r, const TfNode *node, Rank *x, Rank *y) {
    int added = __builtin_popcountll(tf_attr(node, "new_axis_mask")->i);
    tie(r, y, x, added - __builtin_popcountll(tf_attr(node, "shrink_axis_mask")->i));
    int64_t length = length_of(node->in.at[1]);
    if (length > 0) at_least(x, length - added - (tf_attr(node, "ellipsis_mask")->i != 0));
    Rank *measured = measured_by(r, node->in.at[0]);
    if (measured && tf_attr(node, "shrink_axis_mask")->i) has_axes(measured, tf_integers(r->cx, node->in.at[1]));
}

static void tie_einsum(Ranks *r, TfNode *node) {
    char *equation = str_copy(r->cx, proto_str(tf_attr(node, "equation")->s)), *result = strstr(equation, "->");
    if (!result) return;
    *result = '\0';
    for (int i = 0; i <= node->in.count && (equation || i == node->in.count); i++) {
        const char *labels = i < node->in.count ? strsep(&equation, ",") : result + strlen("->");
        Rank *x = rank_at(r, i < node->in.count ? node->in.at[i] : (Port){node});
        if (strstr(labels, "..."))
            at_least(x, (int64_t)(strlen(labels) - strlen("...")));
        else
            fix(r, x, (int64_t)strlen(labels));
    }
}

static bool is_any(const TfNode *node, const char *ops) { return is_listed(node->op, ops); }

static void tie_one_operand(Ranks *r, const TfNode *node, Rank *x, Rank *y) {
    const Tf__List *squeezed = tf_attr(node, "squeeze_dims")->list;
    if (squeezed && squeezed->n_i) {
        tie(r, x, y, (int64_t)squeezed->n_i);
        has_axes(x, (Ints){squeezed->i, (int)squeezed->n_i});
    }
    if (is_any(node, "Fill RandomUniform RandomStandardNormal TruncatedNormal Conv2DBackpropInput"))
        one_item_per_axis(r, y, node->in.at[0]);
    if (is_any(node, "FusedBatchNorm*")) {
        tie(r, y, x, 0);
        fix(r, x, tf_attr(node, "data_format")->s.len == strlen("NDHWC") ? 5 : 4);
    }
    if (is_any(node, "Pack Unpack")) has_axes(tf_is(node, "Pack") ? y : x, INTS(tf_attr(node, "axis")->i));
    if (tf_is(node, "Unpack") && measured_by(r, node->in.at[0]))
        fix(r, measured_by(r, node->in.at[0]), tf_attr(node, "num")->i);
}

/* `rows` has one row for each element of `ids`, and the result has them along one axis. */
static void tie_rows(Ranks *r, Port rows, Port ids, Rank *y) {
    int rank = known(rank_at(r, ids));
    if (rank != RANK_UNKNOWN) tie(r, rank_at(r, rows), y, rank - 1);
}

/* The last axis of the indices says how many axes of `x` they take. */
static void tie_gather_nd(Ranks *r, Port indices, Rank *x, Rank *y) {
    const Tf__Tensor *tensor = tf_attr(tf_origin(indices).node, "value")->tensor;
    Ints dims = tf_dims(r->cx, tensor ? tensor->tensor_shape : NULL);
    int64_t taken = dims.count > 0 ? dims.at[dims.count - 1] : -1;
    if (taken < 0 || taken > MAX_RANK) return;
    at_least(x, taken);
    tie(r, y, x, dims.count - 1 - taken);
}

static void tie_by_values(Ranks *r, TfNode *node, Rank *x, Rank *y) {
    Port second = node->in.at[1], last = node->in.at[node->in.count - 1];
    if (is_any(node, "Transpose ConcatV2")) tie(r, y, x, 0);
    if (is_any(node, "Transpose Tile Slice Pad PadV2 MirrorPad Reshape BroadcastTo")) one_item_per_axis(r, y, second);
    if (is_any(node, "ArgMax ArgMin Cumsum Cumprod ReverseV2 ConcatV2 SplitV Roll"))
        has_axes(x, tf_integers(r->cx, last));
    if (is_any(node, "ExpandDims")) has_axes(y, tf_integers(r->cx, second));
    if (is_any(node, "Split Concat")) has_axes(y, tf_integers(r->cx, node->in.at[0]));
    if (is_any(node, "SpaceToBatchND BatchToSpaceND") && length_of(second) < MAX_RANK)
        at_least(x, length_of(second) + 1);
    if (is_any(node, "StridedSlice")) tie_strided_slice(r, node, x, y);
    if (is_any(node, "ConcatV2"))
        for (int i = 1; i < node->in.count - 1; i++) tie(r, rank_at(r, node->in.at[i]), x, 0);
    if (is_any(node, "Sum Mean Max Min Prod All Any EuclideanNorm")) {
        has_axes(x, tf_integers(r->cx, second));
        int64_t count = tf_attr(node, "keep_dims")->b ? 0 : length_of(second);
        if (count >= 0 && count <= MAX_RANK) tie(r, x, y, count);
    }
    if (is_any(node, "Gather GatherV2 ResourceGather") && !tf_attr(node, "batch_dims")->i) {
        Rank *indices = rank_at(r, second);
        has_axes(x, node->in.count > 2 ? tf_integers(r->cx, last) : INTS(0));
        if (known(x) != RANK_UNKNOWN) tie(r, y, indices, known(x) - 1);
        if (known(indices) != RANK_UNKNOWN) tie(r, y, x, known(indices) - 1);
    }
    if (is_any(node, "GatherNd")) tie_gather_nd(r, second, x, y);
    for (int i = 0; is_any(node, "DynamicPartition UnsortedSegment*") && i < tf_output_count(node); i++)
        tie_rows(r, node->in.at[0], second, rank_at(r, (Port){node, i}));
    for (int i = 0; is_any(node, "DynamicStitch ParallelDynamicStitch") && i < node->in.count / 2; i++)
        tie_rows(r, node->in.at[node->in.count / 2 + i], node->in.at[i], y);
    if (is_any(node, "BatchMatMul*")) {
        at_least(x, 2);
        at_least(rank_at(r, second), 2);
        PUSH(r->cx, r->broadcasts, (Broadcast){node, {x, rank_at(r, second)}, y});
    }
}

/* A function's arguments and results are the call's own, from the operand `first` on. */
static void tie_call(Ranks *r, TfNode *node, const char *attr, int first, bool gives_results) {
    if (attr ? !tf_attr(node, attr)->func : !map_get(&r->t->function_messages, node->op)) return;
    const TfGraph *function = tf_function(r->t, node, attr, node->in.count - first);
    if (!function) {
        forgive(r->cx); /* the outputs may not need it */
        return;
    }
    for (int i = 0; i < function->arguments.count; i++) {
        Rank *argument = rank_at(r, (Port){function->arguments.at[i]}), *given = rank_at(r, node->in.at[first + i]);
        tie(r, argument, given, 0);
        argument->constant = given->constant;
    }
    for (int i = 0; gives_results && i < function->results.count; i++)
        tie(r, rank_at(r, (Port){node, i}), rank_at(r, function->results.at[i]), 0);
    if (!map_get_by_address(&r->visited, function)) PUSH(r->cx, r->graphs, function);
    *map_slot_by_address(r->cx, &r->visited, function) = node;
}

/* Whether the node calls any function. */
static bool tie_calls(Ranks *r, TfNode *node) {
    const Mapping *mapping = import_mapping(r->t->import, node->op);
    if (mapping && (mapping->translate || mapping->variant == FLOW_PASS || mapping->variant == FLOW_JOIN)) return false;
    tie_call(r, node, mapping ? "f" : NULL, 0, true);
    if (!mapping) return map_get(&r->t->function_messages, node->op);
    if (mapping->variant == FLOW_IF && node->in.count) {
        fix(r, rank_at(r, node->in.at[0]), 0);
        tie_call(r, node, "then_branch", 1, true);
        tie_call(r, node, "else_branch", 1, true);
    }
    for (int i = 0; mapping->variant == FLOW_WHILE && i < node->in.count; i++)
        tie(r, rank_at(r, (Port){node, i}), rank_at(r, node->in.at[i]), 0);
    tie_call(r, node, "body", 0, true);
    tie_call(r, node, "cond", 0, false);
    return true;
}

static void tie_source(Ranks *r, TfNode *node, Rank *y) {
    const Tf__Tensor *tensor = tf_attr(node, "value")->tensor;
    y->constant = !starts_with(node->op, "Placeholder");
    if (tensor) fix(r, y, tensor->tensor_shape ? (int64_t)tensor->tensor_shape->n_dim : 0);
    if (y->constant && tf_attr(node, "shape")->shape) fix(r, y, tf_dims(r->cx, tf_attr(node, "shape")->shape).count);
    if (!y->constant) fix(r, y, tf_stated_dims(r->t, node->name, (Port){node}, NULL).count);
}

static void tie_node(Ranks *r, TfNode *node) {
    if (!node->def || tie_calls(r, node)) return;
    Rank *y = rank_at(r, (Port){node});
    if (!node->in.count) {
        tie_source(r, node, y);
        return;
    }
    y->constant = true;
    EACH(input, node->in) y->constant &= rank_at(r, *input)->constant;
    const Mapping *mapping = import_mapping(r->t->import, node->op);
    const char *signature = map_get(&r->signatures, node->op);
    bool elementwise = mapping && tf_is_elementwise(mapping);
    Rank *x = rank_at(r, node->in.at[0]);
    if (signature)
        tie_by_signature(r, node, signature);
    else if (elementwise && node->in.count == 1)
        tie(r, y, x, 0);
    else if (elementwise)
        PUSH(r->cx, r->broadcasts,
             (Broadcast){
                 node, {rank_at(r, node->in.at[node->in.count - 2]), rank_at(r, node->in.at[node->in.count - 1])}, y});
    if (tf_is(node, "BiasAdd")) at_least(x, 2);
    if (tf_is(node, "Einsum")) tie_einsum(r, node);
    tie_one_operand(r, node, x, y);
    if (node->in.count > 1) tie_by_values(r, node, x, y);
    if (!elementwise && !(signature && same(signature, "a>a")) && !is_any(node, "Switch Merge"))
        set_of(x)->shaped = set_of(y)->shaped = true;
}

/* A list is stated to be a scalar, but counts here as its stacked items, so these shapes come last. */
static void tie_stated(Ranks *r, const TfGraph *graph) {
    EACH(node, graph->nodes) {
        const Tf__List *shapes = tf_attr(*node, "_output_shapes")->list;
        for (size_t i = 0; shapes && i < shapes->n_shape && i < MAX_TF_PARTS; i++)
            if (shapes->shape[i]->n_dim) fix(r, rank_at(r, (Port){*node, (int)i}), (int64_t)shapes->shape[i]->n_dim);
    }
}

/* Broadcasting */

/* The result has the higher of the two ranks. */
static void deduce(Ranks *r, const Broadcast *b) {
    for (int i = 0; i < 2; i++) {
        Rank *one = b->operands[i], *other = b->operands[!i];
        int rank = known(one);
        at_least(b->result, rank == RANK_UNKNOWN ? least_of(one) : rank);
        bool outranked =
            rank != RANK_UNKNOWN && (rank <= least_of(other) || rank <= known(other) || rank < known(b->result));
        if (outranked || known(b->result) == 0 || (set_of(one) == set_of(other) && least_of(one) <= least_of(other)))
            tie(r, b->result, other, 0);
    }
}

static void deduce_all(Ranks *r) {
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++)
        for (int i = 0; i < r->broadcasts.count; i++)
            deduce(r, &r->broadcasts.at[sweep % 2 ? r->broadcasts.count - 1 - i : i]);
}

/* An operand that is still open is taken to have all the axes of the result. */
static void assume_full(Ranks *r, const Broadcast *b) {
    for (int i = 0; i < 2; i++)
        if (known(b->operands[i]) == RANK_UNKNOWN) tie(r, b->operands[i], b->result, 0);
    deduce(r, b);
}

static bool may_be_scalar(Rank *x) { return !set_of(x)->shaped && known(x) == RANK_UNKNOWN && !least_of(x); }

/* tf.random.uniform stretches and shifts its numbers, under a name that says so. */
static bool is_random(const TfNode *node) { return is_any(node, "Random*") || strstr(node->name, "random_uniform"); }

/* An input that only elementwise operators see is a scalar, like a dropout rate, if it scales a computed tensor or
 * meets random numbers. */
static void assume_scalar(Ranks *r, const Broadcast *b) {
    for (int i = 0; i < 2; i++) {
        Rank *other = b->operands[!i];
        const TfNode *maker = tf_origin(b->node->in.at[b->node->in.count - 1 - i]).node;
        bool scales = is_any(b->node, "Mul Div RealDiv") && set_of(other)->shaped && !other->constant &&
                      !is_any(maker, "Placeholder*");
        if (may_be_scalar(b->operands[i]) && (scales || is_random(maker))) fix(r, b->operands[i], 0);
    }
}

static bool is_named_like_a_scalar(const char *name) {
    static const char *const words[] = {"keep_prob", "dropout", "rate", "training", "phase"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcasestr(name, words[i])) return true;
    return false;
}

static void settle_broadcasts(Ranks *r) {
    deduce_all(r);
    r->guessing = true;
    EACH(b, r->broadcasts)
        if (b->operands[0]->constant || b->operands[1]->constant) assume_full(r, b);
    EACH(node, r->t->graph->nodes) {
        Rank *x = rank_at(r, (Port){*node});
        if (is_any(*node, "Placeholder*") && may_be_scalar(x) && is_named_like_a_scalar((*node)->name)) fix(r, x, 0);
    }
    EACH(graph, r->graphs)
        EACH(node, (*graph)->nodes) /* tf.cond squeezes a condition of unknown rank */
            if (tf_is(*node, "Squeeze") && (*node)->in.count && !known(rank_at(r, (Port){*node})))
                fix(r, rank_at(r, (*node)->in.at[0]), 0);
    EACH(b, r->broadcasts) assume_scalar(r, b);
    deduce_all(r);
    EACH(b, r->broadcasts) assume_full(r, b);
}

/* The main graph without its training, whose operators would say how the labels are used and not the inputs. */
static const TfGraph *needed_part(const Translator *t) {
    Ctx *cx = t->cx;
    Map needed = {0};
    Ports pending = {COPY(cx, t->ends.at, t->ends.count), t->ends.count, t->ends.count};
    while (pending.count) {
        TfNode *node = pending.at[--pending.count].node;
        if (map_get_by_address(&needed, node)) continue;
        *map_slot_by_address(cx, &needed, node) = node;
        EACH(input, node->in) PUSH(cx, pending, *input);
    }
    TfGraph *part = NEW(cx, TfGraph, 1);
    EACH(node, t->graph->nodes)
        if (map_get_by_address(&needed, *node)) PUSH(cx, part->nodes, *node);
    return part;
}

static Ranks *solve(Translator *t) {
    Ctx *cx = t->cx;
    Ranks *r = COPY(cx, (&(Ranks){t, cx}), 1);
    for (int i = 0; i < COUNT_OF(signatures); i++)
        for (char *ops = str_copy(cx, str_of(signatures[i].ops)); ops;)
            map_put(cx, &r->signatures, strsep(&ops, " "), signatures[i].signature);
    PUSH(cx, r->graphs, needed_part(t));
    for (int i = 0; i < r->graphs.count && in_time(cx); i++) {
        const TfGraph *graph = r->graphs.at[i];
        EACH(node, graph->nodes) tie_node(r, *node);
    }
    EACH(graph, r->graphs) tie_stated(r, *graph);
    settle_broadcasts(r);
    return r;
}

/* What is left open is a list if only elementwise operators see it, and else a batch of lists. */
int tf_rank_of(Translator *t, Port port, bool *chosen) {
    if (!t->ranks) t->ranks = solve(t);
    Rank *x = rank_at(t->ranks, port);
    at_least(x, set_of(x)->shaped ? 2 : 1);
    fix(t->ranks, x, least_of(x));
    *chosen = set_of(x)->guessed;
    return known(x) < 0 || known(x) > MAX_RANK ? 1 : known(x);
}
