/* Probes take most of the time, so they run on few samples. A few samples often hold most of the error, and through
 * other layers than the rest: a smooth sky suffers from a rounded input, and a busy street does not. So samples are
 * drawn in proportion to their error, and weighted by the inverse. */
#include <math.h>
#include <stdlib.h>

#include "core/base/bounds.h"
#include "passes/quantize/study.h"

enum { MOST_DRAWN = 8, LEAST_DRAWN_IF_UNEVEN = 3 };

/* The first round of probes may take so long, by the table of costs. */
#define PROBING_NANOSECONDS 6e9
/* Harms are uneven if their standard deviation is more than this share of their mean. */
#define UNEVEN 0.5

int affordable_samples(const Study *study) {
    double run = study->float_nanoseconds / study->calibration.count;
    double round = (study->groups.count + study->pairs.count) * run / 2;
    return (int)clamped((int64_t)fmin(PROBING_NANOSECONDS / round, MOST_DRAWN), 1, study->search.count);
}

static double mean_of(const double values[], int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += values[i];
    return sum / count;
}

static bool are_uneven(const double harms[], int count) {
    double mean = mean_of(harms, count), variance = 0;
    for (int i = 0; i < count; i++) variance += pow(harms[i] - mean, 2) / count;
    return sqrt(variance) > UNEVEN * mean;
}

static int by_weight(const void *a, const void *b) {
    const Draw *one = a, *other = b;
    return one->weight != other->weight ? (one->weight > other->weight) - (one->weight < other->weight)
                                        : one->sample - other->sample;
}

/* The samples are laid end to end in the order of their harms, and are hit at even steps. Each has a least length, so
 * that no weight is large. */
static void draw(Study *study, const double harms[], int wanted) {
    int count = study->search.count;
    double floor = mean_of(harms, count) / 2 + 1e-30, mean = mean_of(harms, count) + floor, end = 0;
    Draw *all = NEW(study->cx, Draw, count);
    for (int i = 0; i < count; i++) all[i] = (Draw){i, mean / (harms[i] + floor)};
    qsort(all, count, sizeof *all, by_weight);
    for (int i = 0; i < count; i++) {
        double begin = end;
        end += wanted / (all[i].weight * count);
        all[i].weight *= (round(end) - round(begin)) / wanted;
        study->drawn += all[i].weight > 0;
    }
    for (int i = 0; i < count; i++)
        if (all[i].weight) PUSH(study->cx, study->draws, (Draw){all[i].sample, all[i].weight * study->drawn});
    for (int i = 0; i < count; i++)
        if (!all[i].weight) PUSH(study->cx, study->draws, (Draw){all[i].sample, 1});
}

/* Where harms are uneven, a few samples may hold none of the hard kind, so those for calibration serve too. */
bool draw_samples(Study *study) {
    int wanted = affordable_samples(study);
    Outcome outcome;
    if (!simulate_plan(study, study->search.count, &outcome)) return false;
    if (are_uneven(outcome.harms, study->search.count)) {
        wanted = (int)larger(wanted, LEAST_DRAWN_IF_UNEVEN);
        EACH(feed, study->calibration)
            if (study->search.count < MOST_SEARCH_SAMPLES) PUSH(study->cx, study->search, *feed);
        if (!simulation_update(study) || !simulate_plan(study, study->search.count, &outcome)) return false;
    }
    draw(study, outcome.harms, wanted);
    return true;
}
