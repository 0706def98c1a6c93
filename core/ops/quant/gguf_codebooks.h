/* The codebooks of GGUF's IQ formats, as ONNX's specification of DequantizePacked fixes them. The figures are the ggml
 * authors'. An entry holds the levels of 8 elements in 2 bits each, or for IQ3 of 4 elements in 4 bits each, the first
 * lowest. */
#pragma once

#include <stdint.h>

extern const uint16_t iq1_codebook[2048];
extern const uint16_t iq2_xxs_codebook[256];
extern const uint16_t iq2_xs_codebook[512];
extern const uint16_t iq2_s_codebook[1024];
extern const uint16_t iq3_xxs_codebook[256];
extern const uint16_t iq3_s_codebook[512];
