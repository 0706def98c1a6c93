#include "core/types/layout.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

enum { LARGEST_BLOCK = 4096 };

static bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
static bool is_small(char c) { return c >= 'a' && c <= 'z'; }
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static char small(char capital) { return (char)(capital - 'A' + 'a'); }

int layout_find(const Layout *layout, char letter, bool block) {
    for (int i = 0; i < layout->rank; i++)
        if (layout->axes[i].letter == letter && (layout->axes[i].block > 0) == block) return i;
    return -1;
}

/* The first axis that repeats, or that is a block of nothing; -1 if there is none. */
static int first_invalid(const Layout *layout) {
    for (int i = 0; i < layout->rank; i++) {
        LayoutAxis axis = layout->axes[i];
        if (layout_find(layout, axis.letter, axis.block) != i || layout_find(layout, axis.letter, false) < 0) return i;
    }
    return -1;
}

bool layout_is_valid(const Layout *layout) { return first_invalid(layout) < 0; }

/* Each of these returns what is wrong, or NULL. */
static const char *parse_axis(Ctx *cx, const char **text, LayoutAxis *axis) {
    char *end = (char *)*text;
    long long block = is_digit(**text) ? strtoll(*text, &end, 10) : -1;
    if (block >= 0 && !is_small(*end)) return "a block's size must be followed by a small letter, as in 16c";
    if (block == 0 || block > LARGEST_BLOCK) return format(cx, "a block's size must be from 1 to %d", LARGEST_BLOCK);
    if (block < 0 && is_small(*end)) return "an axis is a capital letter; a small one needs a block's size, as in 16c";
    if (block < 0 && !is_capital(*end)) return "it may hold only letters and the sizes of blocks";
    *axis = block < 0 ? (LayoutAxis){*end} : (LayoutAxis){(char)(*end - 'a' + 'A'), (int)block};
    *text = end + 1;
    return NULL;
}

static const char *parse_sizes(const char *text, Layout *layout) {
    for (char *end; *text; text = end) {
        int block = text[0] == ' ' ? layout_find(layout, text[1], true) : -1;
        if (block < 0 || text[2] != '=' || !is_digit(text[3])) return "only sizes such as C=20 may follow a space";
        if ((layout->axes[block].size = strtoll(text + 3, &end, 10)) > MAX_TENSOR_BYTES) return "a size is too large";
    }
    return NULL;
}

static const char *parse(Ctx *cx, const char *text, Layout *layout) {
    *layout = (Layout){0};
    while (*text && *text != ' ') {
        if (layout->rank == MAX_RANK) return format(cx, "it has more than %d axes", MAX_RANK);
        const char *fault = parse_axis(cx, &text, &layout->axes[layout->rank++]);
        if (fault) return fault;
    }
    if (layout->rank == 0) return "it is empty";
    if (layout_is_valid(layout)) return parse_sizes(text, layout);
    LayoutAxis bad = layout->axes[first_invalid(layout)];
    if (layout_find(layout, bad.letter, false) < 0)
        return format(cx, "it has a block of %c, but no %c", bad.letter, bad.letter);
    return format(cx, "it has %c twice", bad.block ? small(bad.letter) : bad.letter);
}

bool layout_parse(Ctx *cx, const char *text, Layout *layout) {
    const char *fault = parse(cx, text, layout);
    return !fault || fail(cx, E_USAGE, "'%.60s' is not a layout: %s", text, fault);
}

const char *layout_text(Ctx *cx, const Layout *layout) {
    Text text = {0};
    for (const LayoutAxis *axis = layout->axes; axis < layout->axes + layout->rank; axis++) {
        if (axis->block) text_printf(cx, &text, "%d", axis->block);
        text_printf(cx, &text, "%c", axis->block ? small(axis->letter) : axis->letter);
    }
    return text_string(&text);
}

const char *layout_record(Ctx *cx, const Layout *layout) {
    const char *record = layout_text(cx, layout);
    for (const LayoutAxis *axis = layout->axes; axis < layout->axes + layout->rank; axis++)
        if (axis->block) record = format(cx, "%s %c=%" PRId64, record, axis->letter, axis->size);
    return record;
}

Layout layout_of_letters(const char *letters) {
    Layout layout = {0};
    while (*letters) layout.axes[layout.rank++].letter = *letters++;
    return layout;
}

bool layout_is_blocked(const Layout *layout) {
    for (int i = 0; i < layout->rank; i++)
        if (layout->axes[i].block) return true;
    return false;
}

bool layout_is_padded(const Layout *layout) {
    for (int i = 0; i < layout->rank; i++)
        if (layout_axis_is_padded(layout->axes[i])) return true;
    return false;
}

bool layout_equal(const Layout *a, const Layout *b) {
    for (int i = 0; i < a->rank && a->rank == b->rank; i++)
        if (a->axes[i].letter != b->axes[i].letter || a->axes[i].block != b->axes[i].block) return false;
    return a->rank == b->rank;
}

static uint32_t letter_set(const Layout *layout) {
    uint32_t set = 0;
    for (int i = 0; i < layout->rank; i++) set |= 1U << (layout->axes[i].letter - 'A');
    return set;
}

bool layout_same_letters(const Layout *a, const Layout *b) { return letter_set(a) == letter_set(b); }

bool layout_alike(const Layout *a, const Layout *b) {
    for (int i = 0; i < a->rank && a->rank == b->rank; i++) {
        LayoutAxis one = a->axes[i], other = b->axes[i];
        if (one.block != other.block || one.size != other.size ||
            layout_find(a, one.letter, false) != layout_find(b, other.letter, false))
            return false;
    }
    return a->rank == b->rank;
}

Layout layout_renamed(const Layout *layout, const Layout *old, const Layout *new) {
    Layout renamed = *layout;
    for (int i = 0; i < layout->rank; i++)
        renamed.axes[i].letter = new->axes[layout_find(old, layout->axes[i].letter, false)].letter;
    return renamed;
}

static int64_t blocks_in(LayoutAxis axis) { return (axis.size + axis.block - 1) / axis.block; }

bool layout_fit(Layout *layout, const Type *t) {
    if (t->kind != KIND_TENSOR || t->optional || t->rank != layout->rank || t->rank == 0) return false;
    for (int i = 0; i < layout->rank; i++) {
        LayoutAxis *axis = &layout->axes[i];
        if (!axis->block) continue;
        Dim block = t->dims[i], count = t->dims[layout_find(layout, axis->letter, false)];
        if (!dim_is_number(block) || !dim_is_number(count) || block.number < 1 || block.number > LARGEST_BLOCK ||
            count.number < 1 || count.number > MAX_TENSOR_BYTES)
            return false;
        if (block.number == axis->block && count.number == blocks_in(*axis)) continue;
        if (layout_axis_is_padded(*axis) && block.number * count.number != 1) return false;
        axis->block = (int)block.number;
        axis->size = block.number * count.number;
    }
    return true;
}

Dim layout_size(const Layout *layout, const Type *t, char letter) {
    int block = layout_find(layout, letter, true);
    return block >= 0 ? dim_of(layout->axes[block].size) : t->dims[layout_find(layout, letter, false)];
}

bool layout_take_sizes(Layout *to, const Layout *from, const Type *t) {
    for (LayoutAxis *axis = to->axes; axis < to->axes + to->rank; axis++) {
        if (!axis->block) continue;
        Dim size = layout_size(from, t, axis->letter);
        if (!dim_is_number(size) || size.number < 1 || size.number > MAX_TENSOR_BYTES) return false;
        axis->size = size.number;
    }
    return true;
}

Type converted_type(const Conversion *conversion, const Type *t) {
    const Layout *to = &conversion->to;
    Type converted = type_tensor(t->dtype, to->rank);
    for (int i = 0; i < to->rank; i++) {
        int block = layout_find(to, to->axes[i].letter, true);
        if (block < 0)
            converted.dims[i] = layout_size(&conversion->from, t, to->axes[i].letter);
        else
            converted.dims[i] = dim_of(block == i ? to->axes[i].block : blocks_in(to->axes[block]));
    }
    return converted;
}

/* Where the positions along one letter lie in a tensor. */
typedef struct {
    int64_t block, block_stride, stride; /* in bytes */
} Placement;

static Placement placement_of(const Layout *layout, const Tensor *t, char letter) {
    int own = layout_find(layout, letter, false), block = layout_find(layout, letter, true);
    int64_t size = (int64_t)dtype_size(t->dtype), stride = tensor_span(t, own + 1, t->rank) * size;
    if (block < 0) return (Placement){INT64_MAX, 0, stride};
    return (Placement){t->dims[block], stride, tensor_span(t, block + 1, t->rank) * size};
}

static int64_t offset_of(Placement place, int64_t position) {
    if (position < place.block) return position * place.stride;
    return position / place.block * place.block_stride + position % place.block * place.stride;
}

typedef struct {
    int64_t size;
    Placement from, to;
} Letter;

static void repack_letters(const Letter *letter, const Letter *last, const char *from, char *to, size_t element_size) {
    for (int64_t position = 0; position < letter->size; position++) {
        const char *source = from + offset_of(letter->from, position);
        char *target = to + offset_of(letter->to, position);
        if (letter < last)
            repack_letters(letter + 1, last, source, target, element_size);
        else if (element_size == sizeof(float))
            memcpy(target, source, sizeof(float));
        else
            memcpy(target, source, element_size);
    }
}

void tensor_repack(const Conversion *conversion, const Tensor *from, Tensor *to) {
    Type type = type_of_tensor(from);
    Letter letters[MAX_RANK];
    int count = 0;
    for (const LayoutAxis *axis = conversion->to.axes; axis < conversion->to.axes + to->rank; axis++)
        if (!axis->block)
            letters[count++] = (Letter){layout_size(&conversion->from, &type, axis->letter).number,
                                        placement_of(&conversion->from, from, axis->letter),
                                        placement_of(&conversion->to, to, axis->letter)};
    if (tensor_count(to) == 0) return;
    if (layout_is_padded(&conversion->to) && to->dtype != DT_STRING) memset(to->data, 0, tensor_bytes(to));
    assert(count > 0);
    repack_letters(letters, letters + count - 1, from->data, to->data, dtype_size(to->dtype));
}
