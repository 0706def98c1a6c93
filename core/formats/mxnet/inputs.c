#include "core/formats/mxnet/symbol.h"

enum { FURTHEST_SEARCH = 16, IMAGE_RANK = 4 };

static bool is_any(const char *type, const char *one, const char *other) {
    return same(type, one) || same(type, other);
}

static const Tensor *weights_of(const Symbol *symbol, const SymbolNode *layer) {
    return layer->inputs.count > 1 ? map_get(&symbol->arrays, symbol->nodes.at[layer->inputs.at[1].node].name) : NULL;
}

static bool has_attr(const SymbolNode *node, const char *name) { return attrs_find(node->attrs, name); }

/* The rank that the first layer on its way asks for, or 0. A layer that reads it directly gives axis 1 its size. */
static int guess_shape(const Symbol *symbol, const SymbolNode *variable, int64_t dims[]) {
    const SymbolNode *node = variable;
    for (int step = 0; step < FURTHEST_SEARCH && node->readers.count; step++) {
        node = node->readers.at[0];
        const Tensor *weights = weights_of(symbol, node);
        if (is_any(node->type, "Flatten", "flatten") || is_any(node->type, "Reshape", "reshape")) return 0;
        if (same(node->type, "Embedding")) return 2;
        if (same(node->type, "RNN")) return 3;
        bool dense = is_any(node->type, "FullyConnected", "dense");
        if (!weights || weights->rank < 2 || (!dense && !is_any(node->type, "Convolution", "conv2d"))) continue;
        const Attr *groups = attrs_find(node->attrs, "num_group");
        if (step == 0 && !has_attr(node, "kernel_layout") && !has_attr(node, "groups"))
            dims[1] = weights->dims[1] *
                      (groups && groups->kind == ATTR_INT && groups->i < INT32_MAX && groups->i > 0 ? groups->i : 1);
        return weights->rank;
    }
    return 0;
}

Ints hinted_shape(const SymbolNode *variable) {
    const Attr *hint = attrs_find(variable->attrs, "__shape__");
    return hint && hint->kind == ATTR_INTS && hint->ints.count <= MAX_RANK ? hint->ints : NO_INTS;
}

static int64_t hinted_size(const Symbol *symbol, Ints hint, int axis) {
    if (axis >= hint.count || hint.at[axis] <= 0 || hint.at[axis] > INT32_MAX || symbol->open_axes >> axis & 1)
        return -1;
    return hint.at[axis] << (symbol->doubled_axes >> axis & 1);
}

Value *symbol_input(Import *import, const Symbol *symbol, const SymbolNode *variable, const ReadOptions *options) {
    const Attr *flag = attrs_find(variable->attrs, "__dtype__");
    const Ints *given = given_shape(options, variable->name);
    Ints hint = hinted_shape(variable);
    int64_t dims[MAX_RANK];
    const char *names[MAX_RANK] = {"batch"};
    for (int axis = 0; axis < MAX_RANK; axis++) dims[axis] = hinted_size(symbol, hint, axis);
    int rank = given ? given->count : hint.count ? hint.count : guess_shape(symbol, variable, dims);
    for (int axis = 0; given && axis < rank && axis < MAX_RANK; axis++) dims[axis] = given->at[axis];
    if (!rank) {
        rank = IMAGE_RANK;
        note(import->cx,
             "The input '%s' has no shape in the file, and is taken to have 4 axes; `shapes` can say otherwise.",
             variable->name);
    }
    DType dtype = flag && flag->kind == ATTR_INT ? dtype_of_flag(flag->i) : DT_FLOAT;
    return import_input(import, variable->name, dtype ? dtype : DT_FLOAT, (Ints){dims, rank}, names);
}
