# Chains cswgen and nmttrain. Each command skips what is up to date, so rerunning a target resumes it.
# docs/recipes.md describes the variables.

PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
EOLE ?= $(VENV)/eole
BIN := $(VENV)/bin

# These reach the shell through the environment, so any file name is safe.
$(foreach name,CORPUS LANGS VALID TEST DATA,$(eval override export $(name) := $$(value $(name))))

ifneq ($(filter reproduce,$(MAKECMDGOALS)),)
  RECIPE ?= $(or $(PAPER),$(error reproduce needs PAPER=true-bilingual or PAPER=mrasp2))
  $(if $(STEPS)$(GPUS)$(TRAIN_ARGS),$(error reproduce takes TOKENS or MINUTES and COMPARE_ARGS, not STEPS, GPUS or TRAIN_ARGS))
endif
ifneq ($(CORPUS),)
  RECIPE ?= corpus
  NAME = corpus-$(firstword $(shell printf %s '$(subst ',,$(CORPUS) $(LANGS))' | cksum))
  CORPUS_ARGS = --train "$$CORPUS" --langs "$(if $(LANGS),$$LANGS,$(error CORPUS needs LANGS, like LANGS=en,fr))" \
    $(if $(VALID),--valid "$$VALID") $(if $(TEST),--test "$$TEST")
else
  $(foreach name,LANGS VALID TEST,$(if $(filter $(name)=%,$(MAKEOVERRIDES)),$(error $(name) needs CORPUS too)))
  NAME = $(basename $(notdir $(RECIPE)))
endif
RECIPE ?= demo
# Not taken from the environment, as many clusters define WORK.
WORK = runs/$(NAME)
FROM_RECIPE = --recipe "$(if $(filter %.toml,$(RECIPE)),$(RECIPE),pipelines/$(RECIPE).toml)" --work "$(WORK)" \
  $(if $(DATA),--data-folder "$$DATA")
BUDGET = $(if $(TOKENS),--max-tokens $(TOKENS)) $(if $(MINUTES),--max-minutes $(MINUTES))
TRAINER = $(if $(filter-out 1,$(GPUS)),$(BIN)/torchrun --nnodes 1 --nproc-per-node $(GPUS) \
  --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 -m nmttrain,$(BIN)/nmttrain)

# Install torch into the virtual environment $(1). Without an NVIDIA driver, try the CPU build first: on Linux, the
# ordinary wheel downloads several GB of CUDA libraries.
install_torch = { ! command -v nvidia-smi >/dev/null && $(1)/bin/pip install --quiet --retries 0 --timeout 15 \
  --index-url "$(TORCH_CPU_INDEX)" "$(TORCH)" 2>/dev/null; } || $(1)/bin/pip install --quiet "$(TORCH)"

.PHONY: demo data train eval reproduce test lint bench gpu
.NOTPARALLEL:

demo: eval
	@for language in en fr; do \
	  printf '\nMixed input into %s:\n' $$language; \
	  $(BIN)/nmttrain translate "$(WORK)/run" --to $$language < data/mixed.txt | paste -d '\n' data/mixed.txt - | sed 's/^/  /;n;s/^/    → /'; \
	done
	@printf '\nGerman into French, without any German-French pair:\n'
	@$(BIN)/nmttrain translate "$(WORK)/run" --to fr < data/german.txt | paste -d '\n' data/german.txt - | sed 's/^/  /;n;s/^/    → /'
	@printf '\nThe sample is model-written, and its scores mean nothing outside it.\n'

# With exec, a signal to make reaches the program.
data: $(VENV)/.installed
	exec $(BIN)/cswgen fetch $(FROM_RECIPE) --overwrite-unused "$(WORK)" $(if $(DATA),--data "$$DATA")
	exec $(BIN)/cswgen generate $(FROM_RECIPE) --check-dictionaries $(GENERATE_ARGS)
	exec $(BIN)/cswgen align $(FROM_RECIPE) --overwrite-unused "$(WORK)" $(CORPUS_ARGS) $(ALIGN_ARGS)
	exec $(BIN)/cswgen lexicon $(FROM_RECIPE) --overwrite-unused "$(WORK)"
	exec $(BIN)/cswgen generate $(FROM_RECIPE) --overwrite-unused "$(WORK)" $(GENERATE_ARGS)

train: data
	exec $(TRAINER) train $(FROM_RECIPE) $(if $(STEPS),--max-steps $(STEPS)) $(BUDGET) $(TRAIN_ARGS)

eval: train
	exec $(BIN)/nmttrain eval $(FROM_RECIPE) $(EVAL_ARGS)

reproduce: data
	exec $(BIN)/nmttrain compare $(FROM_RECIPE) $(BUDGET) $(COMPARE_ARGS)

test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: $(VENV)/.bench $(if $(EOLE),$(EOLE)/bin/eole)
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$$DATA") $(if $(EOLE),--eole "$(EOLE)") $(BENCH)

# It uses the Python that PYTHON names, as a GPU machine usually has its own torch.
gpu:
	$(PYTHON) -m pytest tests/gpu
	$(PYTHON) -m benchmarks $(if $(DATA),--data "$$DATA") gpu

# eole pins its own dependencies, so it has its own environment, with only those that it imports.
%/bin/eole:
	$(PYTHON) -m venv $*
	$(call install_torch,$*)
	$*/bin/pip install --quiet -r benchmarks/eole-requirements.txt
	$*/bin/pip install --quiet --no-deps eole==0.6.4

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(call install_torch,$(VENV))
	$(BIN)/pip install --quiet --editable ".$$(command -v nvidia-smi >/dev/null && echo '[cuda]')"
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@
