# `make study`: a teacher, ppo, bc, dagger, dapg and guide on two environments, with a report for each.
# The including Makefile defines BIN (the folder of the executables) and SETUP (the stamp of its environment).
# Each sweep skips what is finished, so an interrupted study goes on.
# Remove $(STUDY) after changing a learner, or a teacher's budget.

STUDY ?= runs/study
STUDY_IMAGES ?= docs/images
SEEDS ?= 0-9
STUDY_EPISODES ?= 100
STUDY_CURVE_EPISODES ?= 10
STUDY_METHODS ?= ppo bc dagger dapg guide
SWEEP_FLAGS ?=

# Budgets, as whole numbers: steps for teacher, ppo, dapg and guide, and labels for dagger.
CartPole-v1.teacher ?= 50000
CartPole-v1.ppo ?= 30000
CartPole-v1.dapg ?= 10000
CartPole-v1.guide ?= 1000
CartPole-v1.dagger ?= 200
LunarLander-v3.teacher ?= 300000
LunarLander-v3.ppo ?= 200000
LunarLander-v3.dapg ?= 100000
LunarLander-v3.guide ?= 20000
LunarLander-v3.dagger ?= 500

# The returns at which Gymnasium calls these tasks solved.
CartPole-v1.threshold ?= 475
LunarLander-v3.threshold ?= 200

study_envs := CartPole-v1 LunarLander-v3
study_reports := $(study_envs:%=study-%)
study_first_seed = $(firstword $(subst -, ,$(subst $(study_comma), ,$(SEEDS))))
study_comma := ,

# In these, $* is the environment and $1 the method.
study_sweep = $(BIN)/outlearn-sweep --seeds $(SEEDS) --episodes $(STUDY_EPISODES) $(SWEEP_FLAGS) -o $(STUDY)/$*/$1 --
study_budget = $($*.$1) --eval-every $$((($($*.$1) + 9) / 10)) --eval-episodes $(STUDY_CURVE_EPISODES)
study_demos = '$(STUDY)/$*/demos/seed-{seed}.h5'
study_ppo = --env $* --steps $(call study_budget,ppo)
study_bc = $(study_demos)
study_dagger = --env $* --expert $< --labels $(call study_budget,dagger)
study_dapg = $(study_demos) --steps $(call study_budget,dapg)
study_guide = $(study_demos) --steps $(call study_budget,guide)

.PHONY: study $(study_reports)
.PRECIOUS: $(STUDY)/%/teacher.zip

study: $(study_reports)
	mkdir -p $(STUDY_IMAGES)
	cp $(STUDY)/LunarLander-v3/report.png $(STUDY_IMAGES)/study.png
	$(BIN)/outlearn-eval $(STUDY)/LunarLander-v3/dapg/seed-$(study_first_seed).safetensors \
		--episodes 1 --video $(STUDY_IMAGES)/landing.gif

$(STUDY)/%/teacher.zip: | $(SETUP)
	$(BIN)/outlearn-expert --env $* --steps $($*.teacher) --resume -o $@

$(study_reports): study-%: $(STUDY)/%/teacher.zip | $(SETUP)
	$(BIN)/outlearn-eval $< --episodes $(STUDY_EPISODES) -o $(STUDY)/$*/teacher.json >/dev/null
	$(call study_sweep,demos) collect --env $* --expert $< --episodes 10
	$(foreach method,$(STUDY_METHODS),$(call study_sweep,$(method)) $(method) $(study_$(method)) &&) true
	$(BIN)/outlearn-report $(STUDY_METHODS:%=$(STUDY)/$*/%) --teacher $(STUDY)/$*/teacher.json \
		--threshold $($*.threshold) $(foreach suffix,html md csv png,-o $(STUDY)/$*/report.$(suffix))
