# Needs only Python 3.11 or newer, Rust and git. Everything else goes into .venv/.
PYTHON ?= python3
GPU_PYTHON ?= 3.12
BIN := $(CURDIR)/.venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := "$(BIN)/uv" pip install --quiet --compile-bytecode --python "$(BIN)/python" -c constraints.txt
RUST := $(wildcard measures_rs/Cargo.* measures_rs/*.rs measures_rs/src/*.rs)
export PATH := $(BIN):$(PATH)
export VIRTUAL_ENV := $(CURDIR)/.venv

.PHONY: run test lint bench gpu-bundle gpu-check setup

run: setup .git
	@test -s dvc.lock || rm -f dvc.lock # A kill can leave it empty, which DVC refuses.
	"$(BIN)/dvc" repro
	@echo "The report is at $(CURDIR)/report/index.html"

test: setup .venv/.dev
	cargo test --quiet --locked --manifest-path measures_rs/Cargo.toml
	"$(BIN)/pytest" --quiet --numprocesses 2 --dist worksteal

lint: setup .venv/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-logo
	"$(BIN)/python" -m mypy.stubtest offlens.measures._core
	cargo fmt --check --manifest-path measures_rs/Cargo.toml
	cargo clippy --quiet --locked --all-targets --all-features --manifest-path measures_rs/Cargo.toml -- -D warnings

bench: setup .venv/.bench
	status=0; for name in counting measuring reading training stepping commands; do \
	  echo "# $$name"; "$(BIN)/python" benchmarks/$$name.py || status=1; \
	done; exit $$status

# For a GPU machine with PyTorch, but no Rust or network. Build it on Linux, on the same architecture.
gpu-bundle: .venv/.study
	rm -rf .gpu-bundle
	"$(BIN)/maturin" build --quiet --release --locked --out .gpu-bundle
	"$(BIN)/python" -m pip download --quiet --no-deps --only-binary :all: --dest .gpu-bundle \
	  --python-version $(GPU_PYTHON) -c constraints.txt -r benchmarks/gpu_bundle.txt
	@du -sh .gpu-bundle

# With a bundle it installs nothing. GPU_CHECK=--rehearse needs no GPU.
gpu-check: $(if $(wildcard .gpu-bundle),,setup .venv/.dev)
	$(PYTHON) benchmarks/gpu_check.py $(GPU_CHECK)

setup: .venv/.core

.venv/.uv:
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet -c constraints.txt uv
	touch $@

.venv/.study: .venv/.uv pyproject.toml constraints.txt
	$(INSTALL) -r pyproject.toml --extra study maturin
	touch $@

.venv/.core: .venv/.study $(RUST)
	"$(BIN)/maturin" develop --quiet --release --locked --uv
	touch $@

.venv/.dev: .venv/.study
	$(INSTALL) -r pyproject.toml --all-extras --group dev
	touch $@

# d3rlpy pins an old Gymnasium, so it gets an environment of its own.
.venv/.bench: .venv/.dev
	$(INSTALL) --group bench
	"$(BIN)/uv" venv --quiet --allow-existing --python "$(BIN)/python" .venv/d3rlpy
	"$(BIN)/uv" pip install --quiet --python .venv/d3rlpy d3rlpy==2.8.1
	touch $@

# DVC needs a repository, which a zip download lacks.
.git:
	git init --quiet
