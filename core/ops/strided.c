#include "core/ops/strided.h"

#include "core/base/parallel.h"
#include "core/base/simd.h"

enum { BAND = 32 }; /* rows that are copied together; a square of that side stays in the first cache */

/* The last two axes are the rows and columns of a plane. Strides are in bytes here. */
typedef struct {
    char *to;
    const char *from;
    size_t element_size;
    Strided outer;
    StridedAxis rows, columns;
    int64_t band, bands; /* rows in one piece of work, and pieces in a plane */
} Copy;

ALWAYS_INLINE void copy_block(char *to, const char *from, StridedAxis rows, StridedAxis columns, size_t size) {
    for (int64_t row = 0; row < rows.size; row++, to += rows.to, from += rows.from) {
        if (columns.from == 0 && columns.to == (int64_t)size) {
            char element[sizeof(Str)];
            memcpy(element, from, size);
#pragma omp simd
            for (int64_t column = 0; column < columns.size; column++) memcpy(to + column * size, element, size);
        } else {
            for (int64_t column = 0; column < columns.size; column++)
                memcpy(to + column * columns.to, from + column * columns.from, size);
        }
    }
}

static void copy_elements(char *to, const char *from, StridedAxis rows, StridedAxis columns, size_t size) {
    switch (size) {
    case 1: copy_block(to, from, rows, columns, 1); break;
    case 2: copy_block(to, from, rows, columns, 2); break;
    case 4: copy_block(to, from, rows, columns, 4); break;
    case 8: copy_block(to, from, rows, columns, 8); break;
    default: copy_block(to, from, rows, columns, sizeof(Str));
    }
}

typedef uint32_t Quad __attribute__((vector_size(16), aligned(1), may_alias));

static inline void transpose_quads(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
    Quad a = *(const Quad *)from, b = *(const Quad *)(from + from_stride);
    Quad c = *(const Quad *)(from + 2 * from_stride), d = *(const Quad *)(from + 3 * from_stride);
    Quad ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
    Quad cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
    *(Quad *)to = (Quad){ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
    *(Quad *)(to + to_stride) = (Quad){ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
    *(Quad *)(to + 2 * to_stride) = (Quad){ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
    *(Quad *)(to + 3 * to_stride) = (Quad){ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
}

static void transpose_band(char *to, const char *from, StridedAxis rows, StridedAxis columns, size_t size) {
    bool by_quads = size == 4 && columns.to == 4;
    for (int64_t first = 0; first < columns.size; first += BAND, to += BAND * columns.to, from += BAND * columns.from) {
        int64_t width = columns.size - first < BAND ? columns.size - first : BAND;
        int64_t rows_done = by_quads ? rows.size / 4 * 4 : 0, columns_done = width / 4 * 4;
        for (int64_t row = 0; row < rows_done; row += 4)
            for (int64_t column = 0; column < columns_done; column += 4)
                transpose_quads(to + row * rows.to + column * 4, rows.to, from + row * 4 + column * columns.from,
                                columns.from);
        if (rows_done && columns_done < width)
            copy_elements(to + columns_done * 4, from + columns_done * columns.from,
                          (StridedAxis){rows_done, rows.to, rows.from},
                          (StridedAxis){width - columns_done, columns.to, columns.from}, size);
        copy_elements(to + rows_done * rows.to, from + rows_done * rows.from,
                      (StridedAxis){rows.size - rows_done, rows.to, rows.from},
                      (StridedAxis){width, columns.to, columns.from}, size);
    }
}

static void copy_band(const Copy *copy, char *to, const char *from, StridedAxis rows) {
    int64_t size = (int64_t)copy->element_size;
    StridedAxis columns = copy->columns;
    if (columns.to == size && columns.from == size && columns.size > 2)
        for (int64_t row = 0; row < rows.size; row++)
            memcpy(to + row * rows.to, from + row * rows.from, columns.size * size);
    else if (rows.from == size && columns.from != 0)
        transpose_band(to, from, rows, columns, size);
    else
        copy_elements(to, from, rows, columns, size);
}

static void copy_bands(const void *job, int64_t begin, int64_t end) {
    const Copy *copy = job;
    for (int64_t piece = begin; piece < end; piece++) {
        int64_t first = piece % copy->bands * copy->band, plane = piece / copy->bands;
        int64_t to = first * copy->rows.to, from = first * copy->rows.from;
        for (int i = copy->outer.rank - 1; i >= 0; i--) {
            const StridedAxis *axis = &copy->outer.axes[i];
            to += plane % axis->size * axis->to;
            from += plane % axis->size * axis->from;
            plane /= axis->size;
        }
        StridedAxis rows = copy->rows;
        rows.size = rows.size - first < copy->band ? rows.size - first : copy->band;
        copy_band(copy, copy->to + to, copy->from + from, rows);
    }
}

static Strided merged_in_bytes(const Strided *walk, int64_t element_size) {
    Strided merged = {0};
    for (int i = 0; i < walk->rank; i++) {
        int64_t size = walk->axes[i].size;
        if (size == 1) continue;
        int64_t to = walk->axes[i].to * element_size, from = walk->axes[i].from * element_size;
        const StridedAxis *last = merged.rank ? &merged.axes[merged.rank - 1] : NULL;
        if (last && last->to == to * size && last->from == from * size) size *= merged.axes[--merged.rank].size;
        strided_add_axis(&merged, size, to, from);
    }
    return merged;
}

static StridedAxis take_axis(Strided *walk, int index) {
    if (index < 0) return (StridedAxis){1, 0, 0};
    StridedAxis axis = walk->axes[index];
    memmove(&walk->axes[index], &walk->axes[index + 1], (--walk->rank - index) * sizeof axis);
    return axis;
}

void strided_copy(void *to, const void *from, size_t element_size, Strided walk) {
    for (int i = 0; i < walk.rank; i++)
        if (walk.axes[i].size == 0) return;
    Copy copy = {to, from, element_size, merged_in_bytes(&walk, (int64_t)element_size)};
    copy.columns = take_axis(&copy.outer, copy.outer.rank - 1);
    int rows = copy.outer.rank - 1;
    for (int i = 0; i < copy.outer.rank && copy.columns.from; i++)
        if (copy.outer.axes[i].from == (int64_t)element_size) rows = i;
    copy.rows = take_axis(&copy.outer, rows);
    copy.band = copy.rows.from == (int64_t)element_size || copy.columns.size < 1024 ? BAND : 1;
    copy.bands = (copy.rows.size + copy.band - 1) / copy.band;
    int64_t pieces = copy.bands;
    for (int i = 0; i < copy.outer.rank; i++) pieces *= copy.outer.axes[i].size;
    parallel_for(pieces, copy.rows.size / copy.bands * copy.columns.size, copy_bands, &copy);
}

void strided_write_densely(Strided *walk) {
    int64_t stride = 1;
    for (int i = walk->rank - 1; i >= 0; i--) {
        walk->axes[i].to = stride;
        stride *= walk->axes[i].size;
    }
}

void tensor_strides(const Tensor *t, int64_t strides[]) {
    int64_t stride = 1;
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= t->dims[axis];
    }
}

void tensor_copy_transposed(Tensor *to, const Tensor *from, Ints perm) {
    int64_t strides[MAX_RANK];
    tensor_strides(from, strides);
    Strided walk = {0};
    EACH(axis, perm) strided_add_axis(&walk, from->dims[*axis], 0, strides[*axis]);
    strided_write_densely(&walk);
    strided_copy(to->data, from->data, dtype_size(from->dtype), walk);
}

void tensor_copy_broadcast(Tensor *to, const Tensor *from) {
    int64_t strides[MAX_RANK] = {0};
    tensor_strides(from, strides);
    Strided walk = {0};
    for (int axis = 0, own = from->rank - to->rank; axis < to->rank; axis++, own++)
        strided_add_axis(&walk, to->dims[axis], 0, own >= 0 && from->dims[own] != 1 ? strides[own] : 0);
    strided_write_densely(&walk);
    strided_copy(to->data, from->data, dtype_size(from->dtype), walk);
}

void tensor_fill(Tensor *to, const void *element) {
    strided_copy(to->data, element, dtype_size(to->dtype), (Strided){1, {{tensor_count(to), 1, 0}}});
}

const void *zero_element(DType dtype) {
    static const Str empty = {"", 0}, zeros;
    return dtype == DT_STRING ? &empty : &zeros;
}
