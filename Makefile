# Each target installs what it lacks. README.md says what they are for.

SCULL := build/bin/scull
VENV := build/venv
PYTHON := $(VENV)/bin/python
CMAKE_FLAGS ?=
CXX_FILES = $(shell find examples src tests -name '*.cpp' -o -name '*.cu' -o -name '*.h')
PYTHON_SOURCE := bench python/scull scripts/check_layout.py scripts/tidy.py

.PHONY: build demo test lint format docs sanitize fuzz bench accuracy starter frappe census rankers movielens parquet reading tables memory loaders own_models clean
.PHONY: wheel git-install package races serving slurm
.NOTPARALLEL:

build:
	@scripts/install-packages build mpi
	@test -f build/build.ninja || cmake -S . -B build -G Ninja -DSCULL_TESTS=OFF $(CMAKE_FLAGS)
	cmake --build build --target scull --parallel $$(nproc)

demo: build
	@scripts/demo $(SCULL) build/demo

wheel: build $(VENV)/wheel.installed
	scripts/build-wheel $(VENV)/bin build/wheel

# The package for tests and benchmarks. It stays out of the environment, where the program's workers
# must do without it.
build/site: wheel
	rm -rf $@
	$(PYTHON) -m pip install --quiet --no-deps --target $@ build/wheel/*.whl

git-install: build $(VENV)/test.installed
	$(PYTHON) -m pytest tests/python/test_install.py -m git_url

# Apart from `make test`, since Debian's packages add Slurm's and MUNGE's services to the machine.
slurm: build $(VENV)/test.installed
	@scripts/install-packages slurm
	$(PYTHON) -m pytest tests/cli/test_submit_mpi.py -k slurm

package: build/site $(VENV)/test.installed
	PYTHONPATH=build/site $(PYTHON) -m bench.package

test: build build/site build/kubernetes $(VENV)/test.installed
	cmake -S . -B build -DSCULL_TESTS=ON $(CMAKE_FLAGS)
	cmake --build build --parallel $$(nproc)
	ctest --test-dir build --output-on-failure --parallel $$(nproc)
	$(PYTHON) -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The control plane that judges submitted jobs. Without it, those tests are skipped with a note.
build/kubernetes:
	@if command -v micromamba >/dev/null; then \
	  micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge \
	    etcd kubernetes-client kubernetes-server; \
	else echo "micromamba is not installed, so Kubernetes is not either" >&2; fi

lint: build $(VENV)/test.installed $(VENV)/wheel.installed
	@scripts/install-packages lint
	cmake -S . -B build -DSCULL_TESTS=ON -DSCULL_EXTENSION=ON -DPython_EXECUTABLE=$(abspath $(PYTHON)) \
	  $(CMAKE_FLAGS)
	@echo clang-format; clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(PYTHON) scripts/check_layout.py
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy $(PYTHON_SOURCE)
	$(PYTHON) scripts/tidy.py

format: $(VENV)/test.installed
	@scripts/install-packages lint
	@clang-format-19 -i $(CXX_FILES)
	$(PYTHON) -m ruff format

docs: build
	$(SCULL) keys >docs/config.md

# The whole suite under sanitizers, or with TESTS="..." only those files of pytest's.
SANITIZERS ?= address,undefined
comma := ,
SANITIZED = build/sanitize-$(subst $(comma),-,$(SANITIZERS))
sanitize: build build/kubernetes $(VENV)/test.installed $(VENV)/wheel.installed
	cmake -S . -B $(SANITIZED) -G Ninja -DSCULL_SANITIZE=$(SANITIZERS) -DSCULL_CUDA=OFF \
	  -DSCULL_EXTENSION=ON -DPython_EXECUTABLE=$(abspath $(PYTHON))
	cmake --build $(SANITIZED) --target all _native --parallel $$(nproc)
	scripts/sanitize $(SANITIZED) $(PYTHON) $(TESTS)

races:
	$(MAKE) sanitize SANITIZERS=thread

FUZZ_SECONDS ?= 60
fuzz:
	@scripts/install-packages build lint fuzz
	CC=clang-19 CXX=clang++-19 cmake -S . -B build/fuzz -G Ninja -DSCULL_FUZZ=ON -DSCULL_TESTS=OFF \
	  -DSCULL_SANITIZE=address,undefined
	cmake --build build/fuzz --target fuzzers --parallel $$(nproc)
	scripts/fuzz build/fuzz $(FUZZ_SECONDS) $(CASES)

bench: build $(VENV)/test.installed $(VENV)/bench.installed
	$(PYTHON) -m bench.speed $(CASES)

accuracy: build $(VENV)/test.installed
	$(PYTHON) -m bench.accuracy $(DATA)

starter: build $(VENV)/test.installed
	$(PYTHON) -m bench.starter $(DATA)

frappe census rankers movielens parquet reading tables memory loaders own_models: build $(VENV)/test.installed
	$(PYTHON) -m bench.$@

serving: build $(VENV)/test.installed
	@scripts/install-packages load
	$(PYTHON) -m bench.$@

.PHONY: gpu-bundle
gpu-bundle: build
	@scripts/install-packages test
	cmake -S . -B build -DSCULL_TESTS=ON $(CMAKE_FLAGS)
	cmake --build build --target scull_gpu_tests host_form --parallel $$(nproc)
	scripts/gpu-bundle build build/gpu-bundle.tar.gz

.PHONY: suite classic
suite: build $(VENV)/test.installed $(VENV)/bench.installed
	@scripts/install-packages images
	$(PYTHON) -m bench.suite $(CASES)

classic: build $(VENV)/test.installed
	@scripts/install-packages images
	$(PYTHON) -m bench.classic.accuracy $(CASES)

.PHONY: inference quantize sequences beauty matchers arm
inference quantize sequences beauty matchers: build $(VENV)/test.installed
	$(PYTHON) -m bench.$@

arm: build $(VENV)/test.installed
	PYTHON=$(PYTHON) scripts/check-arm build/arm

.PHONY: faults cluster_accuracy cluster_speed
faults cluster_accuracy: build $(VENV)/test.installed
	$(PYTHON) -m bench.$@

cluster_speed: build $(VENV)/test.installed build/paddle-venv/installed
	$(PYTHON) -m bench.$@

# Paddle's parameter server needs older packages than the tests have.
build/paddle-venv/installed: requirements/paddle-servers.txt
	python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	@touch $@

$(VENV)/%.installed: requirements/%.txt
	@scripts/install-packages python test
	test -x $(PYTHON) || python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --requirement $<
	@touch $@

clean:
	rm -rf build build-wheel-*
