# The whole pipeline: teacher -> collect -> bc -> dapg -> eval. Copy this file and change what you need.
#
#   make                           LunarLander-v3, seed 0
#   make ENV=CartPole-v1 SEED=1    another task and seed
#   make TEACHER=my_agent.zip      your own teacher

ENV      = LunarLander-v3
SEED     = 0
EPISODES = 10
STEPS    = 100k
RUN      = runs/$(ENV)-$(SEED)
TEACHER  = $(RUN)/teacher.zip

PYTHON = python3
VENV   = .venv
BIN    = $(VENV)/bin

$(RUN)/table.txt: $(RUN)/teacher.json $(RUN)/bc.json $(RUN)/dapg.json
	$(BIN)/python examples/table.py $^ > $@
	@cat $@

$(RUN)/teacher.zip: | $(VENV)/installed
	$(BIN)/outlearn-expert --env $(ENV) --seed $(SEED) -o $@

$(RUN)/demos.h5: $(TEACHER) | $(VENV)/installed
	$(BIN)/outlearn-collect --env $(ENV) --expert $< --episodes $(EPISODES) --seed $(SEED) --resume -o $@

$(RUN)/bc.safetensors: $(RUN)/demos.h5
	$(BIN)/outlearn-bc $< --seed $(SEED) -o $@

$(RUN)/dapg.safetensors: $(RUN)/demos.h5 $(RUN)/bc.safetensors
	$(BIN)/outlearn-dapg $< --init $(RUN)/bc.safetensors --steps $(STEPS) --seed $(SEED) -o $@

$(RUN)/teacher.json: $(TEACHER) | $(VENV)/installed
	$(BIN)/outlearn-eval $< --env $(ENV) -o $@ > /dev/null

$(RUN)/%.json: $(RUN)/%.safetensors
	$(BIN)/outlearn-eval $< -o $@ > /dev/null

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.DELETE_ON_ERROR:

# For working on outlearn itself: make test, lint, bench and study.
-include develop.mk
