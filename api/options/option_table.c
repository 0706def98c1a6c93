/* Every option. The command line's flags, `GET /options` and the dashboard's form are all made from this table. */
#include "api/options/options.h"

const Option option_table[] = {
    /* What the model is to be. */
    {"shapes", OPTION_SHAPES, "Fix dimensions, by input or by symbol; ? leaves one as it is",
     .example = "image:?x3x224x224,batch=1", .use = COMMON | ALSO_VERIFY},
    {"inputs", OPTION_LIST, "Cut the model so that it starts at these tensors", .example = "features"},
    {"outputs", OPTION_LIST, "Cut the model so that it ends at these tensors", .example = "logits"},
    {"drop_outputs", OPTION_LIST, "Remove these outputs, and all that only they need", .example = "attentions"},
    {"input_types", OPTION_PAIRS, "Element types of inputs, as NAME:TYPE", .example = "ids:int32"},
    {"output_types", OPTION_PAIRS, "Element types of outputs, as NAME:TYPE", .example = "logits:float16"},
    {"edits", OPTION_OBJECTS, "Erase, insert, replace, reconnect or rename nodes, or set their attributes",
     .example = "[{\"erase\": \"/layer1/pool\"}]"},
    {"signature", OPTION_WORD, "The signature to read from a TensorFlow SavedModel", .example = "serving_default",
     .use = ALSO_VERIFY},
    {"overridable", OPTION_CHOICE, "Keep or freeze the initializers that are also listed as inputs",
     .choices = "keep|freeze", .use = ALSO_VERIFY},
    {"assume", OPTION_LIST,
     "Promises about the inputs: sizes with one name are equal; no value is or becomes infinite; only caches are empty",
     .choices = "names|finite|nonempty", .example = "names", .use = ALSO_VERIFY},

    /* What it may be made of. */
    {"target", OPTION_CHOICE, "Standard operators; ONNX Runtime's fused ones too; or only those not made of others",
     "portable", "portable|onnxruntime|primitive", .use = COMMON},
    {"opset", OPTION_INTEGER, "Convert to this opset: up to the newest, or down as far as 11", .example = "17",
     .use = COMMON},
    {"precision", OPTION_CHOICE, "The type of weights and arithmetic inside the model", NULL, "fp16|bf16|fp32",
     .use = COMMON},
    {"keep_fp32", OPTION_LIST, "Operator types or modules that a 16-bit precision leaves out",
     .example = "Softmax,lm_head"},
    {"forbid", OPTION_LIST, "Operator types, or forms of them, that the result must not contain",
     .example = "Einsum,Conv.dilations,broadcast"},
    {"allow", OPTION_LIST, "The only operator types that the result may contain; 'original' is those that it has now",
     .example = "original"},
    {"gather_limit", OPTION_INTEGER, "The most indices that one Gather may have; larger ones are split",
     .example = "65536"},
    {"functions", OPTION_CHOICE, "Keep or inline local functions; by default, whichever costs less",
     .choices = "keep|inline"},

    /* How its tensors are laid out. */
    {"layout", OPTION_LIST, "Data layout of convolutions and pools, one for each rank", .example = "NHWC"},
    {"kernel_layout", OPTION_LIST, "Layout of convolution weights, one for each rank", .example = "OHWI"},
    {"input_layouts", OPTION_PAIRS, "Layouts of inputs, as NAME:NEW or NAME:OLD->NEW", .example = "image:NHWC"},
    {"output_layouts", OPTION_PAIRS, "Layouts of outputs, as NAME:NEW or NAME:OLD->NEW", .example = "mask:NCHW->NHWC"},

    /* Which rewrites are made. */
    {"passes", OPTION_LIST, "Run only these passes or rules; 'none' for none", .example = "fold-constants"},
    {"skip", OPTION_LIST, "Leave out these passes or rules", .example = "merge-equal-nodes", .use = COMMON},
    {"scope", OPTION_LIST, "Change only nodes under these module paths; !PATH exempts one",
     .example = "layer2,!layer2.0"},
    {"keep", OPTION_LIST, "Values and weights (globs) that keep their name and contents",
     .example = "encoder.*.weight"},
    {"fold_limit", OPTION_BYTES, "The most bytes that folding one node may add", "1048576", .example = "16MiB"},
    {"rules", OPTION_TEXT, "Your own rewrite rules, each a pass by its name"},

    /* How the result is checked. */
    {"verify", OPTION_CHOICE, "How hard to check the result against the original", "on", "on|thorough|off",
     .use = COMMON | ALSO_VERIFY},
    {"require", OPTION_CHOICE, "The lowest verdict that still yields a model", "partial", "verified|partial"},
    {"test_shapes", OPTION_SHAPES, "Dimensions to verify at", .example = "batch=2,sequence=16", .use = ALSO_VERIFY},
    {"rtol", OPTION_NUMBER, "Relative tolerance to allow on top of the measured one", .example = "1e-3",
     .use = ALSO_VERIFY},
    {"atol", OPTION_NUMBER, "Absolute tolerance to allow on top of the measured one", .example = "1e-5",
     .use = ALSO_VERIFY},
    {"seed", OPTION_INTEGER, "Seed of the generated inputs", "0", .use = ALSO_VERIFY},

    /* How it is written and filed. */
    {"strip", OPTION_FLAG, "Drop doc strings and node metadata, such as exporters' stack traces", "false",
     .use = COMMON},
    {"ir_version", OPTION_INTEGER, "Write this IR version, or refuse if a feature needs a later one", .example = "8"},
    {"external_data", OPTION_FLAG_OR_FILE,
     "Put the weights in a second file: true, or its name; past 2 GiB they always are", "false", .example = "true"},
    {"labels", OPTION_LABELS, "Labels to find the job by", .example = "run=42,step=9000", .use = COMMON | ALSO_VERIFY},
    {0},
};
