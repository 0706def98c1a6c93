/* Adds blocks, given as columns, back into the image that they slide over. */
#include <assert.h>

#include "core/ops/expect.h"
#include "core/ops/nn/window.h"

enum { COLUMNS, IMAGE_SHAPE, BLOCK_SHAPE };

static bool read_geometry(Ctx *cx, const Node *n, int axes, Window *w) {
    int64_t strides[MAX_SPATIAL], dilations[MAX_SPATIAL], pads[2 * MAX_SPATIAL];
    if (!attr_ints_each(cx, n, "strides", axes, 1, strides) ||
        !attr_ints_each(cx, n, "dilations", axes, 1, dilations) || !attr_ints_each(cx, n, "pads", 2 * axes, 0, pads))
        return false;
    w->rank = axes;
    for (int a = 0; a < axes; a++)
        w->axes[a] = (WindowAxis){
            .stride = strides[a], .dilation = dilations[a], .pad_begin = pads[a], .pad_end = pads[axes + a]};
    return true;
}

static Dim block_places(Ctx *cx, const WindowAxis *axis, Dim image, Dim block) {
    Dim reach = dim_mul(cx, dim_sub(cx, block, dim_of(1)), dim_of(axis->dilation));
    Dim room = dim_sub(cx, dim_add(cx, image, dim_of(axis->pad_begin + axis->pad_end - 1)), reach);
    return dim_add(cx, dim_floor_div(cx, room, dim_of(axis->stride)), dim_of(1));
}

static bool col2im_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int axes = type_length(&in[IMAGE_SHAPE]);
    Window w;
    if (dtype_in(in[COLUMNS].dtype, COMPLEX | ONLY(STRING) | ONLY(BOOL)))
        return fail(cx, E_UNSUPPORTED, "it cannot add %s", dtype_name(in[COLUMNS].dtype));
    if (axes < 0) return true;
    if (!set_rank(cx, &out[0], 2 + (int64_t)axes) || !read_geometry(cx, n, axes, &w) ||
        !expect_shape(cx, &in[BLOCK_SHAPE], SHAPE(dim_of(axes)), "block_shape"))
        return false;
    Dim taps = dim_of(1), places = dim_of(1);
    for (int a = 0; a < axes; a++) {
        Dim image = out[0].dims[2 + a] = type_item(&in[IMAGE_SHAPE], a), block = type_item(&in[BLOCK_SHAPE], a);
        Dim along = block_places(cx, &w.axes[a], image, block);
        if (!expect_at_least(cx, image, 0, "an image size") || !expect_at_least(cx, block, 1, "a block size") ||
            !expect_at_least(cx, along, 1, "the number of blocks along an axis"))
            return false;
        taps = dim_mul(cx, taps, block);
        places = dim_mul(cx, places, along);
    }
    if (in[IMAGE_SHAPE].data && in[BLOCK_SHAPE].data && dim_is_unknown(places))
        return fail(cx, E_BAD_MODEL, "it has more blocks than can be counted");
    out[0].dims[0] = size_at(&in[COLUMNS], 0);
    return expect_shape(cx, &in[COLUMNS], SHAPE(ANY_SIZE, ANY_SIZE, places), "the input") &&
           expect_multiple(cx, size_at(&in[COLUMNS], 1), taps, &out[0].dims[1], "the input's second axis");
}

/* The pixel of a plane that a tap of a block lies on, or -1 in the padding. */
static int64_t pixel_under(const Window *w, int64_t block, int64_t tap) {
    int64_t pixel = 0, stride = 1;
    for (const WindowAxis *axis = w->axes + w->rank; axis-- != w->axes;) {
        assert(axis->output && axis->kernel);
        int64_t place = block % axis->output * axis->stride + tap % axis->kernel * axis->dilation - axis->pad_begin;
        if (place < 0 || place >= axis->input) return -1;
        pixel += place * stride;
        stride *= axis->input;
        block /= axis->output;
        tap /= axis->kernel;
    }
    return pixel;
}

static bool col2im_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Tensor *x = &in[COLUMNS], *y = &out[0];
    Window w = {0};
    if (!read_geometry(cx, n, y->rank - 2, &w)) return false;
    for (int a = 0; a < w.rank; a++) {
        WindowAxis *axis = &w.axes[a];
        axis->input = y->dims[2 + a];
        axis->kernel = tensor_int(&in[BLOCK_SHAPE], a);
        axis->output = block_places(cx, axis, dim_of(axis->input), dim_of(axis->kernel)).number;
    }
    int64_t blocks = x->dims[2], per_plane = x->dims[1] / y->dims[1] * blocks, pixels = tensor_span(y, 2, y->rank);
    memset(y->data, 0, tensor_bytes(y));
    for (int64_t i = 0; i < per_plane; i++) {
        int64_t pixel = pixel_under(&w, i % blocks, i / blocks);
        for (int64_t plane = 0; plane < y->dims[0] * y->dims[1] && pixel >= 0; plane++) {
            if (y->dtype == DT_DOUBLE)
                ((double *)y->data)[plane * pixels + pixel] += ((double *)x->data)[plane * per_plane + i];
            else
                ((uint64_t *)y->data)[plane * pixels + pixel] += ((uint64_t *)x->data)[plane * per_plane + i];
        }
    }
    return true;
}

const OpDef col2im_ops[] = {
    {.name = "Col2Im",
     .since = 18,
     .types = PLAIN_TYPES | ONLY(BFLOAT16),
     .operands = OPERANDS({"input"}, {"image_shape", ONLY(INT64)}, {"block_shape", ONLY(INT64)}),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("strides", INTS), OPTIONAL_ATTR("pads", INTS), OPTIONAL_ATTR("dilations", INTS)),
     .flags = OP_FLOATS_AS_DOUBLE | OP_INTEGERS_AS_INT64,
     .shape = col2im_shape,
     .eval = col2im_eval},
    {0},
};
