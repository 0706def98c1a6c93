/* What code outside this folder may ask about an operator, in place of listing names. */
#pragma once

#include "opcodes.h"

/* A constant for each operator in the tables: ONNX_Conv, MS_FusedConv, ML_LabelEncoder. The prefix of any other domain
 * is its last word. An operator's entries for different opsets share one. */
typedef enum {
    NO_OPCODE,
#define OPCODE(constant, domain, name) constant,
    EACH_OPCODE(OPCODE)
#undef OPCODE
} Opcode;

typedef enum {
    /* Each result element is a copy of an element of a data operand, and the other operands say which: Gather, Concat.
     * A `reduction` attribute can undo that, so ask `node_only_moves`. */
    TRAIT_MOVES = 1 << 0,
    TRAIT_READS_SHAPE = 1 << 1, /* the result depends on no element of its operand */
    TRAIT_CASTS = 1 << 2,       /* it keeps the numbers and changes their type */
    TRAIT_COMPARES = 1 << 3,    /* it tests two operands for equality or order */
    TRAIT_CONTRACTS = 1 << 4,   /* it sums products of two operands: MatMul, Conv, Attention, LSTM */
    TRAIT_NORMALISES = 1 << 5,  /* it divides by a norm or a deviation of its data */
    TRAIT_QUANTISES = 1 << 6,   /* it rounds to steps, or back from them, that were calibrated in one float type */
    TRAIT_COMPOSITE = 1 << 7,   /* `target=primitive` takes it apart; docs/targets.md lists these */
    /* Folding leaves it. Runtimes choose integer kernels by it, and round its ties their own way. */
    TRAIT_NEVER_FOLDED = 1 << 8,
    TRAIT_OPTIONAL_OUTPUTS = 1 << 9, /* leaving out a later output changes nothing else */
    TRAIT_STRICT_RANK = 1 << 10,     /* no runtime accepts an input of another rank than the schema's */
    TRAIT_TESTS_FINITENESS = 1 << 11,
    TRAIT_INFINITE_AT_POLE = 1 << 12, /* Log(0) is an infinity, where Sqrt(0) is only steep */
    TRAIT_UNDERFLOWS = 1 << 13,       /* it is an exponential, which gives 0 for operands of moderate size */
    TRAIT_SCALES_SIZES = 1 << 14,     /* models compute sizes with it in floats, and a whole result is then exact */
    /* Its decomposition adds 1 to a curve or takes 1 from it, as Elu's Exp(x) - 1 does. Small results then have the
     * absolute rounding error of 1. */
    TRAIT_DECOMPOSES_AROUND_ONE = 1 << 15,
    /* It moves elements along its `axis`, or the axes that it permutes or resizes. On the others all places fare alike.
     */
    TRAIT_MOVES_ALONG_AXES = 1 << 16,
} Trait;

typedef enum {
    OPERAND_DATA,
    OPERAND_INDEX,   /* positions in another operand, or classes: an error if out of range */
    OPERAND_SIZE,    /* its elements set the result's sizes, or the number of trips */
    OPERAND_LENGTH,  /* how much of each sequence in a batch counts */
    OPERAND_WEIGHT,  /* the factor of a contraction that is usually trained */
    OPERAND_SETTING, /* axes, bounds or a mask: they say what to do with the data */
} OperandRole;
