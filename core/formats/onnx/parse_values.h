/* The parts of ONNX's text syntax that hold no graph: names, lists, types and constants. */
#pragma once

#include "core/formats/onnx/onnx.h"
#include "core/formats/scanner.h"

static inline bool word_is(Str word, const char *wanted) { return str_equal(word, str_of(wanted)); }

Str parse_string(Scanner *s);
char *parse_text(Scanner *s);
char *accept_name(Scanner *s); /* NULL if there is none */
char *parse_name(Scanner *s, const char *what);

/* Runs its body for each item of a list with commas; the body parses the item. */
#define EACH_ITEM(s, open, close) for (bool more = open_list(s, open, close); more; more = continue_list(s, close))
bool open_list(Scanner *s, char open, char close);
bool continue_list(Scanner *s, char close);
bool within_depth(Scanner *s, int depth);

Onnx__Type *parse_type(Scanner *s, int depth);
Onnx__Entry *parse_entry(Scanner *s);
Onnx__Tensor *parse_elements(Scanner *s, const Onnx__Type *type, char *name);
Onnx__ValueInfo *parse_value(Scanner *s);

/* count_nodes.c: looks through the rest of the text, and fails with E_LIMIT. */
bool within_node_limit(Scanner s);
