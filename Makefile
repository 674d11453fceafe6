# "test" needs only Go, and a C compiler for -race. The others install their programs with .ci/tools.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c

modules := . kube examples/operator
platforms := linux/amd64 linux/arm64 linux/ppc64le linux/s390x darwin/arm64 windows/amd64

# These tests make many thousands of calls, or hold much memory, which takes six times as long under -race. Their
# smaller siblings, and the simulation of faults, run under it.
large := SimulationOfLoad|AnOutageIsFoundOnce|APageOfTags|Eviction|MemoryStaysWithin|ABusyRegistry
large := $(large)|ACheckOutlivesAHiccup|ACheckOfAMirrorWithARateLimit|ADeepCheckOfLayers|^TestManifests$$|InputThatExpands

.PHONY: test lint interop bench api cross dist

test:
	go test -race -timeout 30m -skip '$(large)' ./...
	go test -run '$(large)' ./...
	cd kube && go test -race ./...
	cd examples/operator && go test ./...

# Each checkout has its own cache, or golangci-lint would report files from the others.
lint:
	tools=$$(bash .ci/tools lint); \
	export GOLANGCI_LINT_CACHE="$${XDG_CACHE_HOME:-$$HOME/.cache}/golangci-lint$$PWD"; \
	for module in $(modules); do \
		(cd $$module && go mod tidy -diff && go build ./... && go vet -tags interop ./... && "$$tools/golangci-lint" run ./...) || exit; \
	done; \
	"$$tools/actionlint"

# Against real registries, proxies and clients, and the example operator against an API server. They mostly wait.
interop:
	tools=$$(bash .ci/tools interop); \
	PATH="$$PATH:$$tools" go test -race -count=1 -parallel 4 -timeout 30m -tags interop ./test/interop
	assets=$$(bash .ci/tools kubernetes); \
	cd examples/operator && KUBEBUILDER_ASSETS="$$assets" go test -count=1 -tags interop ./interop

# One package at a time, so that they do not compete for the processor.
bench:
	tools=$$(bash .ci/tools interop); \
	PATH="$$PATH:$$tools" go test -p 1 -run '^$$' -bench . -count 3 -timeout 1h -tags interop ./...

api:
	bash .ci/api
	bash .ci/kube

# This only asks whether every package compiles, so it does not optimize.
cross:
	for platform in $(platforms); do \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -gcflags='all=-N -l -dwarf=false' ./...; \
	done

# -buildvcs=true fails where it would otherwise leave out the commit.
dist:
	rm -rf dist
	for platform in $(platforms); do \
		export CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		go build -trimpath -buildvcs=true -ldflags=-s -o "dist/releasemeta-$$GOOS-$$GOARCH$$(go env GOEXE)" ./cmd/releasemeta; \
	done
	cd dist && sha256sum releasemeta-* >SHA256SUMS
