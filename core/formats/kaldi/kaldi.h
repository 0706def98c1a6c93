/* Kaldi's nnet3: named components, and nodes that feed them through *descriptors*, which may reach to other frames.
 *
 * The import computes what nnet3-compute does for one chunk of T frames: the first and last are repeated to fill the
 * context, and T frames come out. Each node becomes a matrix with a row for every frame at which it can be computed. */
#pragma once

#include "core/formats/import/layers.h"

enum { MOST_FRAMES_AWAY = 100000 };

typedef struct {
    const char *type;
    Attrs attrs; /* by token; every vector and matrix is a tensor of rank 2 */
} Component;

/* The frames from `first` to T - 1 + `last`. */
typedef struct {
    int64_t first, last;
} Span;

#define ALL_FRAMES ((Span){INT32_MIN, INT32_MAX})

typedef struct NetNode NetNode;
typedef struct Descriptor Descriptor;

typedef enum {
    D_NODE,
    D_APPEND,
    D_SUM,
    D_CONST,
    D_SCALE,
    D_FAILOVER,
    D_IF_DEFINED,
    D_OFFSET,
    D_SWITCH,
    D_ROUND,
    D_AT_FRAME
} DescriptorKind;

struct Descriptor {
    DescriptorKind kind;
    VEC(Descriptor *) parts;
    NetNode *node;
    int64_t number; /* an offset, a modulus, a frame or a width */
    double factor;
};

typedef VEC(NetNode *) NetNodes;

struct NetNode {
    enum { NODE_INPUT, NODE_COMPONENT, NODE_RANGE, NODE_OUTPUT } kind;
    const char *name;
    const Component *component;
    Descriptor *input;     /* NULL if it reads nothing */
    int64_t offset, width; /* of a range; an input has a width too */

    NetNodes reads, reads_at_once, readers; /* "at once" leaves out other frames that it can do without */
    int walk;                               /* the last that came by */
    int group;                              /* the same for nodes that read one another */
    bool steady;                            /* the same at every frame, like an i-vector; it has one row */
    Span span;
    Value *value;
};

typedef struct {
    Map components;
    Str config;
    NetNodes nodes;
    bool has_priors;
} Net;

/* read.c */

bool is_nnet3(Str contents);
bool nnet3_read(Ctx *cx, Str contents, const Import *import, Net *net);

/* config.c: makes the nodes from the config lines. */
bool nnet3_parse_config(Ctx *cx, Net *net);

/* plan.c */

typedef VEC(NetNodes) Groups;

/* The nodes that the outputs need, in groups that can be computed in this order, with their spans. A group of nodes
 * that read one another is a recurrence. The inputs' span is the context that the outputs need. */
bool nnet3_plan(Ctx *cx, Net *net, Groups *groups);
bool is_recurrence(NetNodes group);
Span descriptor_span(const Descriptor *d);
bool descriptor_is_steady(const Descriptor *d);

/* translate.c */

typedef struct {
    Import *import;
    Builder *b;
    Value *frames; /* T, as a scalar */
} Translation;

/* One row for each frame of `span`. */
Value *translate_descriptor(Translation *t, const Descriptor *d, Span span);
/* Append, Sum or Scale, on parts that have been translated. */
Value *combine_parts(Builder *b, const Descriptor *d, Values parts);
/* What the node makes of its input, which is NULL if it has none. */
Value *translate_node(Translation *t, const NetNode *node, Value *input);

/* recurrence.c */
void translate_recurrence(Translation *t, NetNodes group);

/* components.c */

extern const Mapping kaldi_components[];
/* The frames that a component reads, relative to the one that it makes, and those of them that it cannot do without. */
Ints component_offsets(Ctx *cx, const Component *component, Ints *required);
/* The width of its result; 0 if that is the width of its input. */
int64_t component_width(const Component *component);
