BENCH_VENV ?= build/bench-venv

.PHONY: bench
bench: all $(BENCH_VENV)/ready ## compare with onnxsim, onnxslim, onnxscript and ONNX Runtime on MODELS=DIR
	@[ -d "$(MODELS)" ] || { echo "Name a folder of .onnx files: make bench MODELS=DIR" >&2; exit 2; }
	@PYTHONPATH=tests $(BENCH_VENV)/bin/python -m bench.peers "$(MODELS)" --plot build/peers.png

.PHONY: bench-served bench-quantizers quantization-costs
bench-served: all $(BENCH_VENV)/ready ## time fused transformers in ONNX Runtime, for MODELS=DIR
	@[ -d "$(MODELS)" ] || { echo "Name a folder of models with inputs: make $@ MODELS=DIR" >&2; exit 2; }
	@PYTHONPATH=tests $(BENCH_VENV)/bin/python -m bench.served "$(MODELS)"

bench-quantizers: all $(BENCH_VENV)/ready ## compare with ONNX Runtime's quantisers and NNCF on MODELS=DIR
	@[ -d "$(MODELS)" ] || { echo "Name a folder of models with samples: make $@ MODELS=DIR" >&2; exit 2; }
	@PYTHONPATH=tests NNCF_CI=1 $(BENCH_VENV)/bin/python -m bench.quantizers "$(MODELS)"

quantization-costs: $(BENCH_VENV)/ready ## measure the quantiser's table of costs on this machine; then run `make`
	$(BENCH_VENV)/bin/python tests/bench/quantization_costs.py > $(BUILD)/costs.def
	mv $(BUILD)/costs.def passes/quantize/costs.def

$(BENCH_VENV)/ready: tests/bench/requirements.txt
	@tools/venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@
