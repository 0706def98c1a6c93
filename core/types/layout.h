/* What each axis of a tensor means. A capital letter names an axis, and a number with a small letter is a block split
 * off it: NCHW16c has the shape [N, C/16, H, W, 16]. A size that the block does not divide is padded with zeros. */
#pragma once

#include "core/types/type.h"

typedef struct {
    char letter;  /* always the capital */
    int block;    /* 0 unless this is a block */
    int64_t size; /* for a block: the unpadded size of the whole axis, or 0 while that is not known */
} LayoutAxis;

/* Rank 0 is no layout. */
typedef struct {
    int rank;
    LayoutAxis axes[MAX_RANK];
} Layout;

/* Reads "NCHW16c", or a record such as "NCHW16c C=20". A malformed one is E_USAGE, with the reason. */
bool layout_parse(Ctx *cx, const char *text, Layout *layout);
const char *layout_text(Ctx *cx, const Layout *layout);
/* The text with the unpadded sizes. */
const char *layout_record(Ctx *cx, const Layout *layout);
/* One axis for each letter. */
Layout layout_of_letters(const char *letters);

/* The position of a letter's own axis, or of its block; -1 if there is none. */
int layout_find(const Layout *layout, char letter, bool block);
/* Whether no letter repeats, and every block has its axis. */
bool layout_is_valid(const Layout *layout);
bool layout_is_blocked(const Layout *layout);
static inline bool layout_axis_is_padded(LayoutAxis axis) { return axis.block && axis.size % axis.block; }
bool layout_is_padded(const Layout *layout);
/* These two leave the sizes aside. */
bool layout_equal(const Layout *a, const Layout *b);
bool layout_same_letters(const Layout *a, const Layout *b);
/* Whether they differ only in which letters they use. */
bool layout_alike(const Layout *a, const Layout *b);
/* `layout` with each letter of `old` exchanged for the one in its place in `new`, which is alike. */
Layout layout_renamed(const Layout *layout, const Layout *old, const Layout *new);

/* Makes it describe a tensor of this type, by taking the blocks and any unknown sizes from the shape. False if the rank
 * differs, a blocked axis has no fixed size, or the padding does not fit. */
bool layout_fit(Layout *layout, const Type *t);
/* The unpadded size of a letter, in a tensor that the layout describes. */
Dim layout_size(const Layout *layout, const Type *t, char letter);
/* Gives the blocks of `to` the sizes that they have in a tensor that `from` describes. False unless those are fixed. */
bool layout_take_sizes(Layout *to, const Layout *from, const Type *t);

/* From one layout to another with the same letters, both with their sizes. */
typedef struct {
    Layout from, to;
} Conversion;

Type converted_type(const Conversion *conversion, const Type *t);
/* `to` is allocated already, and neither need be aligned. */
void tensor_repack(const Conversion *conversion, const Tensor *from, Tensor *to);
