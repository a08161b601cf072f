PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
S3_SERVER := .venv/seaweedfs/bin/weed
CONDA := $(firstword $(shell for tool in micromamba mamba conda; do command -v $$tool; done; true))

.PHONY: demo test test-cluster test-installs lint bench table builtin builtin-hands builtin-spatial constraints

demo: $(INSTALLED)
	$(BIN)/photo2strokes demo

test: $(INSTALLED) $(S3_SERVER)
	$(BIN)/pytest -m "not slow and not public_data and not installs" -n 3 --dist loadfile --no-loadscope-reorder

# Killed workers, drivers and nodes, servers that go away, sweeps, the manual's calls, and the public data sets.
test-cluster: $(INSTALLED) $(S3_SERVER)
	$(BIN)/pytest -m "slow or public_data"

# A wheel, a git URL and a registered model, each in a new environment.
test-installs: $(INSTALLED)
	$(BIN)/pytest -m installs

$(S3_SERVER): | $(INSTALLED)
ifdef CONDA
	-"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.venv/seaweedfs" --override-channels -c conda-forge seaweedfs
else
	@echo "No micromamba, mamba or conda to install SeaweedFS with: without 'weed' on PATH, the S3 tests are skipped."
endif

# mypy and the import linter cannot follow the namespace's mapping, so they read an installed-style copy.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint
	$(BIN)/python -c "import pathlib, photo2strokes.distributed.runtime.source_code as s; s.copy_to(pathlib.Path('build/lint'))"
	cp -r benchmarks tools build/lint && rm build/lint/benchmarks/plain_step.py
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache .
	cd build/lint && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml

# The recipes, side by side; see docs/results.md. Run it again to go on after an interruption.
QMUL ?= ../shared/data/ChairV2
QUICKDRAW ?= ../shared/data/quickdraw
LABELLED ?= $(QUICKDRAW)
SIZE ?= small
table: $(INSTALLED)
	$(BIN)/python benchmarks/table.py --qmul "$(QMUL)" --labelled "$(LABELLED)" --size $(SIZE) \
		$(if $(CLASSES),--classes $(CLASSES)) $(if $(STEPS),--steps $(STEPS)) $(if $(NAME),--name $(NAME))

# Speed and memory, beside plain PyTorch; see docs/speed.md. PARTS names some of it.
PHOTOS ?= ../shared/data/shoes/photos
bench: $(INSTALLED) $(S3_SERVER)
	$(BIN)/python -m benchmarks.bench --qmul "$(QMUL)" --photos "$(PHOTOS)" $(PARTS)

# The models that ship; see model/builtin/README.md.
OPEN ?= ../shared/data/everyday/open
builtin: $(INSTALLED)
	$(BIN)/python -m tools.builtin.build --quickdraw "$(QUICKDRAW)" --photos "$(OPEN)" --out build/builtin

SHIPPED_HANDS := sketchy angular one-line
builtin-hands: $(INSTALLED)
	$(BIN)/python -m benchmarks.hands --quickdraw "$(QUICKDRAW)" --new-photos jobs/common/demo_photos --out build/hands $(SHIPPED_HANDS)
	$(BIN)/python -m tools.builtin.pens build/hands $(SHIPPED_HANDS)

builtin-spatial: $(INSTALLED)
	$(BIN)/python -m tools.builtin.build_spatial --quickdraw "$(QUICKDRAW)" --out build/builtin-spatial

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

# After upgrading packages in .venv and passing the tests.
constraints:
	{ echo "# The versions that the tests ran with. Written by 'make constraints'."; \
	  $(BIN)/pip freeze --all --exclude-editable | sed 's/+.*//' | grep -vE '^(nvidia|cuda|triton|pip=)'; } > constraints.txt
