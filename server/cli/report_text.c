#include "server/cli/report_text.h"

#include <math.h>
#include <stdlib.h>

#include "api/json/escape.h"
#include "core/base/bounds.h"
#include "server/cli/terminal.h"

enum { OPERATORS_SHOWN = 12, FINDINGS_SHOWN = 8, NARROWEST_LABELS = 26, WIDEST_LABELS = 46 };

typedef struct {
    FILE *to;
    int label_width;
} Table;

typedef struct {
    const char *name;
    int64_t before, after;
} OperatorChange;

typedef VEC(OperatorChange) OperatorChanges;

static const json_t *member(const json_t *report, const char *part, const char *key) {
    return json_object_get(json_object_get(report, part), key);
}

const char *report_status(const json_t *report) { return json_string_value(member(report, "verification", "status")); }

static const char *change_text(Ctx *cx, double before, double after) {
    if (before == 0) return after == 0 ? "" : "new";
    double percent = 100 * (after - before) / before;
    if (after > 0 && percent < -99) percent = -99; /* -100% says that none is left */
    return fabs(percent) < 0.5 ? "" : format(cx, "%+.0f%%", percent);
}

static void print_row(Ctx *cx, Table table, Style style, const char *label, const char *before, const char *after,
                      const char *change) {
    const char *row = format(cx, "%-*s %11s %11s %8s", table.label_width, label, before, after, change);
    fprintf(table.to, "%s\n", styled(cx, table.to, style, row));
}

/* `unit` is NULL for a count that is shown in full. */
static void print_total(Ctx *cx, Table table, const json_t *report, const char *label, const char *key,
                        const char *unit) {
    const json_t *sides[] = {member(report, "before", key), member(report, "after", key)};
    const char *texts[2];
    if (!json_is_number(sides[0]) || !json_is_number(sides[1])) return;
    for (int i = 0; i < 2; i++)
        texts[i] =
            unit ? scaled_text(cx, json_number_value(sides[i]), unit) : count_text(cx, json_integer_value(sides[i]));
    print_row(cx, table, PLAIN, label, texts[0], texts[1],
              change_text(cx, json_number_value(sides[0]), json_number_value(sides[1])));
}

static bool has_unknown_flops(const json_t *summary) {
    return json_integer_value(json_object_get(summary, "flops_unknown"));
}

static json_int_t open_sizes(const json_t *summary) {
    return json_integer_value(json_object_get(summary, "open_sizes"));
}

const char *flops_remark(const json_t *summary) {
    return open_sizes(summary) && !has_unknown_flops(summary) ? " (open sizes at 1)" : "";
}

const char *flops_text(Ctx *cx, const json_t *summary) {
    return has_unknown_flops(summary) ? "unknown"
                                      : scaled_text(cx, json_number_value(json_object_get(summary, "flops")), "");
}

static void print_flops(Ctx *cx, Table table, const json_t *report) {
    const json_t *before = json_object_get(report, "before"), *after = json_object_get(report, "after");
    const char *label = format(cx, "FLOPs%s", flops_remark(*flops_remark(before) ? before : after));
    if (has_unknown_flops(before) || has_unknown_flops(after) || open_sizes(before) != open_sizes(after))
        print_row(cx, table, PLAIN, label, flops_text(cx, before), flops_text(cx, after), "");
    else
        print_total(cx, table, report, label, "flops", "");
}

static int by_largest_change(const void *a, const void *b) {
    const OperatorChange *one = a, *other = b;
    int64_t gap = llabs(other->before - other->after) - llabs(one->before - one->after);
    return gap ? (gap > 0) - (gap < 0) : strcmp(one->name, other->name);
}

static OperatorChanges operator_changes(Ctx *cx, const json_t *report) {
    json_t *before = (json_t *)member(report, "before", "operators"), *count;
    json_t *after = (json_t *)member(report, "after", "operators");
    OperatorChanges changes = {0};
    const char *name;
    json_object_foreach(before, name, count) {
        OperatorChange change = {name, json_integer_value(count), json_integer_value(json_object_get(after, name))};
        if (change.before != change.after) PUSH(cx, changes, change);
    }
    json_object_foreach(after, name, count) {
        if (!json_object_get(before, name)) PUSH(cx, changes, (OperatorChange){name, 0, json_integer_value(count)});
    }
    if (changes.count) qsort(changes.at, changes.count, sizeof *changes.at, by_largest_change);
    return changes;
}

void print_comparison(Ctx *cx, FILE *to, const json_t *report, const char *first, const char *second) {
    OperatorChanges changes = operator_changes(cx, report);
    Table table = {to, NARROWEST_LABELS};
    for (int i = 0; i < changes.count && i < OPERATORS_SHOWN; i++)
        table.label_width = (int)clamped((int64_t)strlen(changes.at[i].name) + 2, table.label_width, WIDEST_LABELS);
    print_row(cx, table, BOLD, "", first, second, "change");
    print_total(cx, table, report, "nodes", "nodes", NULL);
    for (int i = 0; i < changes.count && i < OPERATORS_SHOWN; i++) {
        OperatorChange change = changes.at[i];
        print_row(cx, table, DIM, format(cx, "  %s", printable(cx, change.name, "")), count_text(cx, change.before),
                  count_text(cx, change.after), change_text(cx, change.before, change.after));
    }
    if (changes.count > OPERATORS_SHOWN)
        fprintf(to, "%s\n", styled(cx, to, DIM, format(cx, "  and %d more", changes.count - OPERATORS_SHOWN)));
    print_total(cx, table, report, "parameters", "parameters", NULL);
    const char *format_before = shown(cx, json_object_get(report, "before"), "format");
    bool one_format = same(format_before, shown(cx, json_object_get(report, "after"), "format"));
    print_total(cx, table, report, one_format ? "size" : format(cx, "size (was %s)", format_before), "bytes", "B");
    print_flops(cx, table, report);
    fputc('\n', to);
}

static const char *note_text(Ctx *cx, const json_t *item) {
    return json_is_string(item) ? printable(cx, json_string_value(item), "") : "";
}

static const char *rollback_text(Ctx *cx, const json_t *item) {
    return format(cx, "%s at '%s': %s", shown(cx, item, "rule"), shown(cx, item, "node"), shown(cx, item, "message"));
}

static const char *gap_text(Ctx *cx, const json_t *item) {
    return format(cx, "%s: %s", shown(cx, item, "what"), shown(cx, item, "why"));
}

static void print_list(Ctx *cx, FILE *to, const char *label, const json_t *list,
                       const char *describe(Ctx *, const json_t *)) {
    size_t count = json_array_size(list);
    for (size_t i = 0; i < count && i < FINDINGS_SHOWN; i++)
        fprintf(to, "%s %s\n", label, describe(cx, json_array_get(list, i)));
    if (count > FINDINGS_SHOWN) fprintf(to, "%s %zu more, which --report lists\n", label, count - FINDINGS_SHOWN);
}

static double number(const json_t *item, const char *key) {
    const json_t *value = json_object_get(item, key);
    return json_is_string(value) ? INFINITY : json_number_value(value);
}

static const char *accuracy_text(Ctx *cx, const json_t *output) {
    double share = number(output, "agreement"); /* 100% says that no row changed */
    const char *agreement = format(cx, "agreement %.1f%%", 100 * (share < 1 ? fmin(share, 0.999) : share));
    if (json_is_null(json_object_get(output, "error")))
        return format(cx, "'%s': %s", shown(cx, output, "name"), agreement);
    return format(cx, "'%s': error %.3g (%.3g with the margin), cosine %.5f, %s", shown(cx, output, "name"),
                  number(output, "error"), number(output, "error_bound"), number(output, "cosine"), agreement);
}

static const char *layer_name(Ctx *cx, const json_t *layer, const char *otherwise) {
    return format(cx, "%s '%s'", shown(cx, layer, "op"),
                  shown(cx, layer, *shown(cx, layer, "node") ? "node" : otherwise));
}

static const char *source_text(Ctx *cx, const json_t *item) {
    return format(cx, "%s takes the error from %.2g to %.2g", layer_name(cx, item, "value"),
                  number(item, "error_before"), number(item, "error"));
}

static void print_forms(Ctx *cx, FILE *to, const json_t *quantization) {
    const json_t *layers = json_object_get(quantization, "layers"), *costliest = NULL;
    Names forms = {0}, counts = {0};
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const char *form = shown(cx, layer, "form");
        if (!costliest || number(layer, "error_share") > number(costliest, "error_share")) costliest = layer;
        if (names_have(forms, form)) continue;
        int count = 0;
        for (size_t k = i; k < json_array_size(layers); k++)
            count += same(shown(cx, json_array_get(layers, k), "form"), form);
        PUSH(cx, forms, form);
        PUSH(cx, counts, format(cx, "%d %s", count, form));
    }
    fprintf(to, "%s %s. Expect about %.2f of the float model's time in ONNX Runtime.\n",
            styled(cx, to, BOLD, "Layers:"), names_join(cx, counts, ", "), number(quantization, "expected_time"));
    fprintf(to, "%s %s, with %.0f%% of the error\n", styled(cx, to, BOLD, "Costliest:"),
            layer_name(cx, costliest, "output"), 100 * number(costliest, "error_share"));
}

void print_findings(Ctx *cx, FILE *to, const json_t *report) {
    if (json_is_null(member(report, "quantization", "advice")))
        print_forms(cx, to, json_object_get(report, "quantization"));
    print_list(cx, to, styled(cx, to, BOLD, "Output"), member(report, "accuracy", "outputs"), accuracy_text);
    print_list(cx, to, styled(cx, to, BOLD, "Worst:"), member(report, "accuracy", "worst_layers"), source_text);
    print_list(cx, to, styled(cx, to, BOLD, "Note:"), json_object_get(report, "notes"), note_text);
    print_list(cx, to, styled(cx, to, YELLOW, "Undone:"), member(report, "verification", "rolled_back"), rollback_text);
    print_list(cx, to, styled(cx, to, YELLOW, "Not checked:"), member(report, "verification", "not_checked"), gap_text);
}

static const char *agreement_text(Ctx *cx, const json_t *verification) {
    const json_t *outputs = json_object_get(verification, "outputs");
    double largest = 0;
    for (size_t i = 0; i < json_array_size(outputs); i++)
        largest = fmax(largest, json_number_value(json_object_get(json_array_get(outputs, i), "max_abs_error")));
    long long trials = json_integer_value(json_object_get(verification, "trials"));
    if (!trials) return "both models do the very same steps, so no trial was needed.";
    return format(cx, "the models agree in %lld trial%s; %s.", trials, trials == 1 ? "" : "s",
                  largest > 0 ? format(cx, "the largest error in an output is %.2g", largest)
                              : "the outputs are identical");
}

void print_verdict(Ctx *cx, FILE *to, const json_t *report) {
    const json_t *verification = json_object_get(report, "verification");
    const char *status = report_status(report), *sentence = shown(cx, verification, "advice");
    Style style = YELLOW;
    if (same(status, "verified")) {
        style = GREEN;
        sentence = agreement_text(cx, verification);
        if (same(shown(cx, report, "baseline"), "edited"))
            sentence = format(cx, "after the changes that you asked for, %s", sentence);
    } else if (same(status, "approximate")) {
        style = GREEN;
        sentence = format(cx, "every output is within the budget on %.0f samples%s.",
                          json_number_value(member(report, "accuracy", "samples")),
                          json_array_size(json_object_get(report, "passes")) ? " that took no part in tuning" : "");
    } else if (same(status, "mismatch")) {
        style = RED;
        sentence = shown(cx, json_object_get(verification, "mismatch"), "message");
    } else if (same(status, "unverified")) {
        sentence = "nothing was checked, as --verify off asks.";
    }
    fprintf(to, "%s %s\n", styled(cx, to, style, format(cx, "%s:", printable(cx, status, ""))), sentence);
}
