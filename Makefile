PYTHON ?= python3
BIN := .venv/bin
FOLDERS := $(patsubst %/__init__.py,%,$(wildcard */__init__.py))

.PHONY: setup demo test lint typecheck

setup: .venv/.installed

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev,postgres]'
	touch $@

demo: setup
	@$(BIN)/python examples/demo.py

test: setup
	$(BIN)/pytest -n 3 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy cannot see through the editable install, so it reads a folder of links.
typecheck: setup
	rm -rf build/typing && mkdir -p build/typing/seatrial
	for name in $(FOLDERS) __init__.py py.typed; do ln -s ../../../$$name build/typing/seatrial/; done
	$(BIN)/mypy -p seatrial
