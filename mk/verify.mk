# How well the verifier tells faults from right rewrites.

.PHONY: bench-verifier
bench-verifier: all .venv/ready ## seeded faults, and other optimisers' results, for the .onnx files in MODELS=DIR
	.venv/bin/pip install --quiet --disable-pip-version-check -r tests/bench/requirements.txt
	PYTHONPATH=tests GRAPHLATHE_BINARY=$(BUILD)/graphlathe .venv/bin/python -m bench.verifier $(MODELS) $(FLAGS)
