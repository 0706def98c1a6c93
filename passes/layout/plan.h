/* The problem that the solver works on.
 *
 *     Site -- end --> Flow <-- end -- Site          a Flow is a value with all that is only converted from it
 *
 * Each end of a site reads or writes its flow in some layout. A flow costs a conversion for each layout but one. */
#pragma once

#include "core/infer/links.h"
#include "passes/layout/conversions.h"

typedef struct Site Site;
typedef struct Flow Flow;

/* Layouts are in the site's letters, except for `seen`. */
typedef struct {
    Port port;
    Site *site;
    Flow *flow;
    Layout written; /* as the graph has it now */
    Layout seen;    /* the same in the flow's letters */
    Layout chosen, proposed;
} End;

/* A node, or a value that subgraphs pass on, which could take another layout. */
struct Site {
    Node *node;
    const LayoutRule *rule;
    VEC(End) ends;
    bool bound;                      /* the request has settled it */
    int64_t own_cost, proposed_cost; /* apart from conversions */
    int visit, vertex;
};

typedef VEC(Layout) LayoutList;

struct Flow {
    int64_t weight; /* of one conversion; 0 for a constant */
    VEC(End *) ends;
    LayoutList fixed; /* in which it is made or read by what is no site */
    LayoutList tried;
    int visit;
};

typedef struct {
    Ctx *cx;
    LayoutList data, kernels; /* requested, at most one for each rank */
    VEC(Site *) sites;
    VEC(Flow *) flows;
} Plan;

/* plan.c */
void plan_fill(Plan *plan, const Model *model, const Layouts *layouts);
/* The one that has the same letters; NULL if there is none. */
const Layout *requested_like(LayoutList requested, const Layout *layout);
bool site_changes(const Site *site);
static inline Conversion end_conversion(const End *end) { return (Conversion){end->written, end->chosen}; }

/* propose.c */

/* Gives convolutions and pools the requested layouts. */
bool plan_bind(Plan *plan);
/* Fills in `proposed` for every end, so that this end has `layout`, or else one near it. False if the rule has none. */
bool site_propose(const Plan *plan, const End *end, const Layout *layout);
/* Whether padding that is zero in the operands is zero in the result, when that has this layout. */
bool site_keeps_zeros(Ctx *cx, const Site *site, const Layout *result);

/* regroup.c */
bool propose_regrouped(Ctx *cx, const End *end, const Layout *layout);
/* The constant that makes a Reshape of `x` give `result`; false if that needs a computed one. */
bool reshape_target(const Type *x, const Type *result, int64_t target[]);

/* solve.c */
bool plan_solve(Plan *plan);

/* rebuild.c */
bool plan_carry_out(const Plan *plan, Converter *converter);
