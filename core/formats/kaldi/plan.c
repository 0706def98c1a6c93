/* The order of the nodes, and the frames at which each can be computed. */
#include <stddef.h>
#include <stdlib.h>

#include "core/formats/kaldi/kaldi.h"

static bool is_bounded(Span span) { return span.first != ALL_FRAMES.first; }

static Span span_shared(Span a, Span b) {
    return (Span){a.first > b.first ? a.first : b.first, a.last < b.last ? a.last : b.last};
}

bool descriptor_is_steady(const Descriptor *d) {
    if (d->kind == D_NODE) return d->node->steady;
    EACH(part, d->parts)
        if (d->kind != D_AT_FRAME && !descriptor_is_steady(*part)) return false;
    return d->kind != D_SWITCH;
}

Span descriptor_span(const Descriptor *d) {
    if (d->kind == D_NODE) return d->node->span;
    if (d->kind == D_FAILOVER) return descriptor_span(d->parts.at[d->parts.count - 1]);
    Span span = ALL_FRAMES;
    if (d->kind == D_IF_DEFINED || d->kind == D_AT_FRAME) return span;
    EACH(part, d->parts) span = span_shared(span, descriptor_span(*part));
    if (!is_bounded(span)) return span;
    if (d->kind == D_OFFSET) return (Span){span.first - d->number, span.last - d->number};
    if (d->kind == D_ROUND) span.first += ((-span.first % d->number) + d->number) % d->number;
    return span;
}

static void link_reads(Ctx *cx, NetNode *node, const Descriptor *d, bool optional, int64_t offset) {
    if (d->kind == D_NODE) {
        PUSH(cx, node->reads, d->node);
        PUSH(cx, d->node->readers, node);
        if (!optional || !offset) PUSH(cx, node->reads_at_once, d->node);
    }
    EACH(part, d->parts)
        link_reads(cx, node, *part, optional || d->kind == D_IF_DEFINED,
                   offset + (d->kind == D_OFFSET ? d->number : 0));
}

typedef struct {
    NetNode *node;
    int next;
} Visit;

/* Appends, each after those that it leads to, the nodes that the walk before `walk` has seen and this one has not.
 * `edges` is the place of one of a node's lists. */
static void walk_from(Ctx *cx, NetNode *start, size_t edges, int walk, NetNodes *finished) {
    VEC(Visit) path = {0};
    if (start->walk != walk - 1) return;
    start->walk = walk;
    PUSH(cx, path, (Visit){start});
    while (path.count) {
        Visit *top = &path.at[path.count - 1];
        const NetNodes *leads_to = (const NetNodes *)((const char *)top->node + edges);
        NetNode *next = top->next < leads_to->count ? leads_to->at[top->next++] : NULL;
        if (!next) PUSH(cx, *finished, path.at[--path.count].node);
        if (!next || next->walk != walk - 1) continue;
        next->walk = walk;
        PUSH(cx, path, (Visit){next});
    }
}

/* Kosaraju's two walks find the groups, after one for the needed nodes. A last one orders each group within a frame. */
static Groups find_groups(Ctx *cx, const Net *net) {
    NetNodes needed = {0}, by_readers = {0};
    Groups groups = {0};
    EACH(node, net->nodes)
        if ((*node)->kind == NODE_OUTPUT) walk_from(cx, *node, offsetof(NetNode, reads), 1, &needed);
    EACH(node, needed) walk_from(cx, *node, offsetof(NetNode, readers), 2, &by_readers);
    for (int i = by_readers.count - 1; i >= 0; i--) {
        NetNodes members = {0}, ordered = {0};
        walk_from(cx, by_readers.at[i], offsetof(NetNode, reads), 3, &members);
        EACH(node, members) walk_from(cx, *node, offsetof(NetNode, reads_at_once), 4, &ordered);
        EACH(node, members) (*node)->group = groups.count + 1;
        if (members.count) PUSH(cx, groups, ordered);
    }
    return groups;
}

bool is_recurrence(NetNodes group) {
    EACH(read, group.at[0]->reads)
        if ((*read)->group == group.at[0]->group) return true;
    return false;
}

static void set_span(NetNode *node, Span context, bool recurs) {
    bool is_ivector = node->kind == NODE_INPUT && same(node->name, "ivector");
    node->steady = node->input ? !recurs && descriptor_is_steady(node->input) : node->kind != NODE_INPUT || is_ivector;
    node->span = node->input ? descriptor_span(node->input) : node->steady ? ALL_FRAMES : context;
    if (!node->steady && !recurs && !is_bounded(node->span)) node->span = context;
}

/* A recurrence runs over the frames that all its nodes have. */
static bool set_spans(Ctx *cx, Groups groups, Span context) {
    EACH(group, groups) {
        Span shared = ALL_FRAMES;
        bool recurs = is_recurrence(*group);
        EACH(node, *group) (*node)->span = ALL_FRAMES;
        EACH(node, *group) {
            set_span(*node, context, recurs);
            shared = span_shared(shared, (*node)->span);
        }
        if (recurs && !is_bounded(shared))
            return fail(cx, E_BAD_MODEL, "the recurrence at '%s' reads no frames, so it never starts",
                        group->at[0]->name);
        if (is_bounded(shared) && (llabs(shared.first) > MOST_FRAMES_AWAY || llabs(shared.last) > MOST_FRAMES_AWAY))
            return fail(cx, E_LIMIT, "'%s' has a context past the limit of %d frames", group->at[0]->name,
                        MOST_FRAMES_AWAY);
        EACH(node, *group) {
            Span own = (*node)->span;
            if (is_bounded(own) && (own.first != shared.first || own.last != shared.last))
                return fail(cx, E_UNSUPPORTED,
                            "the nodes of the recurrence at '%s' start at different frames, which is not supported",
                            (*node)->name);
            (*node)->span = shared;
        }
    }
    return true;
}

static bool find_lacking(const Net *net, Span *context) {
    Span has = {0, 0};
    EACH(node, net->nodes)
        if ((*node)->kind == NODE_OUTPUT) has = span_shared(has, (*node)->span);
    *context = (Span){context->first - has.first, context->last - has.last};
    return has.first || has.last;
}

bool nnet3_plan(Ctx *cx, Net *net, Groups *groups) {
    EACH(node, net->nodes)
        if ((*node)->input) link_reads(cx, *node, (*node)->input, false, 0);
    *groups = find_groups(cx, net);
    /* Round can swallow what is added, so it may take more than one go. The limit on spans ends it. */
    Span context = {0, 0};
    do {
        if (!in_time(cx) || !set_spans(cx, *groups, context)) return false;
    } while (find_lacking(net, &context));
    return true;
}
