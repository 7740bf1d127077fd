#include "pointwise.h"

#include "core/matrix/matrix_block.h"
#include "core/matrix/panels.h"
#include "prefetch.h"

/* A run of rows stays in the cache while it meets each panel. */
enum { ROWS_PER_RUN = 48, PRODUCTS_PER_TASK = 1 << 23, VALUES_PER_TASK = 1 << 17 };

struct packed_product {
    struct dense_product product;
    int64_t panel_count, width; /* in vectors, of all panels but the last */
    vec *panels;
};

static int64_t columns_of(const struct packed_product *packed, int64_t panel)
{
    return smaller(packed->product.outs - panel * packed->width * LANES, packed->width * LANES);
}

static int pack_panels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct packed_product *packed = context;
    const struct dense_product product = packed->product;
    const real *matrix = product.matrix;
    for (int64_t panel = begin; panel < end; panel++) {
        int64_t first = panel * packed->width * LANES, columns = columns_of(packed, panel);
        vec *to = packed->panels + panel * packed->width * product.ins;
        if (product.transposed)
            pack_panel_transposed(to, pieces_of(columns, LANES), matrix + first * product.ins,
                                  product.ins, product.ins, columns);
        else
            pack_panel(to, pieces_of(columns, LANES), matrix + first, product.outs, product.ins,
                       columns);
    }
    return O3L_OK;
}

/* Past the last row, a block repeats that row. */
ALWAYS_INLINE void multiply_run(int width, const struct packed_product *packed, int64_t panel,
                                int64_t begin, int64_t end, struct lookahead *next_run)
{
    const struct dense_product product = packed->product;
    const vec *right = packed->panels + panel * packed->width * product.ins;
    real *result = (real *)product.result + panel * packed->width * LANES;
    int64_t last_lanes = columns_of(packed, panel) - (width - 1) * (int64_t)LANES;
    const int height = full_height(width);
    int64_t lines_per_block =
        pieces_of(height * product.ins * REAL_BYTES, packed->panel_count * LINE_BYTES);
    for (int64_t row = begin; row < end; row += height) {
        const real *left[MAX_BLOCK_HEIGHT];
        vec sums[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH];
        UNROLLED_FOR (int r = 0; r < height; r++) {
            int64_t own = smaller(row + r, end - 1);
            left[r] = (const real *)product.features + own * product.ins;
            prefetch_values(result + own * product.outs, width * (int64_t)LANES);
        }
        for (int64_t line = 0; line < lines_per_block; line++)
            look_ahead(next_run, 1);
        multiply_block(BY_ROWS, height, width, left, 0, product.ins, right, sums);
        UNROLLED_FOR (int r = 0; r < height; r++) {
            real *to = result + smaller(row + r, end - 1) * product.outs;
            UNROLLED_FOR (int64_t v = 0; v < width; v++)
                if (v < width - 1 || last_lanes == LANES)
                    store(to + v * LANES, sums[r][v]);
                else
                    store_first(to + v * LANES, sums[r][v], last_lanes);
        }
    }
}

static int multiply_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct packed_product *packed = context;
    int64_t tally = 0, row_bytes = packed->product.ins * REAL_BYTES;
    for (int64_t row = begin; row < end; row += ROWS_PER_RUN) {
        struct lookahead next_run = {packed->product.features, (row + ROWS_PER_RUN) * row_bytes,
                                     (row + 2 * (int64_t)ROWS_PER_RUN) * row_bytes};
        for (int64_t panel = 0; panel < packed->panel_count; panel++) {
            WITH_CONSTANT_WIDTH(pieces_of(columns_of(packed, panel), LANES), multiply_run, packed,
                                panel, row, smaller(row + ROWS_PER_RUN, end), &next_run);
            if (o3l_poll_after(call, &tally, packed->product.ins) != O3L_OK)
                return O3L_FAILED;
        }
    }
    return O3L_OK;
}

int VARIANT(multiply_dense)(o3l_call *call, const struct dense_product *product)
{
    int64_t vectors = pieces_of(product->outs, LANES), panels = pieces_of(vectors, MAX_BLOCK_WIDTH);
    struct packed_product packed = {*product, panels, pieces_of(vectors, panels),
                                    o3l_scratch(call, vectors * product->ins, sizeof(vec))};
    int64_t runs = pieces_of(PRODUCTS_PER_TASK, ROWS_PER_RUN * product->ins * vectors * LANES);
    if (!packed.panels ||
        o3l_parallel_for(call, panels,
                         pieces_of(VALUES_PER_TASK, product->ins * packed.width * LANES),
                         pack_panels, &packed))
        return O3L_FAILED;
    return o3l_parallel_for(call, product->rows, runs * ROWS_PER_RUN, multiply_rows, &packed);
}
