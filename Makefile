PYTHON ?= python3
IMAGE ?= localhost/jobferry
DIST ?= dist
BIN := .venv/bin
INSTALLED := .venv/installed
# The tests start the operator and the CLI hundreds of times, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test test-full conformance quick lint crds manifests docs generated recordings soak outage node-outage upgrade fuzz bench release system-packages

# One test installs jobferry from a git URL.
setup: NEEDS_GIT := yes
setup: system-packages $(INSTALLED)

demo: $(INSTALLED)
	PATH="$(CURDIR)/$(BIN):$$PATH" jobferry sandbox -- sh manifests/examples/demo.sh

# The tests often wait, so more workers than cores pay off. But each has its own servers, which poll.
test: setup
	$(BIN)/pytest --numprocesses=5 --dist=loadgroup -m "not full"

# These tests wait less. With more workers, the emulated machines and the soak starve the others.
test-full: setup
	$(BIN)/pytest --numprocesses=4 --dist=loadgroup

conformance: $(INSTALLED)
	@[ -f "$(BACKEND)" ] || { echo "Usage: make conformance BACKEND=file.yaml" >&2; exit 1; }
	JOBFERRY_TEST_PATIENCE=$${JOBFERRY_TEST_PATIENCE:-900} \
		$(BIN)/pytest tests/conformance --verbose --timeout=0 --many=200 --backend="$(BACKEND)"

quick: $(INSTALLED)
	$(BIN)/pytest --numprocesses=auto -m "not servers"

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.shellcheck

crds: $(INSTALLED)
	$(BIN)/python -m jobferry.crds crds
	$(BIN)/python -m jobferry.json_schemas schemas

manifests: crds
	$(BIN)/python -m tests.install.chart

docs: $(INSTALLED)
	$(BIN)/python -m tests.feature_table
	$(BIN)/python -m tests.cli_options
	$(BIN)/python -m tests.troubleshooting

generated: manifests docs
	$(BIN)/python -m tests.upgrade.schemas

recordings: $(INSTALLED)
	$(BIN)/python -m tests.recorder $(ARGS)

soak: $(INSTALLED)
	unshare --mount $(BIN)/python -u -m tests.soak $(ARGS)

outage: $(INSTALLED)
	unshare --mount $(BIN)/python -u -m tests.soak.outage $(ARGS)

node-outage: $(INSTALLED)
	$(BIN)/python -u -m tests.soak.node_outage $(ARGS)

upgrade: $(INSTALLED)
	@[ -n "$(FROM)" ] || { echo "Usage: make upgrade FROM=REVISION" >&2; exit 1; }
	$(BIN)/python -u -m tests.upgrade "$(FROM)" $(ARGS)

fuzz: $(INSTALLED)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[fuzz]'
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: $(INSTALLED) .venv-peers/installed
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

release: $(INSTALLED)
	$(BIN)/python .ci/release.py --image="$(IMAGE)" --tag="$(TAG)" --into="$(DIST)"

.venv-peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing the Python packages, which takes a minute or two."
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@

$(BIN)/pip: | system-packages
	$(PYTHON) -m venv .venv

# A fresh Debian has neither ensurepip nor git.
system-packages:
	@[ -x $(BIN)/pip ] || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "jobferry needs Python 3.11 or later. Name one: make PYTHON=python3.11" >&2; exit 1; }
	@set --; \
	[ -x $(BIN)/pip ] || $(PYTHON) -c 'import ensurepip' 2>/dev/null || set -- python3-venv; \
	[ -z "$(NEEDS_GIT)" ] || command -v git >/dev/null || set -- "$$@" git; \
	if [ $$# = 0 ]; then \
		exit 0; \
	elif ! command -v apt-get >/dev/null; then \
		echo "Missing, by Debian's names: $$*. Install that and run make again." >&2; exit 1; \
	elif [ "$$(id -u)" != 0 ]; then \
		echo "Missing: $$*. Run: sudo apt-get update && sudo apt-get install $$*" >&2; exit 1; \
	fi; \
	echo "Missing: $$*. Installing with apt-get."; \
	apt-get -qq update; \
	DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$$@" >/dev/null
