PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo
MODEL := models/hybrid.py:ShapeNet()

.PHONY: demo test lint docs

# The tested torch goes first, so that no version range picks a CUDA build in its place.
$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt torch
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev,graphs]'
	touch $@

demo: export PYTHONDONTWRITEBYTECODE = 1
demo: $(VENV)/.installed
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	@echo '== Train the example in PyTorch'
	$(BIN)/python examples/shapes/train.py $(DEMO)/shapes.pt
	$(BIN)/python examples/shapes/predict.py $(DEMO)/shapes.pt
	@echo '== Port its code and weights, and verify them'
	$(BIN)/porter migrate examples/shapes -o $(DEMO)/port --model '$(MODEL)' --input 4x1x16x16 --weights $(DEMO)/shapes.pt
	@echo '== Run the port in MindSpore'
	$(BIN)/python $(DEMO)/port/predict.py $(DEMO)/port/shapes.ckpt
	@echo '== Train both, step for step'
	$(BIN)/porter replay examples/shapes/train.py $(DEMO)/port/train.py --steps 20 -- $(abspath $(DEMO))/replayed.pt

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m porter.report.reference docs/reference --check

docs: $(VENV)/.installed
	$(BIN)/python -m porter.report.reference docs/reference
