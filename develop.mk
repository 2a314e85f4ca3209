# Targets for working on outlearn itself. The Makefile includes this file.

SETUP = $(VENV)/developing
CODE  = shared tools tests benchmarks examples

.PHONY: test lint bench bench-quick

test: $(SETUP)
	$(BIN)/pytest --numprocesses auto --quiet

# mypy and import-linter need shared/ and tools/ laid out as they are installed, so a tree of links is made.
lint: $(SETUP)
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	rm -rf build/linked && mkdir -p build/linked/outlearn
	ln -s "$(CURDIR)"/shared/* "$(CURDIR)"/tools build/linked/outlearn
	MYPYPATH=build/linked $(BIN)/mypy -p outlearn
	PYTHONPATH=build/linked $(BIN)/lint-imports --no-cache

$(SETUP): $(VENV)/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

-include study.mk
