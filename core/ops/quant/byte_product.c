/* VNNI multiplies four unsigned bytes by four signed ones, and adds the products to one 32-bit lane. So A is copied as
 * unsigned bytes, and B as signed ones with four rows to a word. The zero points are taken off afterwards:
 *
 *     sum (a - za)(b - zb) = sum ab - zb sum a - za (sum b - depth zb) */
#include "core/ops/quant/byte_product.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "core/base/bounds.h"
#include "core/base/parallel.h"
#include "core/base/simd.h"

enum {
    TILE_ROWS = 6,
    WIDTH = WIDEST_PANEL,
    BLOCK_WORDS = 128,
    BLOCK_DEPTH = 4 * BLOCK_WORDS,
    STRIP_ROWS = 64 * TILE_ROWS
};
enum { SIGN_BIT = 0x80 };

typedef uint32_t Lanes[WIDTH];

/* `a` has TILE_ROWS rows, `a_stride` words apart. */
typedef void Tile(const uint32_t *a, int64_t a_stride, const Lanes b[], int64_t words, Lanes sums[TILE_ROWS]);

VECTORISED static void plain_tile(const uint32_t *a, int64_t a_stride, const Lanes b[], int64_t words,
                                  Lanes sums[TILE_ROWS]) {
    memset(sums, 0, TILE_ROWS * sizeof *sums);
    for (int64_t k = 0; k < words; k++)
        for (int shift = 0; shift < 32; shift += 8)
            for (int r = 0; r < TILE_ROWS; r++) {
                int16_t factor = (uint8_t)(a[r * a_stride + k] >> shift);
                SIMD for (int j = 0; j < WIDTH; j++) sums[r][j] += (uint32_t)(factor * (int8_t)(b[k][j] >> shift));
            }
}

#ifdef __x86_64__
/* AVX2's own product of bytes saturates at 16 bits, so even and odd bytes are widened first. */
__attribute__((target("avx2"))) static void avx2_tile(const uint32_t *a, int64_t a_stride, const Lanes b[],
                                                      int64_t words, Lanes sums[TILE_ROWS]) {
    for (int first = 0; first < WIDTH; first += 8) {
        __m256i held[TILE_ROWS] = {0};
        for (int64_t k = 0; k < words; k++) {
            __m256i across = _mm256_loadu_si256((const __m256i *)&b[k][first]);
            __m256i even = _mm256_srai_epi16(_mm256_slli_epi16(across, 8), 8), odd = _mm256_srai_epi16(across, 8);
            UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
                __m256i four = _mm256_set1_epi32((int)a[r * a_stride + k]);
                __m256i of_even = _mm256_madd_epi16(_mm256_and_si256(four, _mm256_set1_epi16(0xFF)), even);
                __m256i of_odd = _mm256_madd_epi16(_mm256_srli_epi16(four, 8), odd);
                held[r] = _mm256_add_epi32(held[r], _mm256_add_epi32(of_even, of_odd));
            }
        }
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) _mm256_storeu_si256((__m256i *)&sums[r][first], held[r]);
    }
}

__attribute__((target("avx512vnni"))) static void vnni_tile(const uint32_t *a, int64_t a_stride, const Lanes b[],
                                                            int64_t words, Lanes sums[TILE_ROWS]) {
    enum { VECTORS = WIDTH / LANES };
    __v16si held[TILE_ROWS][VECTORS] = {0};
    for (int64_t k = 0; k < words; k++) {
        __m512i across[VECTORS];
        UNROLLED for (int v = 0; v < VECTORS; v++) across[v] = _mm512_loadu_si512(&b[k][v * LANES]);
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            __m512i four = _mm512_set1_epi32((int)a[r * a_stride + k]);
            UNROLLED for (int v = 0; v < VECTORS; v++) held[r][v] =
                (__v16si)_mm512_dpbusd_epi32((__m512i)held[r][v], four, across[v]);
        }
    }
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        UNROLLED for (int v = 0; v < VECTORS; v++) _mm512_storeu_si512(&sums[r][v * LANES], (__m512i)held[r][v]);
    }
}

static Tile *const tiles[] = {[BYTES_PLAIN] = plain_tile, [BYTES_AVX2] = avx2_tile, [BYTES_VNNI] = vnni_tile};

ByteInstructions fastest_byte_instructions(void) {
    return __builtin_cpu_supports("avx512vnni") ? BYTES_VNNI
           : __builtin_cpu_supports("avx2")     ? BYTES_AVX2
                                                : BYTES_PLAIN;
}
#else
static Tile *const tiles[] = {[BYTES_PLAIN] = plain_tile};

ByteInstructions fastest_byte_instructions(void) { return BYTES_PLAIN; }
#endif

typedef struct {
    const ByteProduct *product;
    Tile *tile;
    int64_t words; /* in a row of `a` */
    uint32_t *a;   /* unsigned, and filled up with zeros to whole words and tiles */
    uint32_t *row_sums;
} Plan;

VECTORISED static void copy_a(const void *job, int64_t begin, int64_t end) {
    const Plan *plan = job;
    const ByteProduct *p = plan->product;
    uint8_t flip = p->a.is_signed ? SIGN_BIT : 0;
    for (int64_t row = begin, depth = p->depth; row < end; row++) {
        const uint8_t *from = (const uint8_t *)p->a.at + row * depth;
        uint8_t *to = (uint8_t *)(plan->a + row * plan->words);
        uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t k = 0; k < depth; k++) sum += to[k] = from[k] ^ flip;
        plan->row_sums[row] = sum;
    }
}

/* Four rows to a word, and each column's sum. */
VECTORISED static void pack_b(const ByteProduct *p, Panel panel, Lanes packed[], Lanes column_sums) {
    enum { ROWS_AHEAD = 16 };
    uint8_t bytes[BLOCK_DEPTH + 3][WIDTH], flip = p->b.is_signed ? 0 : SIGN_BIT;
    panel.to = bytes;
    if (panel.columns < WIDTH) memset(bytes, 0, panel.rows * WIDTH);
    if (p->make_panel) p->make_panel(p->b.at, &panel);
    for (int64_t row = 0; row < panel.rows && !p->make_panel; row++) {
        const uint8_t *from = (const uint8_t *)p->b.at + (panel.first_row + row) * p->columns + panel.first_column;
        if (row + ROWS_AHEAD < panel.rows) __builtin_prefetch(from + ROWS_AHEAD * p->columns + WIDTH - 1);
        if (panel.columns == WIDTH) /* a fixed size needs no call */
            memcpy(bytes[row], from, WIDTH);
        else
            memcpy(bytes[row], from, panel.columns);
    }
    memset(bytes[panel.rows], flip, 3 * sizeof *bytes);
    for (int64_t k = 0; 4 * k < panel.rows; k++) {
        uint8_t(*four)[WIDTH] = &bytes[4 * k];
        SIMD for (int j = 0; j < WIDTH; j++) {
            uint32_t word = four[0][j] | four[1][j] << 8 | four[2][j] << 16 | (uint32_t)four[3][j] << 24;
            packed[k][j] = word ^= flip * 0x01010101U;
            column_sums[j] += (uint32_t)(((int32_t)(word << 24) >> 24) + ((int32_t)(word << 16) >> 24) +
                                         ((int32_t)(word << 8) >> 24) + ((int32_t)word >> 24));
        }
    }
}

VECTORISED static void multiply_part(const Plan *plan, int64_t first_row, int64_t first_column) {
    const ByteProduct *p = plan->product;
    int64_t rows = smaller(STRIP_ROWS, p->rows - first_row), columns = smaller(WIDTH, p->columns - first_column);
    _Alignas(64) Lanes packed[BLOCK_WORDS], sums[TILE_ROWS], totals[STRIP_ROWS], column_sums = {0};
    memset(totals, 0, parts_of(rows, TILE_ROWS) * sizeof sums);
    for (int64_t done = 0; done < p->depth; done += BLOCK_DEPTH) {
        Panel panel = {done, smaller(BLOCK_DEPTH, p->depth - done), first_column, columns, .stride = WIDTH};
        pack_b(p, panel, packed, column_sums);
        for (int64_t row = 0; row < rows; row += TILE_ROWS) {
            plan->tile(plan->a + (first_row + row) * plan->words + done / 4, plan->words, packed,
                       parts_of(panel.rows, 4), sums);
            for (int r = 0; r < TILE_ROWS; r++) {
                SIMD for (int j = 0; j < WIDTH; j++) totals[row + r][j] += sums[r][j];
            }
        }
    }
    const int32_t *b_zeros = p->b.zeros + first_column;
    uint32_t a_shift = p->a.is_signed ? SIGN_BIT : 0, b_shift = p->b.is_signed ? 0 : SIGN_BIT, depth = p->depth;
    for (int64_t row = first_row; row < first_row + rows; row++) {
        uint32_t a_zero = p->a.zeros[row] + a_shift, row_sum = plan->row_sums[row], *total = totals[row - first_row];
        int32_t *c = p->c + row * p->columns + first_column;
        SIMD for (int64_t j = 0; j < columns; j++) {
            uint32_t b_zero = b_zeros[j] - b_shift;
            c[j] = (int32_t)(total[j] - b_zero * row_sum - a_zero * (column_sums[j] - depth * b_zero));
        }
    }
}

static void multiply_parts(const void *job, int64_t begin, int64_t end) {
    const Plan *plan = job;
    int64_t panels = parts_of(plan->product->columns, WIDTH);
    for (int64_t part = begin; part < end; part++)
        multiply_part(plan, part / panels * STRIP_ROWS, part % panels * WIDTH);
}

void bytes_multiply(Ctx *cx, const ByteProduct *product, ByteInstructions instructions) {
    enum { OPERATIONS_AT_ONCE = 16 };
    Arena mark = temp_mark(cx);
    int64_t rows = product->rows, depth = product->depth, words = parts_of(depth, 4);
    Plan plan = {product, tiles[instructions], words, TEMP(cx, uint32_t, parts_of(rows, TILE_ROWS) * TILE_ROWS * words),
                 TEMP(cx, uint32_t, rows)};
    parallel_for(rows, depth / OPERATIONS_AT_ONCE, copy_a, &plan);
    parallel_for(parts_of(rows, STRIP_ROWS) * parts_of(product->columns, WIDTH),
                 (smaller(rows, STRIP_ROWS) + LANES) * WIDTH * depth / OPERATIONS_AT_ONCE, multiply_parts, &plan);
    temp_release(cx, mark);
}
