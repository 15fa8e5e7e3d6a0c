# `make demo` and `make test` set themselves up. `make help` lists the rest.
PYTHON ?= python3
VENV ?= .venv
# The release that the tests run on. Your own PyTorch model needs only the torch extra.
TORCH ?= torch==2.13.0

DIR ?= build/ip
MODEL_DIR ?= build/model
MODEL ?= $(MODEL_DIR)
SCORES ?= build/scores.csv
ARGS ?=

BIN := $(VENV)/bin
FLOW := $(BIN)/hls4ml-flow
DEMO := build/demo
need = $(if $($(1)),"$($(1))",$(error Give $(1)=..., as in `make $@ $(1)=rows.csv`))
KERAS_MODEL = $(filter %.keras %.h5 %.hdf5,$(MODEL))$(wildcard $(MODEL)/saved_model.pb)

.PHONY: help demo inspect train build verify score evaluate doctor test lint bench

help:
	@echo "make demo                             train, build and verify on a simulated machine"
	@echo "make inspect MODEL=...                list its layers, size and unsupported pieces"
	@echo "make train DATA=... [MODEL_DIR=...]   train an autoencoder"
	@echo "make build [MODEL=...] [DATA=...]     write the HLS project and the Verilog IP to DIR"
	@echo "make verify [DATA=...]                simulate DIR under the gate"
	@echo "make score DATA=... [SCORES=...]      score rows with DIR"
	@echo "make evaluate DATA=...                measure detection with DIR"
	@echo "make doctor | test | lint | bench"
	@echo "DIR is $(DIR) unless given. ARGS=\"...\" passes further options."

$(VENV)/base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/torch: $(VENV)/base
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[torch]"
	touch $@

# Little of TensorFlow's Python is ever imported, so it is not compiled ahead.
$(VENV)/keras: $(VENV)/base
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[keras]"
	touch $@

$(VENV)/dev: $(VENV)/torch $(VENV)/keras
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(DEMO)/ip/design.json: $(VENV)/torch FORCE
	$(BIN)/python -m hls4ml_flow.models.machine $(DEMO)/simulated.csv
	$(FLOW) train $(DEMO)/simulated.csv --config models/demo.toml --out $(DEMO)/model
	$(FLOW) build $(DEMO)/model --config models/demo.toml --out $(DEMO)/ip

FORCE:

demo: $(DEMO)/ip/design.json
	$(FLOW) verify $(DEMO)/ip

inspect: $(VENV)/base
	$(FLOW) inspect "$(MODEL)" $(ARGS)

train: $(VENV)/torch
	$(FLOW) train $(call need,DATA) --out "$(MODEL_DIR)" $(ARGS)

build: $(VENV)/$(if $(KERAS_MODEL),keras,base)
	$(FLOW) build "$(MODEL)" $(if $(DATA),--data "$(DATA)") --out "$(DIR)" $(ARGS)

verify: $(VENV)/base
	$(FLOW) verify "$(DIR)" $(if $(DATA),--data "$(DATA)") $(ARGS)

score: $(VENV)/base
	$(FLOW) score "$(DIR)" $(call need,DATA) --out "$(SCORES)" $(ARGS)

evaluate: $(VENV)/torch
	$(FLOW) evaluate "$(DIR)" $(call need,DATA) $(ARGS)

doctor: $(VENV)/base
	$(FLOW) doctor

test: $(VENV)/dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist worksteal $(ARGS)

# mypy needs the folders that the wheel maps into the package to be inside it.
lint: $(VENV)/dev $(DEMO)/ip/design.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed && cp -R hls4ml_flow benchmarks build/typed
	cp -R firmware models testbench build/typed/hls4ml_flow
	cd build/typed && "$(abspath $(BIN))/mypy" --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache hls4ml_flow benchmarks
	$(BIN)/python -c "from hls4ml_flow.verilog.synthesis import lint; from pathlib import Path; \
		lint(Path('$(DEMO)/ip/rtl'), 'health_monitor'); print('Verilator lint is clean')"

bench: $(VENV)/torch
	$(BIN)/python -m benchmarks.hardware
	$(BIN)/python -m benchmarks.detection
