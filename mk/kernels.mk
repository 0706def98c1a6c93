# The numeric kernels are the interpreter's inner loops. Nothing reads the floating-point exception flags, and saying so
# lets choices and rounding vectorise. Only sums of products may fuse their multiplies and adds.

KERNEL_OBJECTS := $(call objects,$(call sources,core/ops/math core/ops/nn) core/ops/vec.c core/ops/matrix.c core/measure/jitter.c)
FUSING_OBJECTS := $(call objects,core/ops/matrix.c core/ops/nn/stencil.c)

KERNEL_FLAGS ?= -fno-trapping-math -fvect-cost-model=dynamic
$(KERNEL_OBJECTS): COMPILE += $(KERNEL_FLAGS)
$(FUSING_OBJECTS): COMPILE += -ffp-contract=fast
