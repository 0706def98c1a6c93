BENCH_VENV ?= build/bench-venv

.PHONY: bench
bench: all $(BENCH_VENV)/ready ## compare with onnxsim, onnxslim, onnxscript and ONNX Runtime on MODELS=DIR
	@[ -d "$(MODELS)" ] || { echo "Name a folder of .onnx files: make bench MODELS=DIR" >&2; exit 2; }
	@PYTHONPATH=tests $(BENCH_VENV)/bin/python -m bench.peers "$(MODELS)" --plot build/peers.png

$(BENCH_VENV)/ready: tests/bench/requirements.txt
	@tools/venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@
