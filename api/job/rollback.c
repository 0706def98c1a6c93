#include "api/job/rollback.h"

enum { MOST_RERUNS = 8, MOST_AMPLIFIER_SEARCHES = 3 };

typedef struct {
    RolledBack rewrite;
    int lineage;
} Earlier;

/* The search for the faulty rewrite. The result is right when the passes stop after `good` rewrites, and differs after
 * `bad`; the next attempt stops after `probe`. Say that of 100 rewrites the 20th, 41st and 70th touched the region that
 * differs. The first probe is 41. If that differs, the next is 20, and if that is right, 40. If 40 is right too, the
 * 41st is the fault: three attempts, where plain halving takes seven. */
typedef struct Bisection {
    int good, bad, probe;
    VEC(int) suspects; /* the rewrites that touched the region, by their place in the log */
    RolledBack fault;  /* the last of the `bad` rewrites */
    int lineage;
    bool requested;
    bool seeks_unchecked; /* in place of a difference, a change that cannot be checked */
    Names narrowed;       /* the values of the region, if `precision` may be the cause */
    VEC(Earlier) earlier; /* the suspects that came before a conversion, and so cannot be tried one by one */
} Bisection;

static const char *copy_text(Ctx *cx, const char *text) { return text ? str_copy(cx, str_of(text)) : NULL; }

static Map set_of(Ctx *cx, Names names) {
    Map set = {0};
    EACH(name, names) map_put(cx, &set, *name, *name);
    return set;
}

static const char *touched_value(const RewriteRecord *record, const Map *values) {
    EACH(name, record->values)
        if (map_get(values, *name)) return *name;
    return NULL;
}

void rollback_apply(const Rollback *rollback, Policy *policy) {
    policy->bans.at = rollback->bans.at;
    policy->bans.count = policy->bans.capacity = rollback->bans.count;
    policy->kept_wide = rollback->kept_wide;
    policy->amplifiers = rollback->amplifiers;
    policy->stops_early = rollback->bisection != NULL;
    policy->most_rewrites = rollback->bisection ? rollback->bisection->probe : 0;
}

static void undo(Ctx *cx, Rollback *rollback, RolledBack fault, int lineage) {
    PUSH(cx, rollback->undone, fault);
    PUSH(cx, rollback->bans, {fault.rule, fault.everywhere ? EVERYWHERE : lineage});
}

/* Returns whether any of them is new. */
static bool keep_wide(Ctx *cx, Rollback *rollback, Names values) {
    Map known = set_of(cx, rollback->kept_wide);
    int before = rollback->kept_wide.count;
    EACH(name, values)
        if (!map_get(&known, *name)) PUSH(cx, rollback->kept_wide, *name);
    return rollback->kept_wide.count > before;
}

static AttemptOutcome blame(Ctx *cx, Rollback *rollback, const Bisection *bisection) {
    RolledBack fault = bisection->fault;
    rollback->bisection = NULL;
    if (bisection->requested && rollback->reruns < MOST_RERUNS && keep_wide(cx, rollback, bisection->narrowed)) {
        rollback->reruns++;
        return ATTEMPT_RETRY;
    }
    if (bisection->seeks_unchecked && (!fault.rule || bisection->requested)) {
        rollback->reruns = MOST_RERUNS; /* the next attempt stands, inconclusive as it is */
        return ATTEMPT_RETRY;
    }
    if (bisection->requested && bisection->earlier.count && rollback->reruns++ < MOST_RERUNS) {
        EACH(each, bisection->earlier) {
            each->rewrite.message = fault.message;
            undo(cx, rollback, each->rewrite, each->lineage);
        }
        return ATTEMPT_RETRY;
    }
    if (!fault.rule) {
        fail(cx, E_DIFFERS, "the result differs, and no rewrite is the cause. %s", fault.message);
        return ATTEMPT_FAILED;
    }
    if (bisection->requested) {
        fail(cx, E_DIFFERS, "the conversion that was asked for (%s) changes what the model computes. %s", fault.rule,
             fault.message);
        return ATTEMPT_FAILED;
    }
    if (++rollback->reruns > MOST_RERUNS) {
        fail(cx, E_DIFFERS,
             "the result still differs after %d rewrites were undone; leave out their rules with "
             "`skip`. %s",
             rollback->undone.count, fault.message);
        return ATTEMPT_FAILED;
    }
    fault.everywhere = bans_have(rollback->bans, fault.rule);
    undo(cx, rollback, fault, bisection->lineage);
    return ATTEMPT_RETRY;
}

/* Takes the first `count` rewrites of this run to be enough for the difference. */
static void set_bad(Ctx *cx, Bisection *bisection, const PassRun *run, int count, const Difference *difference) {
    const RewriteRecord *last = count ? &run->log.at[count - 1] : &(RewriteRecord){0};
    bisection->bad = count;
    bisection->fault =
        (RolledBack){copy_text(cx, last->rule), copy_text(cx, last->node), copy_text(cx, difference->value),
                     copy_text(cx, difference->message), .number = last->number};
    bisection->lineage = last->lineage;
    bisection->requested = last->requested;
}

/* Just after the middle suspect; then just before the last one; and only then halfway. */
static int next_probe(const Bisection *bisection) {
    int first = 0, count = 0;
    bool last_is_suspect = false;
    EACH(suspect, bisection->suspects) {
        first += *suspect + 1 <= bisection->good;
        count += *suspect + 1 > bisection->good && *suspect + 1 < bisection->bad;
        last_is_suspect |= *suspect + 1 == bisection->bad;
    }
    if (count) return bisection->suspects.at[first + count / 2] + 1;
    return last_is_suspect ? bisection->bad - 1 : (bisection->good + bisection->bad) / 2;
}

static AttemptOutcome narrow(Ctx *cx, Rollback *rollback, Bisection *bisection) {
    if (bisection->bad <= bisection->good + 1) return blame(cx, rollback, bisection);
    bisection->probe = next_probe(bisection);
    rollback->bisection = bisection;
    return ATTEMPT_RETRY;
}

static RolledBack undone_at(Ctx *cx, const RewriteRecord *record, const Map *values, const char *message) {
    return (RolledBack){copy_text(cx, record->rule), copy_text(cx, record->node),
                        copy_text(cx, touched_value(record, values)), message, .number = record->number};
}

static Bisection *bisection_new(Ctx *cx, const PassRun *run, Names region) {
    Bisection *bisection = NEW(cx, Bisection, 1);
    Map values = set_of(cx, region);
    bisection->good = -1;
    EACH(name, region)
        if (narrows_floats(run->policy)) PUSH(cx, bisection->narrowed, copy_text(cx, *name));
    for (int i = 0; i < run->log.count; i++)
        if (run->log.at[i].requested)
            bisection->good = i; /* half a conversion is no model, so those go together */
        else if (touched_value(&run->log.at[i], &values))
            PUSH(cx, bisection->suspects, i);
    EACH(i, bisection->suspects) {
        const RewriteRecord *record = &run->log.at[*i];
        if (*i < bisection->good) PUSH(cx, bisection->earlier, {undone_at(cx, record, &values, NULL), record->lineage});
    }
    return bisection;
}

static AttemptOutcome seek_fault(Ctx *cx, Rollback *rollback, const PassRun *run, const Difference *difference) {
    if (difference->in_original) {
        fail(cx, E_DIFFERS, "%s", difference->message);
        return ATTEMPT_FAILED;
    }
    Bisection *bisection = bisection_new(cx, run, difference->region);
    bool has_one_suspect = bisection->suspects.count == 1 && bisection->good < 0;
    set_bad(cx, bisection, run, has_one_suspect ? bisection->suspects.at[0] + 1 : run->log.count, difference);
    return has_one_suspect ? blame(cx, rollback, bisection) : narrow(cx, rollback, bisection);
}

static Difference unchecked_change(Ctx *cx, const Verdict *verdict) {
    return (Difference){verdict->unchecked_values.at[0],
                        format(cx, "It could not be checked: %s.", verdict->first_unchecked.why)};
}

/* A change that cannot be checked is not made. All the rewrites that touched one go at once. */
static AttemptOutcome undo_unchecked(Ctx *cx, Rollback *rollback, const PassRun *run, const Verdict *verdict) {
    if (!verdict->unchecked_values.count || rollback->reruns >= MOST_RERUNS) return ATTEMPT_ACCEPTED;
    Difference change = unchecked_change(cx, verdict);
    Bisection *bisection = bisection_new(cx, run, verdict->unchecked_values);
    if (!bisection->suspects.count) {
        bisection->seeks_unchecked = true;
        set_bad(cx, bisection, run, run->log.count, &change);
        return narrow(cx, rollback, bisection);
    }
    Map values = set_of(cx, verdict->unchecked_values);
    EACH(suspect, bisection->suspects) {
        const RewriteRecord *record = &run->log.at[*suspect];
        undo(cx, rollback, undone_at(cx, record, &values, change.message), record->lineage);
    }
    rollback->reruns++;
    return ATTEMPT_RETRY;
}

void rollback_rule_out(Ctx *cx, Rollback *rollback, const PassRun *run, const char *rule, const Verdict *verdict) {
    const char *message = verdict->status == STATUS_MISMATCH ? verdict->difference.message : verdict->advice;
    RolledBack fault = {rule, .value = copy_text(cx, verdict->difference.value), copy_text(cx, message),
                        .everywhere = true, .number = NO_NUMBER};
    EACH(record, run->log)
        if (!fault.node && same(record->rule, rule)) {
            fault.node = copy_text(cx, record->node);
            fault.number = record->number;
        }
    undo(cx, rollback, fault, EVERYWHERE);
}

/* An output drifted because some node amplifies rounding errors. Forbids new rounding upstream of that node, or, if
 * that has been tried, upstream of the output. Returns whether anything new is forbidden. */
static bool avoid_drift(Ctx *cx, Rollback *rollback, const Verdict *verdict) {
    bool searches = rollback->amplifier_searches++ < MOST_AMPLIFIER_SEARCHES;
    Names known = rollback->amplifiers;
    EACH(drift, verdict->drifts) {
        const char *value =
            searches && drift->amplified && !names_have(known, drift->amplified) ? drift->amplified : drift->output;
        if (!names_have(rollback->amplifiers, value)) PUSH(cx, rollback->amplifiers, copy_text(cx, value));
    }
    if (!rollback->first_drift) rollback->first_drift = copy_text(cx, verdict->drifts.at[0].message);
    return rollback->amplifiers.count > known.count;
}

void rollback_note_drift(Ctx *cx, const Rollback *rollback) {
    if (rollback->amplifiers.count)
        note(cx,
             "Rewrites that change the rounding before '%s' were left out. A first attempt with them showed why: %s",
             names_join(cx, rollback->amplifiers, "' and '"), rollback->first_drift);
}

AttemptOutcome rollback_review(Ctx *cx, Rollback *rollback, const PassRun *run, const Verdict *verdict) {
    bool differs = verdict->status == STATUS_MISMATCH;
    Bisection *bisection = rollback->bisection;
    if (verdict->drifts.count && avoid_drift(cx, rollback, verdict)) {
        rollback->bisection = NULL; /* its counts are of a sequence of rewrites that will now change */
        return ATTEMPT_RETRY;
    }
    if (!bisection)
        return differs ? seek_fault(cx, rollback, run, &verdict->difference)
                       : undo_unchecked(cx, rollback, run, verdict);
    int made = bisection->probe < run->log.count ? bisection->probe : run->log.count;
    if (differs) {
        set_bad(cx, bisection, run, made, &verdict->difference);
    } else if (bisection->seeks_unchecked && verdict->unchecked_values.count) {
        Difference change = unchecked_change(cx, verdict);
        set_bad(cx, bisection, run, made, &change);
    } else {
        bisection->good = bisection->probe;
    }
    return narrow(cx, rollback, bisection);
}
