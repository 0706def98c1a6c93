/* The checksum of a checkpoint's blocks and tensors. */
#pragma once

#include "core/base/text.h"

/* CRC-32C, rotated and offset as TensorFlow stores it. */
uint32_t masked_crc32c(Str bytes);
