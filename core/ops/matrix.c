/* A product is cut into blocks that fit the cache, and those into tiles that fit the registers:
 *
 *                    B: a block of panels, copied to lie in the L2 cache
 *                    +----+----+----+----+
 *                    |    |    |    |    |  BLOCK_DEPTH
 *     A, in place    +----+----+----+----+
 *     +---------+    +----+
 *     +---------+    +----+ --> a tile of C, TILE_ROWS high, in registers
 *
 * Each block's sums start from zero, which keeps the rounding error of a long sum small. */
#include "core/ops/matrix.h"

#include <assert.h>
#include <string.h>

#include "core/base/bounds.h"
#include "core/base/parallel.h"
#include "core/base/simd.h"

enum { TILE_ROWS = 6, BLOCK_DEPTH = 256, BLOCK_ROW_BYTES = 1024 };
enum { NARROW_ROWS = 4, NARROW_COLUMNS = 4, NARROW_DEPTH = 8192 };

typedef struct {
    int rows, columns;
    int64_t depth;
    const char *a, *b, *row_bias;
    int64_t a_row_bytes, a_column_bytes;
    const int64_t *b_row_starts; /* in bytes */
    void *c;
    int64_t c_row_step, c_column_step;
    bool accumulate;
} Tile;

/* NOLINTBEGIN(readability-duplicate-include, misc-redundant-expression) */
#ifdef __x86_64__
#define TILE float_tile_avx512
#define ELEMENT float
#define VECTOR_BYTES 64
#define VECTORS 4
#define TARGET __attribute__((target("avx512f")))
#include "core/ops/matrix_tile.h"

#define TILE float_tile_avx2
#define ELEMENT float
#define VECTOR_BYTES 32
#define VECTORS 2
#define TARGET __attribute__((target("avx2,fma")))
#include "core/ops/matrix_tile.h"
#endif

#define TILE float_tile
#define ELEMENT float
#define VECTOR_BYTES 16
#define VECTORS 2
#define TARGET
#include "core/ops/matrix_tile.h"

#define TILE double_tile
#define ELEMENT double
#define VECTOR_BYTES 16
#define VECTORS 2
#define TARGET
#include "core/ops/matrix_tile.h"

#define TILE integer_tile
#define ELEMENT uint64_t
#define VECTOR_BYTES 16
#define VECTORS 1
#define TARGET
#include "core/ops/matrix_tile.h"
/* NOLINTEND(readability-duplicate-include, misc-redundant-expression) */

typedef struct {
    void (*run)(const Tile *tile);
    int columns, vector_bytes;
} Tiler;

static Tiler tiler_for(DType dtype) {
    if (dtype == DT_DOUBLE) return (Tiler){double_tile, 4, 16};
    if (dtype != DT_FLOAT) return (Tiler){integer_tile, 2, 16};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) return (Tiler){float_tile_avx512, WIDEST_PANEL, 64};
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return (Tiler){float_tile_avx2, 16, 32};
#endif
    return (Tiler){float_tile, 8, 16};
}

typedef struct {
    Product product;
    Tiler tiler;
    int64_t size; /* of an element */
    int64_t c_row_step, c_column_step;
} Plan;

typedef struct {
    int64_t begin, end;
} Range;

ALWAYS_INLINE void copy_transposed(const Factor *b, const Panel *panel, int64_t size) {
    for (int64_t column = 0; column < panel->columns; column++) {
        const char *from = (const char *)b->at + ((panel->first_column + column) * b->stride + panel->first_row) * size;
        char *to = (char *)panel->to + column * size;
        for (int64_t row = 0, step = panel->stride * size; row < panel->rows; row++, to += step, from += size)
            memcpy(to, from, size);
    }
}

/* Row by row through all the panels of a block, so that B is read in long runs. */
VECTORISED static void copy_rows(const Plan *plan, Range depth, Range columns, char *block) {
    enum { ROWS_AHEAD = 6, LINE = 64 };
    const Factor *b = &plan->product.b;
    int64_t panel_bytes = plan->tiler.columns * plan->size, bytes = (columns.end - columns.begin) * plan->size;
    for (int64_t row = depth.begin; row < depth.end; row++) {
        const char *from = (const char *)b->at + (row * b->stride + columns.begin) * plan->size;
        char *to = block + (row - depth.begin) * panel_bytes;
        for (int64_t done = 0; done < bytes; done += panel_bytes) {
            int64_t count = smaller(panel_bytes, bytes - done), line = 0;
            for (; line + LINE <= count; line += LINE) { /* a fixed size needs no call */
                if (row + ROWS_AHEAD < depth.end)
                    __builtin_prefetch(from + ROWS_AHEAD * b->stride * plan->size + done + line);
                memcpy(to + done * BLOCK_DEPTH + line, from + done + line, LINE);
            }
            if (line < count) memcpy(to + done * BLOCK_DEPTH + line, from + done + line, count - line);
        }
    }
}

static void pack_block(const Plan *plan, Range depth, Range columns, char *block) {
    const Product *p = &plan->product;
    int64_t width = plan->tiler.columns, panel_bytes = width * plan->size, vector_bytes = plan->tiler.vector_bytes;
    for (int64_t first = columns.begin; first < columns.end; first += width) {
        char *to = block + (first - columns.begin) * plan->size * BLOCK_DEPTH;
        Panel panel = {depth.begin, depth.end - depth.begin, first, smaller(width, columns.end - first), to, width};
        /* Stray bits in the lanes past the last column could be subnormal numbers, which are slow. */
        int64_t used = panel.columns * plan->size;
        for (int64_t row = 0; row < panel.rows && used % vector_bytes; row++)
            memset(to + row * panel_bytes + used / vector_bytes * vector_bytes, 0, vector_bytes);
        if (p->make_panel)
            p->make_panel(p->b.at, &panel);
        else if (p->b.transposed && plan->size == 4)
            copy_transposed(&p->b, &panel, 4);
        else if (p->b.transposed)
            copy_transposed(&p->b, &panel, 8);
    }
    if (!p->make_panel && !p->b.transposed) copy_rows(plan, depth, columns, block);
}

static void multiply_block(const Plan *plan, Range rows, Range depth, Range columns) {
    const Product *p = &plan->product;
    _Alignas(64) char block[BLOCK_DEPTH * BLOCK_ROW_BYTES];
    int64_t size = plan->size, width = plan->tiler.columns;
    bool in_place = rows.end - rows.begin <= TILE_ROWS && !p->make_panel && !p->b.transposed &&
                    (columns.end - columns.begin) * size % plan->tiler.vector_bytes == 0;
    in_place |= p->b_row_starts != NULL;
    if (!in_place) pack_block(plan, depth, columns, block);
    int64_t starts[BLOCK_DEPTH];
    for (int64_t k = depth.begin; k < depth.end && !p->b_row_starts; k++)
        starts[k - depth.begin] = (in_place ? k * p->b.stride : (k - depth.begin) * width) * size;
    Tile tile = {
        .depth = depth.end - depth.begin,
        .a_row_bytes = (p->a.transposed ? 1 : p->a.stride) * size,
        .a_column_bytes = (p->a.transposed ? p->a.stride : 1) * size,
        .b_row_starts = p->b_row_starts ? p->b_row_starts + depth.begin : starts,
        .c_row_step = plan->c_row_step,
        .c_column_step = plan->c_column_step,
        .accumulate = p->accumulate || depth.begin > 0,
    };
    for (int64_t row = rows.begin; row < rows.end; row += TILE_ROWS) {
        tile.rows = (int)smaller(TILE_ROWS, rows.end - row);
        tile.a = (const char *)p->a.at + row * tile.a_row_bytes + depth.begin * tile.a_column_bytes;
        tile.row_bias = p->row_bias && !tile.accumulate ? (const char *)p->row_bias + row * size : NULL;
        for (int64_t column = columns.begin; column < columns.end; column += width) {
            tile.columns = (int)smaller(width, columns.end - column);
            tile.b = in_place ? (const char *)p->b.at + column * size
                              : block + (column - columns.begin) * size * BLOCK_DEPTH;
            tile.c = (char *)p->c + (row * tile.c_row_step + column * tile.c_column_step) * size;
            plan->tiler.run(&tile);
        }
    }
}

static void multiply_part(const Plan *plan, Range rows, Range columns) {
    int64_t depth = plan->product.depth, block_columns = BLOCK_ROW_BYTES / plan->size;
    int64_t block_depth = parts_of(depth, parts_of(depth, BLOCK_DEPTH));
    for (int64_t column = columns.begin; column < columns.end; column += block_columns)
        for (int64_t done = 0; done < depth; done += block_depth)
            multiply_block(plan, rows, (Range){done, smaller(done + block_depth, depth)},
                           (Range){column, smaller(column + block_columns, columns.end)});
}

static void multiply_panels(const void *job, int64_t begin, int64_t end) {
    const Plan *plan = job;
    int64_t width = plan->tiler.columns;
    multiply_part(plan, (Range){0, plan->product.rows},
                  (Range){begin * width, smaller(end * width, plan->product.columns)});
}

static void multiply_strips(const void *job, int64_t begin, int64_t end) {
    const Plan *plan = job;
    multiply_part(plan, (Range){begin * TILE_ROWS, smaller(end * TILE_ROWS, plan->product.rows)},
                  (Range){0, plan->product.columns});
}

/* With only a few columns, a tile would leave most lanes idle. The vectors then run along the depth. */
static bool is_narrow(const Product *p) {
    return p->dtype == DT_FLOAT && p->columns <= NARROW_COLUMNS && !p->a.transposed && !p->make_panel &&
           !p->b_row_starts && p->depth >= 2 * LANES && p->depth <= NARROW_DEPTH;
}

ALWAYS_INLINE float float_at(const void *at, int64_t index) {
    float value;
    memcpy(&value, (const char *)at + index * sizeof value, sizeof value);
    return value;
}

/* Without AVX-512, GCC keeps any wider vector in memory. */
typedef float Floats8 __attribute__((vector_size(32), aligned(1), may_alias));
typedef float Floats4 __attribute__((vector_size(16)));

ALWAYS_INLINE float sum_of_lanes(const Floats8 halves[2]) {
    Floats8 eight = halves[0] + halves[1];
    Floats4 quarters[2];
    memcpy(quarters, &eight, sizeof quarters);
    Floats4 four = quarters[0] + quarters[1];
    return (four[0] + four[2]) + (four[1] + four[3]);
}

/* Several rows at once, since each sum must wait for its last step. */
ALWAYS_INLINE void multiply_rows_by_column(const Plan *plan, int64_t first, int count, int64_t column,
                                           const float *down) {
    const Product *p = &plan->product;
    int64_t whole = p->depth / LANES * LANES, row_bytes = p->a.stride * (int64_t)sizeof(float);
    const char *a = (const char *)p->a.at + first * row_bytes;
    Floats8 sums[NARROW_ROWS][2] = {0};
    for (int64_t k = 0; k < whole; k += LANES) UNROLLED for (int r = 0; r < count; r++) {
            const Floats8 *row = (const Floats8 *)(a + r * row_bytes + k * sizeof(float));
            sums[r][0] += row[0] * *(const Floats8 *)(down + k);
            sums[r][1] += row[1] * *(const Floats8 *)(down + k + 8);
        }
    UNROLLED for (int r = 0; r < count; r++) {
        float sum = sum_of_lanes(sums[r]);
        for (int64_t k = whole; k < p->depth; k++) sum += float_at(a + r * row_bytes, k) * down[k];
        float *c = (float *)p->c + (first + r) * plan->c_row_step + column * plan->c_column_step;
        *c = sum + (p->accumulate ? *c : p->row_bias ? float_at(p->row_bias, first + r) : 0);
    }
}

VECTORISED static void multiply_narrow(const void *job, int64_t begin, int64_t end) {
    const Plan *plan = job;
    const Product *p = &plan->product;
    _Alignas(64) float b[NARROW_COLUMNS * NARROW_DEPTH];
    int64_t depth = p->depth, row = begin;
    assert(depth >= LANES && depth <= NARROW_DEPTH);
    for (int64_t column = 0; column < p->columns; column++)
        for (int64_t k = 0; k < depth; k++)
            b[column * depth + k] =
                float_at(p->b.at, p->b.transposed ? column * p->b.stride + k : k * p->b.stride + column);
    for (; row + NARROW_ROWS <= end; row += NARROW_ROWS)
        for (int64_t column = 0; column < p->columns; column++)
            multiply_rows_by_column(plan, row, NARROW_ROWS, column, b + column * depth);
    for (; row < end; row++)
        for (int64_t column = 0; column < p->columns; column++)
            multiply_rows_by_column(plan, row, 1, column, b + column * depth);
}

/* A transposed B is slow to copy, while A is read in place either way round. So a few rows times transposed weights
 * are better computed as the transpose of B' A'. */
static Plan plan_product(const Product *p) {
    Plan plan = {*p, tiler_for(p->dtype), (int64_t)dtype_size(p->dtype), p->c_stride, 1};
    bool few_rows = 2 * p->rows < p->columns && p->rows * parts_of(p->depth, BLOCK_DEPTH) < p->depth;
    if (!p->b.transposed || p->row_bias || !few_rows) return plan;
    plan.product.rows = p->columns;
    plan.product.columns = p->rows;
    plan.product.a = (Factor){p->b.at, p->b.stride, false};
    plan.product.b = (Factor){p->a.at, p->a.stride, !p->a.transposed};
    plan.c_row_step = 1;
    plan.c_column_step = p->c_stride;
    return plan;
}

int64_t matrix_cost(const Product *product) {
    enum { OPERATIONS_AT_ONCE = 4 };
    double operations =
        (double)(product->rows + TILE_ROWS) * (double)(product->columns + LANES) * (double)product->depth;
    return (int64_t)fmin(operations / OPERATIONS_AT_ONCE, 0x1p60);
}

static void multiply_in_tiles(const Product *product) {
    enum { PANELS_TO_SHARE_EVENLY = 6 };
    Plan plan = plan_product(product);
    const Product *p = &plan.product;
    int64_t panels = parts_of(p->columns, plan.tiler.columns), strips = parts_of(p->rows, TILE_ROWS);
    if (is_narrow(p))
        parallel_for(p->rows, p->depth * p->columns, multiply_narrow, &plan);
    else if (panels >= strips || panels >= PANELS_TO_SHARE_EVENLY * parallel_threads())
        parallel_for(panels, matrix_cost(p) / panels, multiply_panels, &plan);
    else
        parallel_for(strips, matrix_cost(p) / strips, multiply_strips, &plan);
}

static void fill_empty_sums(const Product *p) {
    size_t size = dtype_size(p->dtype);
    for (int64_t row = 0; row < p->rows; row++) {
        char *c = (char *)p->c + row * p->c_stride * size;
        memset(c, 0, p->columns * size);
        for (int64_t column = 0; column < p->columns && p->row_bias; column++)
            memcpy(c + column * size, (const char *)p->row_bias + row * size, size);
    }
}

void matrix_multiply(const Product *product) {
    if (product->rows == 0 || product->columns == 0) return;
    if (product->depth == 0) {
        if (!product->accumulate) fill_empty_sums(product);
        return;
    }
    multiply_in_tiles(product);
}
