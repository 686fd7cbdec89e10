# A thin front for the CMake presets that also installs what each target needs.
# docs/development.md describes the targets and the variables.

PYTHON ?= /usr/bin/python3
PREFIX ?= /usr/local
DIST ?= build/dist
VENVS ?= build/venv
FERRULE_ZOO ?= build/zoo
FERRULE_ONNX_MODELS ?= build/onnx-models
FERRULE_PADDLE_MODELS ?= build/paddle-models
export FERRULE_ZOO FERRULE_ONNX_MODELS FERRULE_PADDLE_MODELS

LANGUAGE := $(FERRULE_ONNX_MODELS)/language
FERRULE := build/release/bin/ferrule
EXAMPLE := examples/fashion_mnist
INSTALL := scripts/install-packages
TEST_BIN := $(VENVS)/test/bin
JOBS ?= $(shell nproc)
PYTEST := $(TEST_BIN)/pytest --numprocesses $(JOBS)
CTEST := ctest --parallel $(JOBS)
# Selects the Python tests that are marked `full(target="NAME")`, and has idle workers take over.
SLOW_TESTS = -m 'full(target="$(1)")' --dist worksteal $(PYTEST_FLAGS)
TENSORFLOW_PYTHON := $(VENVS)/tensorflow/bin/python

# The targets share build folders and the package manager's lock. Ninja supplies the parallelism.
.NOTPARALLEL:
SLOW_TARGETS := test-seeds test-zoo test-onnx test-packages test-language test-paddle test-tools \
                test-damage test-timing test-gpu test-install test-includes test-sanitize \
                test-sanitized-inputs fuzz test-tsan test-aarch64 test-accelerator test-delegate \
                test-wake-words test-windows test-web test-armhf test-musl test-small macos
.PHONY: windows web small musl armhf build demo install java wheel build-tests build-fuzzers test test-full $(SLOW_TARGETS) lint \
        format zoo converted onnx-models stream-models language-models litert-language-models \
        paddle-models benchmark benchmark-operators benchmark-board accelerator example clean

build:
	@$(INSTALL) build
	cmake --preset release -DFERRULE_BUILD_TESTS=OFF -DFERRULE_BUILD_PYTHON=OFF $(CMAKE_FLAGS)
	cmake --build --preset release

demo: build
	$(FERRULE) run $(EXAMPLE)/resnet_int8.tflite $(EXAMPLE)/images/sneaker.png

install: build
	cmake --install build/release --prefix "$(PREFIX)"

java:
	@$(INSTALL) build java
	cmake --preset release -DFERRULE_BUILD_JAVA=ON $(CMAKE_FLAGS)
	cmake --build --preset release --target ferrule_jar

accelerator:
	@$(INSTALL) build verilog
	cmake -S examples/accelerator -B build/accelerator -G Ninja -DCMAKE_BUILD_TYPE=Release
	cmake --build build/accelerator

# ccache serves this from the release build, given the same name for the compiler and no isolated
# build environment, whose path is new each time.
wheel: $(VENVS)/test/installed
	@$(INSTALL) build
	rm -rf build/unrepaired build/repaired
	CXX="$${CXX:-c++}" $(TEST_BIN)/pip wheel --no-deps --no-build-isolation -w build/unrepaired .
	PATH="$(abspath $(TEST_BIN)):$$PATH" auditwheel repair -w build/repaired build/unrepaired/*.whl
	$(TEST_BIN)/python scripts/add_wheel_licences.py build/repaired/*.whl "$(DIST)"

build-tests: $(VENVS)/test/installed
	@$(INSTALL) build test java junit
	cmake --preset release -DFERRULE_BUILD_TESTS=ON -DFERRULE_BUILD_PYTHON=ON -DFERRULE_BUILD_JAVA=ON \
	  -DPython_EXECUTABLE="$(abspath $(TEST_BIN))/python" $(CMAKE_FLAGS)
	cmake --build --preset release

# Clang 19 warns about the inside of Debian 12's std::stable_sort.
build-fuzzers:
	@$(INSTALL) build test
	cmake --preset sanitize $(CMAKE_FLAGS) -DFERRULE_WARNINGS_AS_ERRORS=OFF
	cmake --build --preset fuzzers

# The tests of one file stay with one worker, since they share slow fixtures such as the wheel.
test: build-tests
	$(CTEST) --preset release
	$(PYTEST) --dist loadfile $(PYTEST_FLAGS)

test-full: test $(SLOW_TARGETS)

test-seeds: build-tests
	$(PYTEST) $(call SLOW_TESTS,seeds)

test-zoo: build-tests zoo converted
	$(PYTEST) $(call SLOW_TESTS,zoo)

test-onnx: build-tests onnx-models
	$(PYTEST) $(call SLOW_TESTS,onnx)

PACKAGES := $(FERRULE_ONNX_MODELS)/packages
PACKAGES_PYTHON := HF_HUB_DISABLE_TELEMETRY=1 $(VENVS)/packages/bin/python
test-packages: build-tests $(VENVS)/packages/installed $(PACKAGES)/complete
	@$(INSTALL) recordings
	$(PACKAGES_PYTHON) -m benchmarks.packages $(PACKAGES)
$(PACKAGES)/complete: benchmarks/packages/prepare.py | $(VENVS)/packages/installed
	$(PACKAGES_PYTHON) -m benchmarks.packages.prepare $(@D)
	touch $@

test-language: build-tests stream-models litert-language-models $(PACKAGES)/complete
	@$(INSTALL) recordings
	$(PYTEST) --numprocesses 0 $(call SLOW_TESTS,language)

test-paddle: build-tests paddle-models
	$(PYTEST) $(call SLOW_TESTS,paddle)

test-tools: build-tests
	$(PYTEST) $(call SLOW_TESTS,tools)

test-damage: build-tests
	$(PYTEST) $(call SLOW_TESTS,damage)

# One test at a time, since each measures the machine.
test-timing: build-tests zoo
	$(PYTEST) --numprocesses 0 $(call SLOW_TESTS,timing)

test-gpu: build-tests zoo onnx-models $(PACKAGES)/complete
	@$(INSTALL) recordings
	FERRULE_TEST_SCALE=8 $(CTEST) --preset release --tests-regex '^vulkan$$'
	$(PYTEST) $(call SLOW_TESTS,gpu)

test-install: build-tests
	$(PYTEST) $(call SLOW_TESTS,install)

test-accelerator: build-tests accelerator
	$(PYTEST) $(call SLOW_TESTS,accelerator)

# The newest LiteRT comes first on the path, and the rest from the usual environment.
test-delegate: build-tests $(VENVS)/newest_litert/installed
	PYTHONPATH=$$(echo $(VENVS)/newest_litert/lib/*/site-packages) \
	  $(PYTEST) tests/python/compat/test_delegate.py $(PYTEST_FLAGS)

test-wake-words: build-tests $(VENVS)/wake_words/installed
	@$(INSTALL) speech
	$(VENVS)/wake_words/bin/python benchmarks/wake_words.py build/release/lib/ferrule/libtensorflowlite_c.so

test-includes: build-tests
	$(TEST_BIN)/python scripts/tidy.py --includes build/release

test-sanitize: build-fuzzers
	cmake --build --preset sanitize
	$(CTEST) --preset sanitize

test-sanitized-inputs: build-tests build-fuzzers
	$(PYTEST) $(call SLOW_TESTS,sanitized-inputs)

fuzz: build-fuzzers $(VENVS)/test/installed
	FUZZ_SECONDS=$(or $(FUZZ_SECONDS),240) $(PYTEST) -v -m full tests/python/fuzzing $(PYTEST_FLAGS)

test-tsan:
	@$(INSTALL) build test
	cmake --preset tsan $(CMAKE_FLAGS)
	cmake --build --preset tsan
	ctest --preset tsan

test-aarch64:
	@$(INSTALL) build test cross
	cmake --preset aarch64 $(CMAKE_FLAGS)
	cmake --build --preset aarch64
	ctest --preset cortex-a53
	ctest --preset i8mm

# Other systems. Each target leaves its results in build/NAME.
TOOLCHAINS ?= build/toolchains
BUILD_IN = cmake --build build/$(1) --target
# Runs the operator suite there. Further targets are built for tests/python/systems.
define test_operators
$(call BUILD_IN,$(1)) ops_test $(2)
ctest --test-dir build/$(1) --tests-regex '^ops$$' --no-tests=error --output-on-failure
endef

windows: $(TOOLCHAINS)/windows/complete
	@$(INSTALL) build windows
	PKG_CONFIG_LIBDIR="$(abspath $(<D))/lib/pkgconfig" cmake --preset windows $(CMAKE_FLAGS)
	$(call BUILD_IN,windows) ferrule_cli ferrule_shared
	cp -R $(<D)/licences build/windows
$(TOOLCHAINS)/windows/complete: scripts/build-windows-libraries
	@$(INSTALL) build windows
	$< $(@D)
	touch $@

test-windows: export WINEPREFIX = $(abspath $(TOOLCHAINS))/wine
test-windows: export WINEDEBUG = -all
test-windows: build-tests windows zoo
	@$(INSTALL) wine
	$(call test_operators,windows,run_models fake_runner)
	$(PYTEST) --numprocesses 0 $(call SLOW_TESTS,windows)

web test-web: export PATH := $(abspath $(TOOLCHAINS))/emscripten/bin:$(PATH)
web: $(TOOLCHAINS)/emscripten/bin/emcc
	@$(INSTALL) build googletest
	cmake --preset web $(CMAKE_FLAGS)
	$(call BUILD_IN,web) ferrule_web
$(TOOLCHAINS)/emscripten/bin/emcc:
	micromamba create --yes --prefix "$(abspath $(TOOLCHAINS))/emscripten" --channel conda-forge \
	  emscripten=4.0.9

test-web: build-tests web zoo
	$(call test_operators,web)
	$(PYTEST) --numprocesses 0 $(call SLOW_TESTS,web)

armhf:
	@$(INSTALL) build googletest armhf
	cmake --preset armhf $(CMAKE_FLAGS)
	$(call BUILD_IN,armhf) ferrule_shared

test-armhf: build-tests armhf
	$(call test_operators,armhf,run_models)
	$(PYTEST) $(call SLOW_TESTS,armhf)

musl macos: $(VENVS)/zig/installed
	@$(INSTALL) build googletest
	ZIG=$$(echo "$(abspath $(VENVS))"/zig/lib/*/site-packages/ziglang/zig) \
	  cmake --preset $@ $(CMAKE_FLAGS)
	$(call BUILD_IN,$@) run_models

test-musl: build-tests musl
	$(call test_operators,musl)
	$(PYTEST) $(call SLOW_TESTS,musl)

small:
	@$(INSTALL) build
	cmake --preset small $(CMAKE_FLAGS)
	$(call BUILD_IN,small) ferrule_shared

test-small: build-tests small
	$(PYTEST) $(call SLOW_TESTS,small)

# New files count before they are added to git.
SOURCES = git ls-files -z --cached --others --exclude-standard

# clang-tidy reads the build's compile commands and generated headers.
lint: build-tests
	@$(INSTALL) lint
	$(TEST_BIN)/python scripts/check_layers.py
	$(SOURCES) '*.c' '*.cc' '*.h' '*.java' | xargs -0 clang-format-19 --dry-run --Werror
	$(SOURCES) '*.java' | xargs -0 checkstyle -c java/checkstyle.xml
	$(TEST_BIN)/ruff format --check
	$(TEST_BIN)/ruff check
	$(SOURCES) '*.py' ':!tests' | xargs -0 $(TEST_BIN)/mypy
	$(TEST_BIN)/python scripts/tidy.py build/release

format: $(VENVS)/test/installed
	@$(INSTALL) lint
	$(SOURCES) '*.c' '*.cc' '*.h' '*.java' | xargs -0 clang-format-19 -i
	$(TEST_BIN)/ruff check --select I --fix
	$(TEST_BIN)/ruff format

# make_zoo writes this network last. TensorFlow is installed only if the folder lacks it.
zoo: $(FERRULE_ZOO)/resnet50_int8.tflite
$(FERRULE_ZOO)/resnet50_int8.tflite:
	$(MAKE) $(VENVS)/tensorflow/installed
	$(TENSORFLOW_PYTHON) -m benchmarks.make_zoo $(FERRULE_ZOO)

# Likewise with PyTorch. The weights come from Hugging Face.
onnx-models: $(FERRULE_ONNX_MODELS)/dinov2_small.onnx $(FERRULE_ONNX_MODELS)/hub/wav2vec2
$(FERRULE_ONNX_MODELS)/dinov2_small.onnx:
	$(MAKE) $(VENVS)/torch/installed
	HF_HUB_DISABLE_TELEMETRY=1 $(VENVS)/torch/bin/python -m benchmarks.make_onnx_models $(@D)
$(FERRULE_ONNX_MODELS)/hub/wav2vec2:
	@$(INSTALL) speech
	$(MAKE) $(VENVS)/torch/installed
	HF_HUB_DISABLE_TELEMETRY=1 $(VENVS)/torch/bin/python -m benchmarks.make_hub_folders $(@D) \
	  $(FERRULE_CORPUS)/images

STREAMS := $(FERRULE_ONNX_MODELS)/streams
stream-models: onnx-models language-models $(STREAMS)/smollm2.onnx $(STREAMS)/keras_lstm.onnx
$(STREAMS)/keras_lstm.onnx:
	$(MAKE) $(VENVS)/tensorflow/installed
	$(TENSORFLOW_PYTHON) -m benchmarks.make_keras_lstm $@
$(STREAMS)/smollm2.onnx:
	$(MAKE) $(VENVS)/torch/installed
	HF_HUB_DISABLE_TELEMETRY=1 $(VENVS)/torch/bin/python -m benchmarks.make_onnx_models --streams $(@D)

language-models: $(LANGUAGE)/expected.json
$(LANGUAGE)/expected.json:
	$(MAKE) $(VENVS)/torch/installed
	HF_HUB_DISABLE_TELEMETRY=1 $(VENVS)/torch/bin/python -m benchmarks.language.prepare $(@D)

litert-language-models: $(LANGUAGE)/litert/model_int4.tflite
$(LANGUAGE)/litert/model_int4.tflite: | $(LANGUAGE)/expected.json
	$(MAKE) $(VENVS)/litert_torch/installed
	$(VENVS)/litert_torch/bin/python -m benchmarks.language.prepare_litert $(LANGUAGE)/source $(@D)

# Likewise for three Keras networks from today's converter.
converted: $(FERRULE_ZOO)/converted/convnext_int8.tflite
$(FERRULE_ZOO)/converted/convnext_int8.tflite:
	$(MAKE) $(VENVS)/tensorflow/installed
	$(TENSORFLOW_PYTHON) tests/python/formats/converted/make_models.py $(@D)

# Paddle 3 can still write .pdmodel, but for few operators. Paddle 2 does the others.
SAVE_PADDLE = PYTHONPATH=tests/python $(VENVS)/$(1)/bin/python -m formats.paddle.real
paddle-models: $(FERRULE_PADDLE_MODELS)/complete
$(FERRULE_PADDLE_MODELS)/complete:
	$(MAKE) $(VENVS)/paddle/installed $(VENVS)/paddle2/installed
	$(call SAVE_PADDLE,paddle) $(@D)/json
	FLAGS_enable_pir_api=0 $(call SAVE_PADDLE,paddle) $(@D)/pdmodel resnet18 mobilenet_v3 pp_lcnet
	$(call SAVE_PADDLE,paddle2) $(@D)/paddle2
	touch $@

benchmark: benchmark-operators zoo stream-models litert-language-models $(VENVS)/peers/installed \
           $(VENVS)/tensorflow/installed
	$(VENVS)/peers/bin/python -m benchmarks run $(FERRULE_CORPUS) $(FERRULE_ZOO)/*.tflite \
	  $(FERRULE_ONNX_MODELS)/*.onnx --converter $(TENSORFLOW_PYTHON) --json build/benchmark.json \
	  $(BENCHMARK_FLAGS)
	$(VENVS)/peers/bin/python -m benchmarks chart build/benchmark.json build/benchmark.svg
	$(TEST_PYTHON) -m benchmarks.halves $(FERRULE_ONNX_MODELS)/resnet18.onnx \
	  $(FERRULE_ONNX_MODELS)/mobilenet_v2.onnx $(FERRULE_ONNX_MODELS)/minilm.onnx
	$(VENVS)/peers/bin/python -m benchmarks streams $(FERRULE_ONNX_MODELS)
	$(VENVS)/peers/bin/python -m benchmarks.language $(LANGUAGE)/int4
	PYTHONPATH=build/release/python $(VENVS)/peers/bin/python -m benchmarks.language.litert \
	  $(LANGUAGE)/litert/*.tflite

TEST_PYTHON := PYTHONPATH=build/release/python:tests/python $(TEST_BIN)/python
benchmark-operators: build-tests
	$(TEST_PYTHON) -m benchmarks.sweep

# It needs neither TensorFlow nor PyTorch, which few boards could install.
MODELS ?= $(or $(FERRULE_CORPUS),$(EXAMPLE))
benchmark-board: build $(VENVS)/board/installed
	cmake --build --preset release --target ferrule_worker ferrule_ceilings
	$(VENVS)/board/bin/python -m benchmarks run $(MODELS) --peers litert --threads $(sort 1 $(JOBS)) \
	  --json build/benchmark.json $(BENCHMARK_FLAGS)

example: $(VENVS)/tensorflow/installed
	@$(INSTALL) example
	$(TENSORFLOW_PYTHON) $(EXAMPLE)/train.py
	$(TENSORFLOW_PYTHON) $(EXAMPLE)/add_metadata.py

clean:
	rm -rf build/release build/sanitize build/tsan build/aarch64 build/accelerator build/wheel \
	  build/*repaired build/windows build/web build/armhf build/musl build/macos build/small

# Each list is complete, so pip adds nothing to it.
$(VENVS)/%/installed: requirements/%.txt
	@$(INSTALL) python
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-deps --requirement $<
	touch $@
