# A team learns simple_spread from a scripted teacher. With outlearn[multiagent,report] installed, run `make`.

ENV     = mpe2.simple_spread_v4:parallel_env
TEACHER = ../spread_pilot.py:act
SEED    = 0
STEPS   = 200k
LABELS  = 15k
RUN     = runs/$(SEED)

FLAGS    = --env $(ENV) --seed $(SEED)
POLICIES = $(foreach method,bc dagger ppo dapg,$(RUN)/$(method).safetensors)
RESULTS  = $(POLICIES:.safetensors=.json)

$(RUN)/report.html: $(POLICIES) $(RESULTS) $(RUN)/teacher.json
	outlearn-report $(POLICIES) $(RESULTS) --teacher $(RUN)/teacher.json -o $@

$(RUN)/team.h5:
	outlearn-collect $(FLAGS) --expert $(TEACHER) --episodes 200 -o $@

$(RUN)/bc.safetensors: $(RUN)/team.h5
	outlearn-bc $< $(FLAGS) -o $@

$(RUN)/dagger.safetensors:
	outlearn-dagger $(FLAGS) --expert $(TEACHER) --labels $(LABELS) --eval-every 3k --resume -o $@

$(RUN)/ppo.safetensors:
	outlearn-ppo $(FLAGS) --steps $(STEPS) --eval-every 40k -o $@

$(RUN)/dapg.safetensors: $(RUN)/team.h5 $(RUN)/bc.safetensors
	outlearn-dapg $< --init $(RUN)/bc.safetensors $(FLAGS) --steps $(STEPS) --eval-every 40k -o $@

$(RUN)/teacher.json:
	outlearn-eval $(TEACHER) --env $(ENV) -o $@ > /dev/null

$(RUN)/%.json: $(RUN)/%.safetensors
	outlearn-eval $< --env $(ENV) -o $@ > /dev/null

.DELETE_ON_ERROR:
