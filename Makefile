PYTHON ?= python3
BIN := .venv/bin
FOLDERS := $(patsubst %/__init__.py,%,$(wildcard */__init__.py))

.PHONY: setup reference demo test test-slow test-postgres test-neighbours test-browser test-drill test-docs test-examples test-libraries test-reader test-live test-image bench-reading bench-reader bench-logs conformance drill bench mutants lint typecheck

setup: .venv/.installed

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev,postgres]'
	$(BIN)/python -m compileall -q $(FOLDERS)
	touch $@

reference: setup
	PYTHONPATH=tests $(BIN)/python -P tests/kit/reference.py

demo: setup
	@$(BIN)/python examples/demo.py

test: setup
	$(BIN)/pytest -n 3 --dist worksteal

test-slow: setup
	$(BIN)/pytest -n 3 --dist worksteal -m slow

test-postgres test-browser test-docs: setup
	$(BIN)/pytest -n 2 --dist worksteal -m $(@:test-%=%)

test-neighbours test-image: setup
	$(BIN)/pytest -m $(@:test-%=%)

conformance: setup
	CONFORMANCE=whole $(BIN)/pytest -m slow -rP --show-capture=stdout tests/evaluators/run/test_conformance.py

test-drill: setup .venv-examples/.installed
	$(BIN)/pytest -m drill -n 2

drill: setup .venv-examples/.installed
	DRILL=whole $(BIN)/pytest -m drill -s -k '$(ONLY)'

# The frameworks and the peers each get an environment of their own.
.venv-examples/.installed: pyproject.toml examples/agents/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --editable '.[dev]' -r examples/agents/requirements.txt
	touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

# PyTorch is named first, so that a CPU build can be chosen: make test-reader TORCH=torch==2.13.0
.venv-reader/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check $(TORCH) --editable '.[dev,reader]'
	touch $@

test-reader: .venv-reader/.installed
	.venv-reader/bin/pytest -m reader

# A real model on this machine. It downloads 3.5 GB once, and is no part of CI.
build/live/ollama/bin/ollama:
	@command -v micromamba > /dev/null || { echo "make test-live needs micromamba, to install Ollama." >&2; exit 1; }
	micromamba create --quiet --yes --prefix '$(CURDIR)/build/live/ollama' --override-channels --channel conda-forge 'ollama=0.24=cpu*'

build/live/.downloaded:
	$(PYTHON) -m venv .venv-live
	.venv-live/bin/pip install --quiet --disable-pip-version-check huggingface_hub
	.venv-live/bin/hf download HuggingFaceTB/SmolLM2-1.7B-Instruct --local-dir build/live/weights model.safetensors \
		config.json generation_config.json special_tokens_map.json tokenizer.json tokenizer_config.json
	touch $@

build/live/.imported: tests/kit/local_model.py | build/live/ollama/bin/ollama build/live/.downloaded
	$(PYTHON) -I $< build/live/weights
	touch $@

test-live: setup build/live/.imported
	$(BIN)/pytest -m live -s tests/live

bench-reading: .venv-reader/.installed
	PYTHONPATH=tests .venv-reader/bin/python benchmarks/reading.py $(ONLY)

bench-reader: setup
	PYTHONPATH=tests $(BIN)/python benchmarks/reading.py $(READER)

bench-logs: setup
	PYTHONPATH=tests $(BIN)/python benchmarks/logs.py

test-examples: .venv-examples/.installed
	.venv-examples/bin/pytest -m examples -n 2

.venv-libraries/.installed: tests/libraries/requirements.txt tests/libraries/package.json
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	mkdir -p build/node && cp tests/libraries/package.json build/node
	npm install --prefix build/node --silent --ignore-scripts --no-package-lock --no-audit
	touch $@

test-libraries: setup .venv-libraries/.installed
	cp tests/libraries/agents/*.mjs build/node
	$(BIN)/pytest -m libraries -n 2

bench: setup .venv-peers/.installed .venv-examples/.installed
	PYTHONPATH=tests $(BIN)/python benchmarks/bench.py $(ONLY)

.venv/.mutants: .venv/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[mutants]'
	touch $@

mutants: .venv/.mutants
	$(BIN)/python -P tests/kit/mutants.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy cannot see through the editable install, so it reads a folder of links.
typecheck: setup
	rm -rf build/typing && mkdir -p build/typing/seatrial
	for name in $(FOLDERS) __init__.py public.py py.typed; do ln -s ../../../$$name build/typing/seatrial/; done
	$(BIN)/mypy -p seatrial
