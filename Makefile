# A front for CMakePresets.json. JOBS limits the processes that run at once.

JOBS ?= $(shell nproc)
FASHION_MNIST := /usr/share/datasets/fashion-mnist

sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
CXX_FILES = $(call sources,'*.h' '*.cpp' '*.cuh' '*.cu')
PYTHON_SOURCE = $(filter-out tests/%,$(call sources,'*.py'))
SHELL_FILES = $(call sources,'*.sh' .ci/run)
WITH_PYTHON := -DSUREFIT_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python

# Only conda-forge's package of Keras includes its tests.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
NEEDS_CONDA := Keras's own tests need micromamba, mamba or conda
KERAS_SUITE := $(CURDIR)/build/keras-tests
KERAS_SLICE := losses metrics optimizers layers/core layers/normalization layers/rnn \
  -k "not tensorboard"
KERAS_RUNNER := PYTHONPATH=$(CURDIR)/python:$(KERAS_SUITE)/source:$(KERAS_SUITE)/peers \
  .venv/bin/python scripts/keras_tests.py

# An environment that has the latest Keras, and takes every other package from .venv.
LATEST := build/keras-latest
LATEST_PYTEST := PYTHONPATH=$(CURDIR)/python $(LATEST)/bin/python -m pytest -rs

# An environment that has the real TensorFlow, with which surefit.tensorflow is compared.
PEER := build/tensorflow
PEER_PYTEST := TENSORFLOW_PYTHON=$(CURDIR)/$(PEER)/bin/python PYTHONPATH=$(CURDIR)/python \
  .venv/bin/python -m pytest -rs

.NOTPARALLEL:
.PHONY: surefit demo extension test test-python test-keras test-keras-quick test-release test-asan
.PHONY: test-tensorflow test-tensorflow-quick
.PHONY: test-latest test-latest-quick test-tsan test-conda wheel fuzz lint format clean

# A first build leaves the tests out, so that it needs none of their libraries.
surefit:
	@scripts/install_packages.sh --check build
	cmake --preset release $(if $(wildcard build/tests),,-DSUREFIT_TESTS=OFF) $(CMAKE_FLAGS)
	cmake --build --preset release --parallel $(JOBS) --target surefit_command

demo:
	scripts/install_packages.sh build demo
	$(MAKE) --no-print-directory surefit
	build/surefit train examples/mnist_mlp.json --data $(FASHION_MNIST) \
	  --epochs 10 --batch-size 128 --validation-split 0.1 --seed 1

test: test-release test-python test-latest-quick

test-python: extension
	PYTHONPATH=$(CURDIR)/python .venv/bin/python -m pytest -rs

# The Python tests on the latest Keras: all of them, or those that depend most on its version.
test-latest: extension $(LATEST)/installed
	$(LATEST_PYTEST)

test-latest-quick: extension $(LATEST)/installed
	$(LATEST_PYTEST) tests/python/test_keras_*.py tests/python/test_data.py tests/python/test_stored.py \
	  tests/python/test_export.py

$(LATEST)/installed: scripts/requirements-keras-latest.txt .venv/installed
	.venv/bin/python -m venv --clear --without-pip $(LATEST)
	set -- $(LATEST)/lib/python*/site-packages && \
	  realpath .venv/lib/python*/site-packages > "$$1/venv.pth" && \
	  .venv/bin/pip install --quiet --no-deps --target "$$1" --requirement $<
	touch $@

test-tensorflow: extension $(PEER)/installed
	$(PEER_PYTEST) tests/python/test_tensorflow_*.py

test-tensorflow-quick: extension $(PEER)/installed
	$(PEER_PYTEST) tests/python/test_tensorflow_cases.py -k real_tensorflow

$(PEER)/installed: scripts/requirements-tensorflow.txt .venv/installed
	.venv/bin/python -m venv --clear --without-pip $(PEER)
	.venv/bin/pip --python $(PEER)/bin/python install --quiet --no-compile --requirement $< \
	  --constraint scripts/requirements.txt
	touch $@

# The extension links the library that the C++ tests use, and lands in python/surefit with
# the stub that mypy reads.
extension: .venv/installed
	scripts/install_packages.sh build test python
	cmake --preset release $(WITH_PYTHON) $(CMAKE_FLAGS)
	cmake --build --preset release --parallel $(JOBS) --target _engine_stub

# Keras's own tests, or those of the folders and files in KERAS_TESTS.
test-keras: extension $(KERAS_SUITE)/source $(KERAS_SUITE)/peers
	$(KERAS_RUNNER) $(KERAS_TESTS)

# A slice of them that needs neither TensorFlow nor JAX.
test-keras-quick: extension $(if $(CONDA),$(KERAS_SUITE)/source)
	$(if $(CONDA),$(KERAS_RUNNER) --no-jax $(KERAS_SLICE),@echo "Skipped: $(NEEDS_CONDA)")

$(KERAS_SUITE)/source: scripts/requirements.txt
	$(if $(CONDA),,$(error $(NEEDS_CONDA)))
	rm -rf $@ $@.env
	$(CONDA) create --quiet --yes --override-channels --channel conda-forge --prefix $@.env \
	  $(shell grep ^keras== $<)
	mkdir $@
	set -- $@.env/lib/python*/site-packages/keras && mv "$$1" $@
	rm -rf $@.env

$(KERAS_SUITE)/peers: scripts/requirements-keras-tests.txt .venv/installed
	rm -rf $@
	.venv/bin/pip install --quiet --target $@ --requirement $< --constraint scripts/requirements.txt

# CTest ends with a list of the tests that were skipped, such as those that need a GPU. The
# virtual environment supplies NVRTC 12, which compiles for the oldest cards.
test-release test-asan test-tsan: test-%: .venv/installed
	scripts/install_packages.sh build test
	cmake --preset $* $(CMAKE_FLAGS)
	cmake --build --preset $* --parallel $(JOBS)
	VIRTUAL_ENV=$(CURDIR)/.venv ctest --preset $* --parallel $(JOBS)

# The C++ tests, with conda-forge's current compiler and libraries. It has no protozero, stb
# or ONNX schema by itself. Those are only headers, so the system's serve.
CONDA_CREATE = $(or $(CONDA),$(error This needs micromamba, mamba or conda)) create --quiet --yes \
  --override-channels --channel conda-forge
IN_CONDA = $(CONDA) run --prefix $(CURDIR)/build-conda/env
test-conda: .venv/installed
	scripts/install_packages.sh build
	$(CONDA_CREATE) --prefix $(CURDIR)/build-conda/env --file scripts/conda-packages.txt
	cp -r /usr/include/protozero /usr/include/stb /usr/include/onnx build-conda/env/include
	$(IN_CONDA) cmake --preset conda $(CMAKE_FLAGS)
	$(IN_CONDA) cmake --build --preset conda --parallel $(JOBS)
	VIRTUAL_ENV=$(CURDIR)/.venv $(IN_CONDA) ctest --preset conda --parallel $(JOBS)

# One wheel in dist/, for Python 3.12 and later. Python 3.12 is fetched if the system has none.
WHEEL_PYTHON ?= $(or $(shell python3.12 -c 'import sys; print(sys.executable)' 2>/dev/null),\
  build-wheel/python/bin/python)
wheel: $(WHEEL_PYTHON)
	scripts/install_packages.sh build python
	$(WHEEL_PYTHON) -m venv build-wheel/venv
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) build-wheel/venv/bin/pip wheel --no-deps --wheel-dir dist .

build-wheel/python/bin/python:
	$(CONDA_CREATE) --prefix $(CURDIR)/build-wheel/python python=3.12

FUZZ_SECONDS ?= 30
# Every parser under libFuzzer, or the one that FUZZ names. See tests/fuzz.
fuzz:
	scripts/install_packages.sh build fuzz
	CC=clang CXX=clang++ cmake -S tests/fuzz -B build-fuzz -G Ninja -DFUZZ_SECONDS=$(FUZZ_SECONDS)
	cmake --build build-fuzz --parallel $(JOBS) --target $(if $(FUZZ),run_$(FUZZ)_fuzzer,fuzz)

lint: extension
	scripts/install_packages.sh build test python lint
	@clang-format --dry-run --Werror $(CXX_FILES)
	shellcheck $(SHELL_FILES)
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy $(PYTHON_SOURCE)
	.venv/bin/python scripts/tidy.py --jobs $(JOBS)

format: .venv/installed
	scripts/install_packages.sh lint
	@clang-format -i $(CXX_FILES)
	.venv/bin/ruff check --select I --fix .
	.venv/bin/ruff format .

.venv/installed: scripts/requirements.txt
	scripts/install_packages.sh python
	/usr/bin/python3 -m venv .venv
	.venv/bin/pip install --quiet --requirement $<
	touch $@

clean:
	rm -rf build build-asan build-conda build-fuzz build-tsan build-wheel dist python/surefit/*.so python/surefit/_engine.pyi
