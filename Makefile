# `make demo` and `make test` need only make and some python3 (3.10 or later, with venv).
PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv
RUNS := $(patsubst runs/%/run.toml,%,$(wildcard runs/*/run.toml))

.PHONY: help env test test-all test-install wheel lint lock bench bench-long bench-shapes calibrate reports $(RUNS)
.DELETE_ON_ERROR:

help:
	@echo "make demo      simulate a small battery, fit it, and say where the report is"
	@echo "make test      run the tests, real Stan fits among them"
	@echo "make test-all  run the slow tests as well"
	@echo "make wheel     build a wheel with the compiled programs, in dist/"
	@echo "make test-install  install that in a clean environment, and fit with it"
	@echo "make lint      check style, types and layers"
	@echo "make NAME      carry out runs/NAME, one of: $(RUNS)"
	@echo "make reports   rebuild the report of every finished run"
	@echo "make bench     time irt_stan beside Stan, mirt, TAM and NumPyro"
	@echo "make bench-long    the two comparisons whose peers take an hour each"
	@echo "make bench-shapes  fit few persons by many items, on both engines"
	@echo "make calibrate  test every family on each engine by simulation-based calibration"
	@echo "make env       only set up .venv"
	@echo "make lock      renew requirements.lock from pyproject.toml"

env: .venv/ready

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet "uv>=0.8" "py-rattler>=0.30" pyyaml

# Uses this Python if it is new enough, and else fetches one from conda-forge.
$(BIN)/python: | $(UV)
	python=.tools/bin/python; \
	if $$python -c 'import sys; sys.exit(sys.version_info >= (3, 12))'; then \
		$$python irt_stan/estimation/toolchain/fetch.py .tools/python python=3.13 || exit; \
		python=.tools/python/bin/python; \
		$$python -m compileall -qq -j 0 -x site-packages .tools/python/lib/python3.13; \
	fi; \
	$(UV) venv --quiet --clear --python $$python .venv

.venv/ready: pyproject.toml requirements.lock | $(BIN)/python $(UV)
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.lock -e .
	$(BIN)/python -m compileall -q irt_stan
	touch $@

lock: | $(BIN)/python $(UV)
	$(UV) pip compile --quiet --python $(BIN)/python --universal --python-version 3.12 \
		--no-annotate --custom-compile-command "make lock" --group dev pyproject.toml -o requirements.lock

test-all: SLOW := --slow
test test-all: env
	$(BIN)/irt-stan setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder $(SLOW)

wheel: env
	rm -rf build/programs dist/irt_stan-*.whl
	$(BIN)/python -m irt_stan.estimation.toolchain.bundle build/programs
	IRT_STAN_PROGRAMS=build/programs $(UV) build --quiet --wheel --python $(BIN)/python --out-dir dist

test-install: wheel
	tests/install.sh $(abspath $(UV)) $(abspath $(BIN)/python) "$$PWD"/dist/irt_stan-*.whl

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: env
	$(BIN)/python -m benchmarks

bench-long: env
	$(BIN)/python -m benchmarks textbook bfactor --out benchmarks/out

bench-shapes: env
	$(BIN)/python -m benchmarks.shapes

calibrate: env
	$(BIN)/python -m benchmarks.calibrate

# An example's data come from the irt-stan command in its make-data.txt, or from its make_data.py.
runs/%/responses.csv: runs/%/make-data.txt | env
	$(BIN)/irt-stan $$(cat $<) --out runs/$* --force

runs/%/responses.csv: runs/%/make_data.py | env
	$(BIN)/python $<

# A run needs the runs that its run.toml names as "../NAME", and the data of "../NAME/FILE".
mentioned = $(foreach run,$(RUNS),$(if $(findstring "../$(run)$(2),$(shell cat runs/$(1)/run.toml)),$(run)))
data_of = $(foreach run,$(1),$(if $(wildcard runs/$(run)/make*data.*),runs/$(run)/responses.csv))

define RUN_RULE
$(1): env $(call data_of,$(1) $(call mentioned,$(1),/)) $(call mentioned,$(1),")
	$(BIN)/irt-stan run runs/$(1)
endef
$(foreach run,$(RUNS),$(eval $(call RUN_RULE,$(run))))

reports: env
	@for summary in runs/*/out/summary.json; do \
		[ ! -f "$$summary" ] || $(BIN)/irt-stan report "$${summary%/out/summary.json}" || exit; \
	done
