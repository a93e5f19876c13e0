PYTHON ?= python3
VENV ?= .venv
RUN = PYTHONPATH=examples TF_CPP_MIN_LOG_LEVEL=2 $(VENV)/bin/python

.PHONY: demo test test-slow test-oldest runtime lint vocabs benchmarks

demo: $(VENV)/with-demo
	$(RUN) examples/train_imdb.py $(ARGS)

test: $(VENV)/with-test
	$(VENV)/bin/python -m pytest -n 2 --dist loadfile $(ARGS)

test-slow:
	$(MAKE) test ARGS="-m slow"

test-oldest:
	PIP_CONSTRAINT=$(CURDIR)/tests/oldest.txt $(MAKE) test VENV=.venv-oldest

# A bare TensorFlow 2.15, on which `make test` then runs exports. It needs Python 3.11.
runtime: .venv-runtime/with-runtime

lint: $(VENV)/with-test $(VENV)/with-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

vocabs: $(VENV)/with-demo
	$(RUN) saved_vocabs/rebuild.py

benchmarks: $(VENV)/with-test .venv-peers/with-peers
	$(RUN) benchmarks/words.py
	$(RUN) benchmarks/training.py
	$(RUN) benchmarks/subword_training.py
	$(RUN) benchmarks/corpus_files.py
	PYTHONPATH=.:examples .venv-peers/bin/python benchmarks/subword_encoding.py

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: setup.cfg | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@

.venv-peers/with-peers: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r benchmarks/peer-requirements.txt
	touch $@

.venv-runtime/with-runtime:
	$(PYTHON) -m venv .venv-runtime
	.venv-runtime/bin/python -m pip install --quiet --no-compile tensorflow-cpu==2.15.1
	touch $@
