# "test" needs only Go, and a C compiler for -race. The others install their programs with .ci/tools.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c

modules := . examples/operator
platforms := linux/amd64 linux/arm64 linux/ppc64le linux/s390x darwin/arm64 windows/amd64

.PHONY: test lint interop bench api cross

test:
	for module in $(modules); do (cd $$module && go test -race -timeout 30m ./...); done

# Each checkout has its own cache, or golangci-lint would report files from the others.
lint:
	tools=$$(bash .ci/tools lint); \
	export GOLANGCI_LINT_CACHE="$${XDG_CACHE_HOME:-$$HOME/.cache}/golangci-lint$$PWD"; \
	for module in $(modules); do \
		(cd $$module && go mod tidy -diff && go build ./... && go vet -tags interop ./... && "$$tools/golangci-lint" run ./...) || exit; \
	done; \
	"$$tools/actionlint"

# Against docker-registry, skopeo, oc, gpg and cosign, and the example operator against an API server.
interop:
	tools=$$(bash .ci/tools interop); \
	PATH="$$PATH:$$tools" go test -race -count=1 -timeout 30m -tags interop ./test/interop
	assets=$$(bash .ci/tools kubernetes); \
	cd examples/operator && KUBEBUILDER_ASSETS="$$assets" go test -race -count=1 -tags interop ./...

# One package at a time, so that they do not compete for the processor.
bench:
	tools=$$(bash .ci/tools interop); \
	PATH="$$PATH:$$tools" go test -p 1 -run '^$$' -bench . -count 3 -timeout 1h -tags interop ./...

api:
	bash .ci/api

cross:
	for platform in $(platforms); do CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build ./...; done
