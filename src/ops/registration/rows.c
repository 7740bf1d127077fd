#include "rows.h"

#include "core/integers.h"
#include "core/random.h"

enum { MIDDLE_SAMPLES = 127 };

double quantile_of(double *values, int64_t count, double share)
{
    int64_t wanted = (int64_t)(share * (double)count), low = 0, high = count - 1;
    while (low < high) {
        double pivot = values[wanted];
        int64_t up = low, down = high;
        while (up <= down) {
            while (up < high && values[up] < pivot)
                up++;
            while (down > low && values[down] > pivot)
                down--;
            if (up <= down) {
                double passed = values[up];
                values[up++] = values[down];
                values[down--] = passed;
            }
        }
        low = down < wanted ? up : low;
        high = wanted < up ? down : high;
    }
    return count ? values[wanted] : 0;
}

/* One place from each of `most` equal stretches of `listed`, or of all rows if that is NULL. */
static void draw(const struct rows *rows, const int32_t *listed, int64_t count, int64_t most,
                 struct sample *sample)
{
    int64_t parts = smaller(count, most);
    uint64_t stretch = parts ? ((uint64_t)count << 32) / (uint64_t)parts : 0;
    sample->count = 0;
    for (uint64_t part = 0; part < (uint64_t)parts; part++) {
        uint64_t begin = part * stretch >> 32, end = (part + 1) * stretch >> 32;
        int64_t place = (int64_t)(begin + ((mix_bits(part) >> 32) * (end - begin) >> 32));
        sample->points[sample->count] = row_at(rows, listed ? listed[place] : place);
        sample->count += is_finite_point(sample->points[sample->count]);
    }
}

static int draw_among_finite(o3l_call *call, const struct rows *rows, int64_t most,
                             struct sample *sample)
{
    int64_t mark = o3l_mark(call), count = 0;
    int32_t *finite = o3l_scratch(call, rows->count, sizeof *finite);
    if (!finite)
        return O3L_FAILED;
    for (int64_t row = 0; row < rows->count; row++) {
        finite[count] = (int32_t)row;
        count += is_finite_point(row_at(rows, row));
        if (o3l_poll_step(call, row) != O3L_OK)
            return O3L_FAILED;
    }
    draw(rows, finite, count, most, sample);
    o3l_release(call, mark);
    return O3L_OK;
}

static struct xyz middle_of(const struct sample *sample)
{
    double x[MIDDLE_SAMPLES] = {0}, y[MIDDLE_SAMPLES] = {0}, z[MIDDLE_SAMPLES] = {0};
    int64_t count = smaller(sample->count, MIDDLE_SAMPLES);
    for (int64_t i = 0; i < count; i++) {
        struct xyz point = sample->points[i * sample->count / count];
        x[i] = point.x, y[i] = point.y, z[i] = point.z;
    }
    return (struct xyz){quantile_of(x, count, 0.5), quantile_of(y, count, 0.5),
                        quantile_of(z, count, 0.5)};
}

int sample_rows(o3l_call *call, const struct rows *rows, int64_t most, struct sample *sample)
{
    if (!(sample->points = o3l_scratch(call, smaller(rows->count, most), sizeof *sample->points)))
        return O3L_FAILED;
    draw(rows, NULL, rows->count, most, sample);
    if (sample->count < most && rows->count > most && draw_among_finite(call, rows, most, sample))
        return O3L_FAILED;
    sample->middle = middle_of(sample);
    return O3L_OK;
}
