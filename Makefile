# The tests need the Python of .python-version, since Ray has no build for a later one yet.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test bench serve ui

demo: .venv/pipeline.installed
	$(BIN)/rdes init demo
	cd demo && dvc repro
	@echo "Open $(CURDIR)/demo/reports/report.html"

test: .venv/dev.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2

bench: .venv/bench.installed
	bash benchmarks/install-llama-server
	$(BIN)/python -m benchmarks

serve: .venv/pipeline.installed
	$(BIN)/python -m flows.serve

ui: .venv/pipeline.installed
	$(BIN)/python -m flows.ui

# pip compiles the packages that it installs, even under PYTHONDONTWRITEBYTECODE, but not an editable project.
.venv/%.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --compile -c constraints.txt -e ".[$*]"
	$(BIN)/python -m compileall -q src
	touch $@ .venv/pipeline.installed
