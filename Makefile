PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo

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
	@echo '== Train the example in PyTorch, port it, verify each layer, and replay the training'
	$(BIN)/porter migrate examples/shapes -o $(DEMO)/port --run 'train.py shapes.pt' --steps 40
	@echo '== Run the port in MindSpore, with the weights that PyTorch trained'
	$(BIN)/python $(DEMO)/port/predict.py $(DEMO)/port/ShapeNet.ckpt

# Many tests start porter anew, which takes twice as long without its bytecode.
test: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q porter
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal --cov

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m porter.reference docs/reference --check

docs: $(VENV)/.installed
	$(BIN)/python -m porter.reference docs/reference
