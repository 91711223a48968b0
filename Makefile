GOLANGCI_LINT := $(CURDIR)/.bin/golangci-lint-v2.15.0
SOAK ?= 10m
FUZZ ?= 30s
MODULES := . contrib/prom contrib/otel internal/e2e
FUZZING = -run '^$$' -fuzztime $(FUZZ) -fuzzminimizetime 100x -fuzz

.PHONY: test lint bench soak fuzz tools

# Everything, with real servers and the race detector.
test: tools
	set -e; for module in $(MODULES); do \
		TOLLGATE_REQUIRE_SERVERS=1 go -C $$module test -race -count=1 -p 2 -timeout 30m ./...; \
	done

lint: $(GOLANGCI_LINT)
	set -e; for module in $(MODULES); do \
		(cd $$module; go vet ./...; $(GOLANGCI_LINT) run); \
	done

# Takes about two hours and 30 GB of disk. For a part: make bench BENCH=Meter
# For a shorter run: make bench FLAGS='-millions 1 -outage 30s'
bench: tools
	@go -C internal/e2e test ./bench -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 3h $(FLAGS)

# To repeat a run's faults: make soak SEED=<the seed it printed>
soak: tools
	go -C internal/e2e test ./soak -v -count=1 -timeout 0 -duration $(SOAK) -seed $(or $(SEED),0)

fuzz:
	go test ./usagestore $(FUZZING) SpoolLine
	go test ./usagestore/spool $(FUZZING) Reader
	go test ./internal/jsonstream $(FUZZING) Scanner
	go test ./internal/column $(FUZZING) FastPath
	go test ./meter $(FUZZING) Answer
	go test ./price $(FUZZING) Load
	go -C internal/e2e test ./fuzz $(FUZZING) JSONBody
	go -C internal/e2e test ./fuzz $(FUZZING) FormBody
	go -C internal/e2e test ./fuzz $(FUZZING) OtherAPIs
	go -C internal/e2e test ./fuzz $(FUZZING) CompressedBody

tools:
	@sh .ci/install-tools
	@sh .ci/install-promtool

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/.bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(lastword $(subst -, ,$@))
	mv .bin/golangci-lint $@
