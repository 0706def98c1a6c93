/* Reading and writing the diagonals of matrices. A mapping's `variant` is the operator's version.
 *
 * Diagonal d holds the elements whose column less row is d. A band of them is packed with the highest first, each
 * padded to the length of the longest. For -1 to 1 of a 3 x 3 matrix, aligned RIGHT_LEFT:
 *
 *     a b .        . b e
 *     c d e   <->  a d g
 *     . f g        c f .
 */
#include "core/formats/tensorflow/ops.h"

enum { FURTHEST_DIAGONAL = 1 << 30 };

typedef struct {
    int64_t lowest, highest;
    bool above_right, below_right; /* where a short diagonal lies in its row */
    Value *rows, *columns;         /* of the matrix, as scalars */
} Band;

static Band take_band(SourceOp *op, Value *k) {
    Ints ends = k ? known_ints(op, k, "k") : INTS(0);
    if (ends.count < 1 || ends.count > 2 || ends.at[0] > ends.at[ends.count - 1] || ends.at[0] < -FURTHEST_DIAGONAL ||
        ends.at[ends.count - 1] > FURTHEST_DIAGONAL) {
        fail(op->cx, E_BAD_MODEL, "its k must be one diagonal, or the lowest and the highest");
        return (Band){0};
    }
    Band band = {ends.at[0], ends.at[ends.count - 1]};
    if (op->mapping->variant < 3) return band;
    int align = take_choice(op, "align", "RIGHT_LEFT RIGHT_RIGHT LEFT_LEFT LEFT_RIGHT");
    band.above_right = align < 2;
    band.below_right = align % 2;
    return band;
}

static Value *plus(Builder *b, Value *x, int64_t more) { return more ? BUILD(b, "Add", x, build_int(b, more)) : x; }
static int64_t rows_skipped(const Band *band) { return band->highest < 0 ? -band->highest : 0; }
static int64_t columns_skipped(const Band *band) { return band->lowest > 0 ? band->lowest : 0; }

static Value *longest_of(Builder *b, const Band *band) {
    return BUILD(b, "Min", plus(b, band->rows, -rows_skipped(band)), plus(b, band->columns, -columns_skipped(band)));
}

static Value *first_row_of(Builder *b, Value *d) { return BUILD(b, "Max", BUILD(b, "Neg", d), build_int(b, 0)); }

static Value *length_of(Builder *b, const Band *band, Value *d) {
    return BUILD(b, "Sub", BUILD(b, "Min", band->rows, BUILD(b, "Sub", band->columns, d)), first_row_of(b, d));
}

/* The padding before diagonal `d` in its packed row. */
static Value *indent_of(Builder *b, const Band *band, Value *d) {
    if (band->lowest == band->highest || !(band->above_right || band->below_right)) return build_int(b, 0);
    Value *spare = BUILD(b, "Sub", longest_of(b, band), length_of(b, band, d)), *none = build_int(b, 0);
    return BUILD(b, "Where", BUILD(b, "Less", d, none), band->below_right ? spare : none,
                 band->above_right ? spare : none);
}

static Value *from_to(Builder *b, Value *x, Value *first, Value *end) {
    return BUILD(b, "And", BUILD(b, "GreaterOrEqual", x, first), BUILD(b, "Less", x, end));
}

static Value *last_axes_joined(Builder *b, Value *x) {
    Value *batch = build(b, "Shape", VALUES(x), ATTRS(int_attr("end", -2)));
    return tf_reshape(b, x, VALUES(batch, BUILD(b, "Mul", tf_size(b, x, -2), tf_size(b, x, -1))));
}

/* Elements along the last axis of `source` where `valid` holds, and `otherwise` elsewhere. */
static Value *gather_where(Builder *b, Value *valid, Value *source, Value *places, Value *otherwise) {
    places = BUILD(b, "Where", valid, places, build_int(b, 0));
    return tf_where(b, valid, pick_along(b, source, -1, places), otherwise);
}

static Value *unpacked(Builder *b, const Band *band, Value *packed, Value *otherwise) {
    Value *row = with_axes(b, tf_count_to(b, band->rows), INTS(1)), *column = tf_count_to(b, band->columns);
    if (!band->lowest && !band->highest && band->rows == band->columns)
        return tf_where(b, BUILD(b, "Equal", row, column), with_axes(b, packed, INTS(-1)), otherwise);
    Value *d = BUILD(b, "Sub", column, row), *places = BUILD(b, "Min", row, column);
    if (band->lowest < band->highest) {
        Value *start = BUILD(b, "Mul", BUILD(b, "Sub", build_int(b, band->highest), d), longest_of(b, band));
        places = BUILD(b, "Add", BUILD(b, "Add", start, indent_of(b, band, d)), places);
        packed = last_axes_joined(b, packed);
    }
    Value *valid = from_to(b, d, build_int(b, band->lowest), build_int(b, band->highest + 1));
    return gather_where(b, valid, packed, places, otherwise);
}

static Value *packed_from(Builder *b, Band *band, Value *matrix, Value *padding) {
    band->rows = tf_extent(b, matrix, -2);
    band->columns = tf_extent(b, matrix, -1);
    Value *d = build_int(b, band->highest);
    if (band->lowest < band->highest)
        d = with_axes(b, BUILD(b, "Range", d, build_int(b, band->lowest - 1), build_int(b, -1)), INTS(1));
    Value *along = BUILD(b, "Sub", tf_count_to(b, longest_of(b, band)), indent_of(b, band, d));
    Value *row = BUILD(b, "Add", along, first_row_of(b, d));
    Value *places = BUILD(b, "Add", BUILD(b, "Mul", row, plus(b, band->columns, 1)), d);
    if (band->lowest == band->highest) return pick_along(b, last_axes_joined(b, matrix), -1, places);
    Value *valid = from_to(b, along, build_int(b, 0), length_of(b, band, d));
    return gather_where(b, valid, last_axes_joined(b, matrix), places, padding);
}

/* A size of -1 is the least that holds the band, and with both so the matrix is square. */
static void matrix_diag(SourceOp *op) {
    Builder *b = op->b;
    Value **in = op->in.at, *length = tf_extent(b, in[0], -1);
    bool plain = op->mapping->variant == 1;
    Band band = take_band(op, plain ? NULL : in[1]);
    int64_t rows = plain ? -1 : known_int(op, in[2], "num_rows"),
            columns = plain ? -1 : known_int(op, in[3], "num_cols");
    band.rows = rows < 0 ? plus(b, length, rows_skipped(&band)) : build_int(b, rows);
    band.columns = columns < 0 ? plus(b, length, columns_skipped(&band)) : build_int(b, columns);
    if (rows < 0 && columns < 0) band.rows = band.columns = rows_skipped(&band) ? band.rows : band.columns;
    give(op, unpacked(b, &band, in[0], plain ? scalar_like(op, in[0], 0) : in[4]));
}

static void matrix_set_diag(SourceOp *op) {
    Value **in = op->in.at;
    Band band = take_band(op, input_or_null(op, 2));
    band.rows = tf_extent(op->b, in[0], -2);
    band.columns = tf_extent(op->b, in[0], -1);
    give(op, unpacked(op->b, &band, in[1], in[0]));
}

static void matrix_diag_part(SourceOp *op) {
    Band band = take_band(op, input_or_null(op, 1));
    give(op, packed_from(op->b, &band, op->in.at[0], input_or_null(op, 2)));
}

/* Diag and DiagPart take all axes of the diagonal as one. */
static void tensor_diag(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0], *count = BUILD(b, "Size", x), *shape = BUILD(b, "Shape", x);
    Value *matrix =
        unpacked(b, &(Band){.rows = count, .columns = count}, build_reshape(b, x, INTS(-1)), scalar_like(op, x, 0));
    give(op, tf_reshape(b, matrix, VALUES(shape, shape)));
}

static void tensor_diag_part(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int half = known_rank(op, x) / 2;
    Value *diagonal = packed_from(b, &(Band){0}, build(b, "Flatten", VALUES(x), ATTRS(int_attr("axis", half))), NULL);
    give(op, tf_reshape(b, diagonal, VALUES(build(b, "Shape", VALUES(x), ATTRS(int_attr("end", half))))));
}

#define GATHERS "Range, Gather, Where"

const Mapping tf_diagonal_ops[] = {
    {"MatrixDiag", matrix_diag, GATHERS, 1, .variant = 1},
    {"MatrixDiagV2", matrix_diag, GATHERS, 5, .variant = 2},
    {"MatrixDiagV3", matrix_diag, GATHERS, 5, .variant = 3},
    {"MatrixSetDiag", matrix_set_diag, GATHERS, 2, .variant = 1},
    {"MatrixSetDiagV2", matrix_set_diag, GATHERS, 3, .variant = 2},
    {"MatrixSetDiagV3", matrix_set_diag, GATHERS, 3, .variant = 3},
    {"MatrixDiagPart", matrix_diag_part, GATHERS, 1, .variant = 1},
    {"MatrixDiagPartV2", matrix_diag_part, GATHERS, 3, .variant = 2},
    {"MatrixDiagPartV3", matrix_diag_part, GATHERS, 3, .variant = 3},
    {"Diag", tensor_diag, GATHERS, 1},
    {"DiagPart", tensor_diag_part, GATHERS, 1},
    {0},
};
