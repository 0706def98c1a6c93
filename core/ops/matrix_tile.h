/* The innermost loop of a matrix product, which keeps a tile of C in registers. matrix.c includes this once for each
 * element type and vector width, after defining TILE (the function's name), ELEMENT, VECTOR_BYTES, VECTORS (across a
 * tile) and TARGET. */

#define JOIN_NAMES(a, b) a##b
#define NAMED(a, b) JOIN_NAMES(a, b)

/* `rows` and `vectors` are constants at each call, so the loops over them unroll. */
TARGET ALWAYS_INLINE void NAMED(TILE, _of)(const Tile *t, int rows, int vectors) {
    typedef ELEMENT Vector __attribute__((vector_size(VECTOR_BYTES)));
    enum { WIDTH = VECTOR_BYTES / sizeof(ELEMENT) };
    Vector sums[TILE_ROWS][VECTORS] = {0};
    const char *a[TILE_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) a[r] = t->a + (r < t->rows ? r : 0) * t->a_row_bytes;
    for (int r = 0; r < t->rows && t->c_column_step == 1; r++)
        UNROLLED for (int v = 0; v < vectors; v++)
            __builtin_prefetch((ELEMENT *)t->c + r * t->c_row_step + v * WIDTH, 1);

    for (int64_t k = 0, along = 0; k < t->depth; k++, along += t->a_column_bytes) {
        const char *b = t->b + t->b_row_starts[k];
        Vector across[VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) memcpy(&across[v], b + v * sizeof(Vector), sizeof(Vector));
        UNROLLED for (int r = 0; r < rows; r++) {
            ELEMENT factor;
            memcpy(&factor, a[r] + along, sizeof factor);
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] += factor * across[v];
        }
    }

    ELEMENT ragged[TILE_ROWS][VECTORS * WIDTH];
    int whole = t->c_column_step == 1 ? t->columns / WIDTH : 0;
    UNROLLED for (int r = 0; r < rows; r++) {
        if (r >= t->rows) break;
        ELEMENT *c = (ELEMENT *)t->c + r * t->c_row_step, bias = 0;
        if (t->row_bias) memcpy(&bias, t->row_bias + r * sizeof bias, sizeof bias);
        UNROLLED for (int v = 0; v < vectors; v++) {
            Vector sum = sums[r][v] + bias, before;
            if (t->accumulate && v < whole) {
                memcpy(&before, c + v * WIDTH, sizeof before);
                sum += before;
            }
            memcpy((v < whole ? c : ragged[r]) + v * WIDTH, &sum, sizeof sum);
        }
    }
    for (int column = whole * WIDTH; column < t->columns; column++) {
        ELEMENT *c = (ELEMENT *)t->c + column * t->c_column_step;
        for (int r = 0; r < t->rows; r++, c += t->c_row_step) *c = ragged[r][column] + (t->accumulate ? *c : 0);
    }
}

TARGET ALWAYS_INLINE void NAMED(TILE, _across)(const Tile *t, int vectors) {
    if (t->rows <= 2)
        NAMED(TILE, _of)(t, 2, vectors);
    else if (t->rows <= 4)
        NAMED(TILE, _of)(t, 4, vectors);
    else
        NAMED(TILE, _of)(t, TILE_ROWS, vectors);
}

TARGET static void TILE(const Tile *t) {
    size_t vectors = (t->columns * sizeof(ELEMENT) + VECTOR_BYTES - 1) / VECTOR_BYTES;
    if (vectors == VECTORS)
        NAMED(TILE, _across)(t, VECTORS);
    else if (VECTORS > 2 && vectors > 1)
        vectors == 2 ? NAMED(TILE, _across)(t, 2) : NAMED(TILE, _across)(t, VECTORS - 1);
    else
        NAMED(TILE, _across)(t, 1);
}

#undef TILE
#undef ELEMENT
#undef VECTOR_BYTES
#undef VECTORS
#undef TARGET
