/* A rule from text to tree. Patterns and expressions share one grammar (parse.c); resolve.c then gives each name its
 * slot, expands definitions and pipes, and checks each side for what only the other may hold. */
#pragma once

#include "passes/engine/datum.h"
#include "passes/engine/rules.h"

typedef struct {
    const char *name;
    Str text;
} Source;

/* `a`, `b` and `c` are the `args`. */
typedef enum {
    X_LITERAL,
    X_NAME,
    X_LIST,     /* [a, b] or (a, b) */
    X_SPREAD,   /* ..a */
    X_PAIR,     /* a = b; an attribute or a named argument has `name` and `a` alone */
    X_OPERATOR, /* Name(a, b){attrs}, and a + b */
    X_IF,       /* a if b else c; a pattern has no c */
    X_OUTPUTS,  /* (a) = b: in a pattern, the outputs of b match the list a; else the list of `count` outputs of a */
    /* Only in patterns. */
    X_ANY,      /* _ */
    X_CONST,    /* const a */
    X_NEAR,     /* ~literal */
    X_OPTIONAL, /* a? */
    X_EITHER,   /* a | b */
    X_NAMED,    /* a as name */
    /* Only in expressions. */
    X_CALL, /* name(a, b) */
    X_LET,  /* a, computed once when first needed */
    X_AND,
    X_OR,
    X_NOT,
    X_COMPARE, /* a name b */
    X_IN,
    X_INDEX, /* a[b] */
    X_SLICE, /* a[b:c] */
    X_EACH,  /* [a for name in b if c] */
    /* Gone once resolved. */
    X_PIPE,          /* a |> b */
    X_OPERATOR_NAME, /* with no parentheses */
} ExprKind;

typedef struct {
    const char *name; /* with its domain */
    const char *domain, *type;
    const OpDef *op; /* the newest entry, or NULL for another domain's operator that we do not know */
} OperatorName;

typedef VEC(OperatorName) OperatorNames;
typedef struct Expr Expr;
typedef VEC(const Expr *) Exprs;

enum { NO_SLOT = -1 };

struct Expr {
    ExprKind kind;
    int begin, end; /* in the source */
    int depth;
    int slot;  /* of a name, or of the `for` variable that picks among `operators` */
    int count; /* X_OUTPUTS: see above. X_EACH: how many slots from `slot` on belong to one item */
    const char *name;
    Exprs args, attrs;
    union {
        Datum literal;
        OperatorNames operators;
        const struct RuleFunction *function;
        const Expr *targets; /* X_OUTPUTS in a `let`: its list of names, where `none` omits an output */
    };
};

static inline bool expr_is_none(const Expr *e) { return e->kind == X_LITERAL && e->literal.kind == D_NONE; }

typedef enum { C_FOR, C_MATCH, C_WHEN, C_LET, C_EXACT, C_EMIT, C_GROUP, C_GIVEN } ClauseKind;

typedef struct {
    ClauseKind kind;
    int begin;
    Exprs items;
} Clause;

typedef VEC(Clause) Clauses;

typedef struct {
    int begin, end;
} Span;

typedef struct {
    Span span;
    const Expr *head; /* its name, with the parameters as `args` */
    const Expr *body;
} Definition;

typedef VEC(Definition) Definitions;

/* One item of `match` that no other reads. */
typedef struct {
    const Expr *pattern;
    Exprs replaced;      /* the names of the values that `emit` replaces; a spread stands for several */
    OperatorNames roots; /* what its last node can be */
    /* A result after the first is sought among the readers of a value that an earlier one has found. */
    int link, reach;
    OperatorNames operators;
} Result;

typedef struct RuleBody {
    const Source *source;
    VEC(Span) spans; /* of the rule, and of each definition that it uses */
    VEC(Result) results;
    Exprs guards, emits;
    Exprs givens; /* X_PAIR of a name and what check-rules should try for it; with a `name`, a list of shapes */
    const Expr *group;
    const Expr *exact; /* when the rule rounds nothing anew; or NULL */
    int slot_count;
    int *last_results; /* by slot: the last result whose pattern has that name */
    bool is_single_node;
} RuleBody;

/* scan.c */

typedef enum { T_END, T_WORD, T_LITERAL, T_SYMBOL } TokenKind;

typedef struct {
    Ctx *cx;
    const Source *source;
    TokenKind kind; /* T_END from the first error on */
    int begin, end;
    char spelling[8]; /* of a word or a symbol that is as short as a keyword; else empty */
    int previous_end;
    Datum literal;
    int depth;
} Scanner;

/* Checks the text's size and encoding, and reads the first token. */
Scanner scanner_open(Ctx *cx, const char *name, Str text);
void scan_next(Scanner *s);
/* Reads the token again as the name of a rule or a pass, which may hold hyphens. */
const char *scan_pass_name(Scanner *s);
/* The comment on the rest of the line that `offset` is in, or "". */
const char *comment_after(Ctx *cx, const Source *source, int offset);
/* Fails with E_USAGE, the line and column of `offset`, that line's text and a caret. */
bool source_fail(Ctx *cx, const Source *source, int offset, const char *format, ...) PRINTF_LIKE(4, 5);
int source_line(const Source *source, int offset);
/* The expression as written, on one line and shortened. */
const char *source_excerpt(Ctx *cx, const Source *source, const Expr *e);

/* parse.c */

/* Expressions with commas between, up to the end of the text. */
Exprs parse_expressions(Scanner *s);

/* resolve.c */

const RuleBody *resolve_rule(Ctx *cx, const Source *source, Definitions definitions, Clauses clauses, Span span);
/* For expressions outside a rule: `names` take the first slots. */
const RuleBody *resolve_expressions(Ctx *cx, const Source *source, Exprs expressions, Names names);

/* results.c */

/* Works out how each result is found in a graph, and fails if one cannot be. */
bool plan_results(Ctx *cx, RuleBody *body);
bool operator_is_among(OperatorNames operators, const Node *n);

/* operator_check.c */

/* The operator that `e` names. It fails for one of ONNX's own that does not exist. */
OperatorName operator_named(Ctx *cx, const Source *source, const Expr *e);
/* Checks the inputs and attributes of a resolved X_OPERATOR against the schema. */
bool check_operator(Ctx *cx, const Source *source, const Expr *e);

#ifdef __clang_analyzer__
#define source_fail(cx, ...) FAILS(&(cx)->error, source_fail(cx, __VA_ARGS__))
#endif
