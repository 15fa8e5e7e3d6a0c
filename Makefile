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
BOARD ?=

BIN := $(VENV)/bin
FLOW := $(BIN)/hls4ml-flow
DEMO := build/demo
need = $(if $($(1)),"$($(1))",$(error Give $(1)=..., as in `make $@ $(1)=$(if $(filter PORT,$(1)),/dev/ttyUSB1,rows.csv)`))
KERAS_MODEL = $(filter %.keras %.h5 %.hdf5,$(MODEL))$(wildcard $(MODEL)/saved_model.pb)

.PHONY: help demo inspect explore train build verify score evaluate
.PHONY: prepared ip project bitstream monitor doctor test lint bench

help:
	@echo "make demo                             train, build and verify on a simulated machine"
	@echo "make inspect MODEL=...                list its layers, size and unsupported pieces"
	@echo "make explore [MODEL=...] [DATA=...]   plot latency against area and score error"
	@echo "make train DATA=... [MODEL_DIR=...]   train an autoencoder"
	@echo "make build [MODEL=...] [DATA=...]     write the HLS project and the Verilog IP to DIR"
	@echo "make verify [DATA=...]                simulate DIR under the gate"
	@echo "make score DATA=... [SCORES=...]      score rows with DIR"
	@echo "make evaluate DATA=...                measure detection with DIR"
	@echo "make ip [MODEL=...] [DATA=...]        package DIR as Vivado IP, building it first if given these"
	@echo "make project BOARD=...                write the board's project for DIR"
	@echo "make bitstream BOARD=...              run that project to a bitstream"
	@echo "make monitor PORT=... [DATA=...]      show live scores from a board"
	@echo "                                      With no build in DIR, these four use the demo,"
	@echo "                                      and monitor needs the BOARD it was built for."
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

$(VENV)/unrolled: $(VENV)/base
	$(BIN)/python -m pip install --quiet --editable ".[unrolled]"
	touch $@

$(VENV)/dev: $(VENV)/torch $(VENV)/keras
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(DEMO)/model/model.json: $(VENV)/torch FORCE
	$(BIN)/python -m hls4ml_flow.models.machine --waveforms $(DEMO)/simulated.csv
	$(FLOW) train $(DEMO)/simulated.csv --config models/demo.toml --out $(DEMO)/model

$(DEMO)/ip/design.json: $(DEMO)/model/model.json
	$(FLOW) build $(DEMO)/model --config models/demo.toml --out $(DEMO)/ip

FORCE:

demo: $(DEMO)/ip/design.json
	$(FLOW) verify $(DEMO)/ip

inspect: $(VENV)/base
	$(FLOW) inspect "$(MODEL)" $(ARGS)

explore: $(VENV)/$(if $(KERAS_MODEL),keras,base) $(VENV)/unrolled
	$(FLOW) explore "$(MODEL)" $(if $(DATA),--data "$(DATA)") --out build/exploration $(ARGS)

train: $(VENV)/torch
	$(FLOW) train $(call need,DATA) --out "$(MODEL_DIR)" $(ARGS)

build: $(VENV)/$(if $(KERAS_MODEL),keras,base) $(if $(filter --unrolled,$(ARGS)),$(VENV)/unrolled)
	$(FLOW) build "$(MODEL)" $(if $(DATA),--data "$(DATA)") $(ON_BOARD) --out "$(DIR)" $(ARGS)

verify: $(VENV)/base
	$(FLOW) verify "$(DIR)" $(if $(DATA),--data "$(DATA)") $(ARGS)

score: $(VENV)/base
	$(FLOW) score "$(DIR)" $(call need,DATA) --out "$(SCORES)" $(ARGS)

evaluate: $(VENV)/torch
	$(FLOW) evaluate "$(DIR)" $(call need,DATA) $(ARGS)

# The board targets act on DIR. They build it first if MODEL or DATA is given, and they use the
# demo, sized for BOARD, if nothing at all is named or built.
given = $(filter-out undefined file,$(foreach name,$(1),$(origin $(name))))
USES_DEMO := $(if $(call given,DIR MODEL)$(wildcard $(DIR)/design.json),,yes)
ON_BOARD = $(if $(BOARD),--board "$(BOARD)")
DEMO_BUILD = $(DEMO)/$(or $(basename $(notdir $(lastword $(BOARD)))),ip)
ifneq ($(call given,MODEL DATA),)
TARGET = $(DIR)
prepared: build
else ifdef USES_DEMO
TARGET = $(DEMO_BUILD)
prepared: $(DEMO)/model/model.json
	$(FLOW) build $(DEMO)/model --config models/demo.toml $(ON_BOARD) --out "$(TARGET)" $(ARGS)
else
TARGET = $(DIR)
prepared: $(VENV)/base
BOARD_ARGS = $(ARGS)
endif

ip: prepared
	$(FLOW) ip "$(TARGET)"

project bitstream: prepared
	$(FLOW) $@ "$(TARGET)" $(ON_BOARD) $(BOARD_ARGS)

monitor: $(VENV)/base
	$(FLOW) monitor "$(if $(USES_DEMO),$(DEMO_BUILD),$(DIR))" $(call need,PORT) \
		$(if $(DATA),--data "$(DATA)") $(ARGS)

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

bench: $(VENV)/torch $(VENV)/keras $(VENV)/unrolled
	$(BIN)/python -m benchmarks $(ARGS)
