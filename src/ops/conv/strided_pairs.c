/* Each input lists its own pairs, and one radix sort by output groups them into rows.
 *
 * A record is 64 bits:
 *
 *     64              pair_bits       input_bits       0
 *     | a word of the place | kernel cell | input      |
 *
 * The place is the output's offset in the box around all outputs, with `bits` for each axis from
 * its `first_bit` on. Records are listed by rising input, and the sort is stable and skips the
 * input, so they end up by place, then by cell, then by input. If the place is longer than a word,
 * they are sorted by the cell, and then by one word of the place after another, from the lowest up.
 * The cell and the input never change, and each word is computed from those. */
#include <inttypes.h>

#include "core/cells/cell_sort.h"
#include "core/result_size.h"
#include "core/sort/radix_sort.h"
#include "pair_builder.h"

enum { PAIRS_PER_TASK = 1 << 16, TABLED_REMAINDERS = 8 };

/* An input at `base * stride + remainder - padding` meets output `base + offsets[cell]` through
 * each cell that has its remainder. Such cells and their outputs are evenly spaced. */
struct axis_table {
    struct kernel_axis kernel;
    int shift; /* if the stride is a power of 2; else -1 */
    int64_t *offsets, *remainders;
    struct cell_run {
        int32_t count, first;
    } runs[TABLED_REMAINDERS]; /* the cells that have each remainder */
    int64_t cell_step, output_step, cell_weight;
    int64_t low, high;                 /* of the outputs that may exist */
    int64_t lowest_base, highest_base; /* Between these, no output is out of bounds. */
    int first_bit, bits;               /* of this axis in an output's place */
};

struct output_box {
    int64_t low[MAX_SITE_AXES], high[MAX_SITE_AXES];
};

struct strided {
    const struct sites *sites;
    bool transposed, one_word;
    struct axis_table axes[MAX_SITE_AXES];
    int64_t inputs_per_piece;
    int64_t *piece_splits;    /* of pairs, and later of rows */
    struct output_box *boxes; /* of each piece, and then of all in the first */
    struct result_size size;
    struct records records;
    int input_bits, pair_bits; /* A record's low bits: the input, and with it the cell. */
    int word_start;            /* the bit of the place at which the current word starts */
    struct site_result *outputs;
    struct pair_results *results;
};

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

static int make_table(o3l_call *call, struct kernel_axis kernel, bool transposed,
                      struct axis_table *table)
{
    int64_t divisor = greatest_common_divisor(kernel.stride, kernel.dilation);
    *table = (struct axis_table){
        .kernel = kernel,
        .shift =
            kernel.stride & (kernel.stride - 1) ? -1 : __builtin_ctzll((uint64_t)kernel.stride),
        .offsets = o3l_scratch(call, 2 * kernel.size, sizeof(int64_t)),
        .cell_step = transposed ? 1 : kernel.stride / divisor,
        .output_step = transposed ? kernel.dilation : -kernel.dilation / divisor,
        .low = kernel.bound ? 0 : INT64_MIN,
        .high = kernel.bound ? kernel.bound - 1 : INT64_MAX,
    };
    if (!table->offsets)
        return O3L_FAILED;
    table->remainders = table->offsets + kernel.size;
    for (int64_t cell = 0; cell < kernel.size; cell++) {
        int64_t distance = cell * kernel.dilation;
        table->offsets[cell] = transposed ? distance : -(distance / kernel.stride);
        table->remainders[cell] = transposed ? 0 : distance % kernel.stride;
        if (table->remainders[cell] < TABLED_REMAINDERS &&
            !table->runs[table->remainders[cell]].count++)
            table->runs[table->remainders[cell]].first = (int32_t)cell;
    }
    int64_t reach = table->offsets[kernel.size - 1];
    table->lowest_base = table->low - smaller(reach, 0);
    table->highest_base = table->high - larger(reach, 0);
    return O3L_OK;
}

static inline int64_t base_of(const struct axis_table *table, bool transposed, int64_t coordinate)
{
    int64_t stride = table->kernel.stride, padded = coordinate + table->kernel.padding;
    if (transposed)
        return coordinate * stride - table->kernel.padding;
    return table->shift >= 0 ? padded >> table->shift : padded / stride - (padded % stride < 0);
}

/* The pairs of one input along one axis. */
struct span {
    int64_t count, first_cell, first_output;
};

INLINED struct span span_of(const struct axis_table *table, bool transposed, int64_t coordinate)
{
    int64_t base = base_of(table, transposed, coordinate), count = 0, first = 0;
    int64_t remainder =
        transposed ? 0 : coordinate + table->kernel.padding - base * table->kernel.stride;
    if (remainder < TABLED_REMAINDERS && base >= table->lowest_base &&
        base <= table->highest_base) {
        struct cell_run run = table->runs[remainder];
        return (struct span){run.count, run.first, base + table->offsets[run.first]};
    }
    for (int64_t cell = table->kernel.size - 1; cell >= 0; cell--) {
        int64_t output = base + table->offsets[cell];
        int64_t meets = (table->remainders[cell] == remainder) & (output >= table->low) &
                        (output <= table->high);
        first += (cell - first) & -meets;
        count += meets;
    }
    return (struct span){count, first, base + table->offsets[first]};
}

/* Only a grid without bounds can fail this. */
static int check_outputs(o3l_call *call, const struct strided *builder, int64_t begin, int64_t end)
{
    const struct sites *sites = builder->sites;
    for (int64_t input = begin; input < end; input++)
        for (int axis = 0; axis < sites->dims; axis++) {
            int32_t coordinate = sites->cells[input * sites->dims + axis];
            struct span span = span_of(&builder->axes[axis], builder->transposed, coordinate);
            if (!span.count)
                break;
            int64_t last = span.first_output + (span.count - 1) * builder->axes[axis].output_step;
            if (smaller(span.first_output, last) < INT32_MIN ||
                larger(span.first_output, last) > INT32_MAX)
                return o3l_fail(call, O3L_BAD_VALUE,
                                "coords has %d in column %d, whose outputs do not fit int32",
                                coordinate, builder->outputs->columns - 1 - axis);
        }
    return O3L_OK;
}

/* An input meets exactly one output on the last axis, which is the item's. */
INLINED int64_t count_each(int dims, const struct strided *builder, int64_t begin, int64_t end)
{
    const int32_t *cells = builder->sites->cells;
    int64_t total = 0;
    for (int64_t input = begin; input < end; input++) {
        int64_t count = 1;
        for (int axis = 0; axis < dims - 1; axis++)
            count *= span_of(&builder->axes[axis], builder->transposed, cells[input * dims + axis])
                         .count;
        total += count;
    }
    return total;
}

/* Also finds a box that holds the piece's outputs. */
static int count_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct strided *builder = context;
    int dims = builder->sites->dims;
    struct cell_box inputs;
    PICK_F64_VARIANT(measure_cells, call)(builder->sites->cells + begin * dims, dims, end - begin,
                                          false, &inputs);
    struct output_box *box = &builder->boxes[begin / builder->inputs_per_piece];
    bool fits = true;
    for (int axis = 0; axis < dims; axis++) {
        const struct axis_table *table = &builder->axes[axis];
        int64_t reach = table->offsets[table->kernel.size - 1];
        int64_t low = base_of(table, builder->transposed, inputs.low[axis]) + smaller(reach, 0);
        int64_t high = base_of(table, builder->transposed, inputs.high[axis]) + larger(reach, 0);
        box->low[axis] = clamped(low, table->low, table->high);
        box->high[axis] = clamped(high, table->low, table->high);
        fits &= box->low[axis] >= INT32_MIN && box->high[axis] <= INT32_MAX;
    }
    if (!fits && check_outputs(call, builder, begin, end) != O3L_OK)
        return O3L_FAILED;
    int64_t total = WITH_CONSTANT_DIMS(dims, count_each, builder, begin, end);
    builder->piece_splits[begin / builder->inputs_per_piece + 1] = total;
    return result_size_add(call, &builder->size, total);
}

/* How many bits the numbers up to `highest` need. */
static int bits_for(int64_t highest)
{
    return highest > 0 ? 64 - __builtin_clzll((uint64_t)highest) : 0;
}

/* Returns the bits of an output's place. */
static int lay_out_records(struct strided *builder, int64_t pieces)
{
    struct output_box *box = builder->boxes;
    int place_bits = 0;
    int64_t cell_weight = 1;
    for (int axis = 0; axis < builder->sites->dims; axis++) {
        for (int64_t piece = 1; piece < pieces; piece++) {
            box->low[axis] = smaller(box->low[axis], box[piece].low[axis]);
            box->high[axis] = larger(box->high[axis], box[piece].high[axis]);
        }
        struct axis_table *table = &builder->axes[axis];
        table->first_bit = place_bits;
        place_bits += table->bits = bits_for(box->high[axis] - box->low[axis]);
        table->cell_weight = cell_weight;
        cell_weight *= table->kernel.size;
    }
    builder->input_bits = bits_for(builder->sites->count - 1);
    builder->pair_bits = builder->input_bits + bits_for(cell_weight - 1);
    builder->one_word = builder->pair_bits + place_bits < 64;
    return place_bits;
}

INLINED int list_each(int dims, const struct strided *builder, int64_t begin, int64_t end)
{
    const int32_t *cells = builder->sites->cells;
    bool transposed = builder->transposed;
    struct axis_table tables[MAX_SITE_AXES];
    memcpy(tables, builder->axes, sizeof tables);
    uint64_t *to =
        builder->records.items + builder->piece_splits[begin / builder->inputs_per_piece];
    uint64_t of_cell[MAX_SITE_AXES] = {0}, of_output[MAX_SITE_AXES] = {0},
             steps[MAX_SITE_AXES] = {0}, corner = 0;
    for (int axis = 0; axis < dims; axis++) {
        const struct axis_table *table = &tables[axis];
        of_cell[axis] = (uint64_t)table->cell_weight << builder->input_bits;
        of_output[axis] =
            builder->one_word ? (uint64_t)1 << (builder->pair_bits + table->first_bit) : 0;
        steps[axis] = (uint64_t)table->cell_step * of_cell[axis] +
                      (uint64_t)table->output_step * of_output[axis];
        corner += (uint64_t)builder->boxes->low[axis] * of_output[axis];
    }
    uint64_t *stop =
        builder->records.items + builder->piece_splits[begin / builder->inputs_per_piece + 1];
    for (int64_t input = begin; input < end; input++) {
        const int32_t *cell = cells + input * dims;
        uint64_t record = (uint64_t)input - corner + (uint64_t)cell[dims - 1] * of_output[dims - 1];
        int64_t counts[MAX_SITE_AXES], total = 1, all_counts = 0;
        for (int axis = 0; axis < dims - 1; axis++) {
            struct span span = span_of(&tables[axis], transposed, cell[axis]);
            record += (uint64_t)span.first_cell * of_cell[axis] +
                      (uint64_t)span.first_output * of_output[axis];
            total *= counts[axis] = span.count;
            all_counts |= span.count - 1;
        }
        if (!total)
            continue;
        to[0] = record;
        if (all_counts == 1 && stop - to >= 2 << (dims - 1)) {
            /* At most two on each axis: every corner is written, and the next overwrites one that
             * does not count. So no branch depends on the counts. */
            int64_t lacking = 0, place = 1;
            for (int axis = 0; axis < dims - 1; axis++)
                lacking |= (2 - counts[axis]) << axis;
            for (int vertex = 1; vertex < 1 << (dims - 1); vertex++) {
                uint64_t moved = record;
                for (int axis = 0; axis < dims - 1; axis++)
                    moved += vertex >> axis & 1 ? steps[axis] : 0;
                to[place] = moved;
                place += !(vertex & lacking);
            }
        } else {
            /* Each axis appends shifted copies of the records so far. */
            for (int64_t axis = 0, done = 1; axis < dims - 1; done *= counts[axis++])
                for (int64_t i = done; i < done * counts[axis]; i++)
                    to[i] = to[i - done] + steps[axis];
        }
        to += total;
    }
    return O3L_OK;
}

static int list_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct strided *builder = context;
    return WITH_CONSTANT_DIMS(builder->sites->dims, list_each, builder, begin, end);
}

static inline uint64_t low_bits(uint64_t word, int count)
{
    return word & (((uint64_t)1 << count) - 1);
}

/* The output of a record, less the corner of the box. */
INLINED void find_output(int dims, const struct strided *builder, uint64_t record, uint64_t *output)
{
    const int32_t *input = builder->sites->cells + low_bits(record, builder->input_bits) * dims;
    uint32_t cell = (uint32_t)(low_bits(record, builder->pair_bits) >> builder->input_bits);
    for (int axis = 0; axis < dims; axis++) {
        const struct axis_table *table = &builder->axes[axis];
        if (builder->one_word) {
            output[axis] = low_bits(record >> (builder->pair_bits + table->first_bit), table->bits);
        } else {
            output[axis] = (uint64_t)(base_of(table, builder->transposed, input[axis]) +
                                      table->offsets[cell % (uint32_t)table->kernel.size] -
                                      builder->boxes->low[axis]);
            cell /= (uint32_t)table->kernel.size;
        }
    }
}

static int write_next_word(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct strided *builder = context;
    uint64_t *records = builder->records.items, output[MAX_SITE_AXES];
    for (int64_t i = begin; i < end; i++) {
        find_output(builder->sites->dims, builder, records[i], output);
        uint64_t word = 0;
        for (int axis = 0; axis < builder->sites->dims; axis++) {
            int shift = builder->axes[axis].first_bit - builder->word_start;
            if (shift > -64 && shift < 64)
                word |= shift < 0 ? output[axis] >> -shift : output[axis] << shift;
        }
        records[i] = word << builder->pair_bits | low_bits(records[i], builder->pair_bits);
    }
    return O3L_OK;
}

static int sort_records(o3l_call *call, struct strided *builder, int place_bits)
{
    struct records *records = &builder->records;
    records->low = builder->input_bits;
    records->high = builder->pair_bits + (builder->one_word ? place_bits : 0);
    if (radix_sort(call, records) != O3L_OK)
        return O3L_FAILED;
    records->low = builder->pair_bits;
    for (; !builder->one_word && builder->word_start < place_bits;
         builder->word_start += 64 - builder->pair_bits) {
        records->high = (int)smaller(builder->pair_bits + place_bits - builder->word_start, 64);
        if (o3l_parallel_for(call, records->count, PAIRS_PER_TASK, write_next_word, builder) ||
            radix_sort(call, records))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static bool outputs_differ(const struct strided *builder, uint64_t a, uint64_t b)
{
    uint64_t first[MAX_SITE_AXES] = {0}, second[MAX_SITE_AXES] = {0};
    find_output(builder->sites->dims, builder, a, first);
    find_output(builder->sites->dims, builder, b, second);
    return memcmp(first, second, sizeof first) != 0;
}

static inline bool starts_row(const struct strided *builder, int64_t pair)
{
    const uint64_t *record = builder->records.items + pair;
    if (!pair)
        return true;
    return builder->one_word ? (record[0] ^ record[-1]) >> builder->pair_bits != 0
                             : outputs_differ(builder, record[0], record[-1]);
}

/* Also counts the rows that start in the piece. */
static int write_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct strided *builder = context;
    const uint64_t *records = builder->records.items;
    int32_t *index = builder->results->index, *kernel_index = builder->results->kernel_index;
    int input_bits = builder->input_bits, pair_bits = builder->pair_bits;
    for (int64_t pair = begin; pair < end; pair++) {
        index[pair] = (int32_t)low_bits(records[pair], input_bits);
        kernel_index[pair] = (int32_t)(low_bits(records[pair], pair_bits) >> input_bits);
    }
    int64_t rows = 0;
    for (int64_t pair = begin; pair < end; pair++)
        rows += starts_row(builder, pair);
    builder->piece_splits[begin / PAIRS_PER_TASK + 1] = rows;
    return O3L_OK;
}

INLINED int write_outputs(int dims, const struct strided *given, int64_t begin, int64_t end)
{
    const struct strided builder = *given;
    const struct output_box box = *builder.boxes;
    const struct site_result outputs = *builder.outputs;
    const int64_t *restrict splits = builder.results->row_splits;
    int32_t *narrow = outputs.array->data;
    int64_t *wide = outputs.array->data;
    for (int64_t row = begin; row < end; row++) {
        uint64_t output[MAX_SITE_AXES] = {0};
        find_output(dims, &builder, builder.records.items[splits[row]], output);
        for (int axis = 0; axis < dims && axis < outputs.columns; axis++) {
            int64_t coordinate = (int64_t)output[axis] + box.low[axis];
            int64_t place = (row + 1) * outputs.columns - 1 - axis;
            if (outputs.dtype == O3L_I64)
                wide[place] = coordinate;
            else
                narrow[place] = (int32_t)coordinate;
        }
    }
    return O3L_OK;
}

static int write_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call, (void)end;
    const struct strided builder = *(const struct strided *)context;
    int64_t first = builder.piece_splits[begin / PAIRS_PER_TASK];
    int64_t stop = builder.piece_splits[begin / PAIRS_PER_TASK + 1];
    int64_t *restrict splits = builder.results->row_splits;
    for (int64_t row = first, pair = begin; row < stop; pair++) {
        splits[row] = pair;
        row += starts_row(context, pair);
    }
    return WITH_CONSTANT_DIMS(builder.sites->dims, write_outputs, context, first, stop);
}

static int make_records(o3l_call *call, struct strided *builder, int64_t pieces)
{
    struct records *records = &builder->records;
    int place_bits = lay_out_records(builder, pieces);
    /* A long sort ends in the spare buffer. Then the other is freed before the results are made. */
    uint64_t *kept = records->spare = o3l_scratch(call, records->count, sizeof(uint64_t));
    int64_t mark = o3l_mark(call);
    if (!kept || !(records->items = o3l_scratch(call, records->count, sizeof(uint64_t))) ||
        o3l_parallel_for(call, builder->sites->count, builder->inputs_per_piece, list_pairs,
                         builder) ||
        sort_records(call, builder, place_bits))
        return O3L_FAILED;
    if (records->items == kept)
        o3l_release(call, mark);
    return O3L_OK;
}

int strided_pairs(o3l_call *call, const struct sites *sites, bool transposed,
                  struct site_result *outputs, struct pair_results *results)
{
    struct strided builder = {.sites = sites,
                              .transposed = transposed,
                              .size = {.entry_bytes = 2 * sizeof(uint64_t)},
                              .outputs = outputs,
                              .results = results};
    int64_t most_pairs = 1, steps = 0;
    for (int axis = 0; axis < sites->dims; axis++) {
        if (make_table(call, sites->axes[axis], transposed, &builder.axes[axis]) != O3L_OK)
            return O3L_FAILED;
        most_pairs *= pieces_of(sites->axes[axis].size, builder.axes[axis].cell_step);
        steps += sites->axes[axis].size;
    }
    builder.inputs_per_piece = pieces_of(2 * (int64_t)PAIRS_PER_TASK, most_pairs + steps);
    int64_t pieces = pieces_of(sites->count, builder.inputs_per_piece);
    if (!(builder.boxes = o3l_scratch(call, pieces, sizeof *builder.boxes)) ||
        !(builder.piece_splits = o3l_scratch(call, pieces + 1, sizeof(int64_t))) ||
        o3l_parallel_for(call, sites->count, builder.inputs_per_piece, count_pairs, &builder) ||
        prefix_sum(call, builder.piece_splits, pieces))
        return O3L_FAILED;
    int64_t count = builder.records.count = builder.piece_splits[pieces];
    if (count && make_records(call, &builder, pieces) != O3L_OK)
        return O3L_FAILED;

    pieces = pieces_of(count, PAIRS_PER_TASK);
    if (!(builder.piece_splits = o3l_scratch(call, pieces + 1, sizeof(int64_t))) ||
        output_pairs(call, results, count) ||
        o3l_parallel_for(call, count, PAIRS_PER_TASK, write_pairs, &builder) ||
        prefix_sum(call, builder.piece_splits, pieces))
        return O3L_FAILED;
    int64_t rows = builder.piece_splits[pieces];
    if (rows > INT32_MAX)
        return o3l_fail(call, O3L_NO_MEMORY,
                        "kernel_size gives %" PRId64 " outputs, and the limit is %d", rows,
                        INT32_MAX);
    outputs->array =
        o3l_output(call, outputs->number, outputs->dtype, 2, (int64_t[]){rows, outputs->columns});
    if (!outputs->array || output_row_splits(call, results, rows) != O3L_OK)
        return O3L_FAILED;
    results->row_splits[rows] = count;
    return o3l_parallel_for(call, count, PAIRS_PER_TASK, write_rows, &builder);
}
