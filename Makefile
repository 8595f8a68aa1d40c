# Where a release is published: the repository's address, and what precedes the image's name.
export REPOSITORY ?=
export REGISTRY ?=
IMAGE ?= $(if $(REGISTRY),$(REGISTRY)/)churnguard:$(shell sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml)
CONTAINER_TOOL ?= $(shell command -v podman || echo docker)
SCRIPTS = .ci/dist .ci/run certs/generate tests/fuzz/run tests/install-package tests/pod/run tests/pod/cluster

.PHONY: build install dist demo explore test test-live test-offline argocd-test lint lint-scripts bench scorecard soak fuzz certs manifests image images pod-test

build:
	cargo build --release --locked

# The link makes it a kubectl plugin too. PROFILE=dist takes longer to compile, and gives a faster binary.
install: PROFILE = quick
install:
	cargo install --locked --profile $(PROFILE) --path .
	ln -sf churnguard "$${CARGO_INSTALL_ROOT:-$${CARGO_HOME:-$$HOME/.cargo}}/bin/kubectl-churnguard"

# For this machine, in dist/.
dist:
	.ci/dist archive bundle

demo:
	cargo build --locked --bin churnguard --example demo
	cargo run --locked --quiet --example demo -- $(DEMO_FLAGS)

# The demo, staying up afterwards.
explore:
	$(MAKE) demo DEMO_FLAGS=--stay

# Live tests wait much of their time, and most run a control plane of their own. Six at once keep two cores busy.
THREADS ?= 6
# With 1, the offline tests wait until the live ones are done.
JOBS ?= 2
test:
	cargo test --locked --no-run
	$(MAKE) --jobs=$(JOBS) --keep-going --output-sync test-live test-offline

test-live:
	cargo test --locked --test live -- --test-threads=$(THREADS)

# These only compute, so they take the time that the live tests leave.
test-offline:
	nice -n 19 cargo test --locked --lib --bins --test offline

# Real Argo CD, in a network namespace. Needs root, or user namespaces.
argocd-test:
	cargo test --locked --test live argocd:: -- --ignored --test-threads=1

lint: lint-scripts
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings

lint-scripts:
	command -v npx >/dev/null || tests/install-package npm
	npx --yes oxlint@1.20.0 --deny-warnings src/report/page.js
	command -v shellcheck >/dev/null || tests/install-package shellcheck
	shellcheck $(SCRIPTS)

# PARTS picks some of: throughput latency storm large memory hostile rules crowd size replay duckdb scan converge.
# BASELINE names another build of churnguard, to measure its throughput, memory and replay in the same run.
# PROFILE=release compiles sooner than the image's profile.
PROFILE ?= dist
bench:
	cargo build --profile $(PROFILE) --locked --bin churnguard --example bench
	cargo run --profile $(PROFILE) --locked --quiet --example bench -- $(PARTS)

# Plays every case in process. BASELINE names another build of churnguard, to print what differs.
scorecard:
	cargo run --profile test --locked --quiet --example scorecard

soak: build
	cargo run --release --locked --quiet --example soak -- $(MINUTES)

fuzz:
	tests/fuzz/run

certs:
	certs/generate

manifests:
	UPDATE_MANIFESTS=1 cargo test --locked --test offline install_yaml

image:
	$(CONTAINER_TOOL) build $(IMAGE_FLAGS) --tag $(IMAGE) .

# One image for both architectures. docker pushes it at once, as it cannot keep one; podman has `manifest push`.
images:
	$(CONTAINER_TOOL) $(if $(findstring podman,$(CONTAINER_TOOL)),build --manifest,buildx build --push --tag) $(IMAGE) --platform linux/amd64,linux/arm64 $(IMAGE_FLAGS) .

# The image as a real pod from the chart, under a real kubelet. Needs root.
pod-test:
	tests/pod/run
