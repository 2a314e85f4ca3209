# Targets for working on outlearn itself. The Makefile includes this file.

SETUP = $(VENV)/developing
PEERS = runs/peers/sb3/installed runs/peers/imitation/installed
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

BENCHMARKS = speed dagger_speed sweep defaults quality dagger dagger_questions guide agents reliability size
QUICK_BENCHMARKS = speed quality

bench: $(SETUP) $(PEERS)
	set -e; for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py; done

bench-quick: $(SETUP) $(PEERS)
	set -e; for name in $(QUICK_BENCHMARKS); do $(BIN)/python benchmarks/$$name.py --quick; done

runs/peers/%/installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

$(SETUP): $(VENV)/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

-include study.mk
