# The importers against the real frameworks. Each framework is large and pins its own libraries, so each has an
# environment of its own, made from tests/importers/NAME.txt, and none of this is in `make test`.

FRAMEWORKS := $(patsubst tests/importers/%.txt,%,$(wildcard tests/importers/*.txt))
FRAMEWORK_VENVS ?= build/frameworks

.PHONY: test-importers mapping-docs
test-importers: $(FRAMEWORKS:%=test-importer-%) ## compare the importers with the real frameworks; downloads them

test-importer-%: all $(FRAMEWORK_VENVS)/%/ready
	$(FRAMEWORK_VENVS)/$*/bin/pytest -W ignore tests/importers/$*_differential.py $(PYTEST_FLAGS)

$(FRAMEWORK_VENVS)/%/ready: tests/importers/%.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

mapping-docs: $(BUILD)/unit-tests ## rewrite the tables in docs/tables/mappings.md
	REWRITE_DOCS=1 CK_RUN_SUITE=import $(BUILD)/unit-tests

# Kaldi is no Python package.
KALDI ?= $(FRAMEWORK_VENVS)/kaldi
test-importers: test-importer-kaldi

.PHONY: test-importer-kaldi
test-importer-kaldi: all .venv/ready
	command -v nnet3-init || [ -d $(KALDI) ] || micromamba create -y -q -p $(abspath $(KALDI)) -c conda-forge 'kaldi=*=cpu*'
	PATH="$$PATH:$(abspath $(KALDI))/bin" .venv/bin/pytest tests/importers/kaldi_differential.py $(PYTEST_FLAGS)
