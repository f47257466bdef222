# `make test` needs only Go. The other targets say what else they need.
LINT       := bin/golangci-lint-v2.15.0
KAFKA_LIBS ?= interop/.cache/kafka
FUZZTIME   ?= 30s
FIRST      ?= 1
SEEDS      ?= 10000

.PHONY: build test race lint interop trial console s3 backups rotation image simulate break-rules power-cuts chaos mixed fuzz bench dist

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/...

test:
	go test ./...

# Needs a C compiler. It leaves out the simulation and the planning of drains, which
# have one goroutine, and the tests whose nodes are other processes.
race:
	go test -race -timeout 30m -p 1 $$(go list ./... | grep -vE "^$$(go list -m)$$|/sim$$|/drain$$|/placement$$|/e2e/(backups|drains|lifecycle|mixed)")

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
	mv bin/golangci-lint $@

lint: $(LINT)
	@unformatted=$$(gofmt -l $$(git ls-files '*.go')); test -z "$$unformatted" || { echo "not gofmt'd: $$unformatted"; exit 1; }
	for module in $$(git ls-files '*go.mod'); do \
		(cd $$(dirname $$module) && go vet -tags differential,franz,mixed ./... && $(CURDIR)/$(LINT) run --config $(CURDIR)/.golangci.yml ./...) || exit 1; \
	done

# Needs Java 17, Maven, Node, Python and kcat. CASES picks some; interop/run.sh lists them.
interop:
	interop/run.sh $(CASES)

# Needs the same. Nine clients go through planned work, on ebb or with BROKER=kafka on Apache Kafka.
trial:
	ROUNDS=$(or $(ROUNDS),20) interop/run.sh planned

# Needs Node and Chromium.
console:
	interop/console/run.sh

# Needs micromamba, to install SeaweedFS, and curl.
s3:
	interop/s3/run.sh

# Needs Docker with Compose, or Podman: see docs/install.md.
image:
	interop/deploy/compose.sh

# Needs openssl. Runs the commands of docs/security.md, and secures a cluster and replaces its keys under traffic.
rotation:
	go test ./e2e/lifecycle -count 1 -v -run 'SecurityPage|AllItsKeys' -security

backups:
	go test ./replication/backup -run HoldsItsCut -timeout 0 -first $(FIRST) -seeds 2000
	go test ./e2e/backups -count 1 -long

simulate:
	go test ./broker/internal/sim -run Seeds -v -timeout 0 -first $(FIRST) -seeds $(SEEDS)

# Breaks one rule of transactions, groups or reads from followers after another, in an overlay of the source, and wants the simulation to notice each.
break-rules:
	go test ./broker/internal/sim -run BrokenRules -v -timeout 0 -break -seeds 300

power-cuts:
	go test ./storage -run PowerCuts -v -power-cuts 2000
	go test ./broker -run 'TestPowerCuts$$' -v -timeout 0 -parallel 6 -cuts 2000 -cuts.seed $(FIRST)
	go test ./broker -run TestAPowerCutInAClusterThatFinishes -v -timeout 0 -finish-cuts 80
	go test ./broker -run TestPowerCutsThatFlipBits -v -timeout 0 -parallel 6 -cuts 200 -cuts.seed $(FIRST)
	go test ./broker -run TestPowerCutsWithASharedStore -v -timeout 0 -cuts 100 -cuts.seed $(FIRST)

chaos:
	go run ./cmd/ebb-bench chaos --duration 30m $(CHAOS)

# Needs git, and the repository's history, from which it builds the last release.
mixed:
	go test ./e2e/mixed -tags mixed -count 1 -v

fuzz:
	for file in $$(git grep -l '^func Fuzz' -- '*_test.go'); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
			go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1x || exit 1; \
		done; \
	done

# Needs Java 17 and Maven, for Apache Kafka, and a machine that does nothing else.
bench:
	interop/kafka/fetch.sh $(KAFKA_LIBS)
	go run ./cmd/ebb-bench run --kafka-libs $(KAFKA_LIBS) $(BENCH)

dist:
	rm -rf dist
	for target in linux-amd64 linux-arm64 darwin-amd64 darwin-arm64; do \
		CGO_ENABLED=0 GOOS=$${target%-*} GOARCH=$${target#*-} go build -trimpath -buildvcs=auto -ldflags='-s -w' -o dist/ebb-$$target/ ./cmd/ebb && \
		cp -R README.md CHANGELOG.md CONTRIBUTING.md docs deploy dist/ebb-$$target && tar -C dist -czf dist/ebb-$$target.tar.gz ebb-$$target && rm -r dist/ebb-$$target || exit 1; \
	done
	cd dist && shasum -a 256 *.tar.gz > SHA256SUMS
