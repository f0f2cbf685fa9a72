PYTHON ?= python3
ENV = CartPole-v1# not ?=, because some shells export an ENV of their own
BIN := .venv/bin
# Options reach the shell through the environment, so that spaces and quotes in them stay text.
export RUN_ENV := $(value ENV)
export RUN_CONNECT := $(value CONNECT)
export RUN_TOKEN_FILE := $(value TOKEN_FILE)
export RUN_STEPS := $(value STEPS)
export RUN_WORKERS := $(value WORKERS)
WORKER_FLAGS := $(if $(WORKERS),--workers "$$RUN_WORKERS")
TRAIN_FLAGS := --env "$$RUN_ENV" $(if $(STEPS),--steps "$$RUN_STEPS") $(WORKER_FLAGS)

.PHONY: install run-a3c run-impala run-ppo run-pong run-learner attach test test-long test-soak test-system test-gpu lint bench

install: .venv/.dev

run-a3c run-impala run-ppo: run-%: .venv/.core
	@$(BIN)/a3c train --algo $* $(TRAIN_FLAGS) --final-eval $(ARGS)

run-pong: .venv/.atari
	@$(BIN)/a3c train --env PongNoFrameskip-v4 $(WORKER_FLAGS) --target-return 18 --time-limit 60m \
		--final-eval --eval-episodes 20 $(ARGS)

run-learner: .venv/.core
	@$(BIN)/a3c learner $(TRAIN_FLAGS) $(ARGS)

attach: .venv/.core
	$(if $(CONNECT),,$(error say where to: make attach CONNECT=HOST:PORT TOKEN_FILE=FILE, or CONNECT=RUN_DIR))
	@$(BIN)/a3c worker --connect "$$RUN_CONNECT" $(if $(TOKEN_FILE),--token-file "$$RUN_TOKEN_FILE") \
		$(if $(filter command line,$(origin ENV)),--env "$$RUN_ENV") $(WORKER_FLAGS) $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

test-long: .venv/.dev
	$(BIN)/pytest -n 2 --dist worksteal -m long $(ARGS)

test-soak: .venv/.dev
	$(BIN)/pytest -m soak tests/soak $(ARGS)

test-system: .venv/.system
	$(BIN)/pytest -m system $(ARGS)

test-gpu: .venv/.dev
	$(BIN)/pytest -n 4 --dist worksteal -m gpu tests/gpu $(ARGS)
	$(BIN)/python benchmarks/devices.py

# mypy needs the four folders in their installed shape, so they are linked into one package.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf build/typing && mkdir -p build/typing/a3c
	@cd build/typing/a3c && ln -s ../../../a3c/* ../../../workers ../../../learner ../../../launch .
	cd build/typing && ../../$(BIN)/mypy --config-file ../../setup.cfg --cache-dir ../../.mypy_cache -p a3c

bench: .venv/.bench
	$(BIN)/python benchmarks/suite.py $(ARGS)

.venv/.core: setup.cfg setup.py constraints.txt $(wildcard a3c/kernels/*.[ch])
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@$(BIN)/python -m compileall -q a3c workers learner launch
	@touch $@

.venv/.atari: .venv/.core
	$(BIN)/pip install --quiet -c constraints.txt -e '.[atari,video]'
	@touch $@

.venv/.dev: .venv/.core
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev,atari,box2d,plot,video,export,fmi,pettingzoo]'
	@touch $@

.venv/.bench: .venv/.core
	$(BIN)/pip install --quiet -c constraints.txt -e '.[atari,box2d,mujoco,plot,pettingzoo]'
	@touch $@

.venv/.system: .venv/.dev
	$(BIN)/pip install --quiet -c constraints.txt -e '.[ray,minari,wandb,mlflow]' stable-baselines3 sb3-contrib
	@touch $@
