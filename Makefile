PYTHON ?= python3
VENV ?= .venv
RUN = PYTHONPATH=examples TF_CPP_MIN_LOG_LEVEL=2 $(VENV)/bin/python
# Packages are installed with --no-compile, and Python then compiles only the modules that are used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo browser fine-tune test test-slow test-oldest runtime servers lint vocabs benchmarks

demo: $(VENV)/with-demo
	$(RUN) examples/train_imdb.py $(ARGS)

browser: examples/browser/model.onnx examples/browser/node_modules
	$(PYTHON) -m http.server 8000 --bind 127.0.0.1 --directory examples/browser

fine-tune: .venv-hub/with-hub
	PYTHONPATH=examples .venv-hub/bin/python examples/fine_tune.py

examples/browser/model.onnx: examples/browser/train.py $(VENV)/with-demo $(VENV)/with-onnx
	$(RUN) examples/browser/train.py

examples/browser/node_modules: examples/browser/package.json
	npm install --prefix examples/browser --no-package-lock --ignore-scripts
	touch $@

test: $(VENV)/with-test $(VENV)/with-serving-api
	$(VENV)/bin/python -m pytest -n 2 --dist loadfile $(ARGS)

test-slow: .venv-hub/with-hub
	TF_ENABLE_ONEDNN_OPTS=1 $(MAKE) test ARGS="-m slow"

test-oldest:
	TF_ENABLE_ONEDNN_OPTS=1 PIP_CONSTRAINT=$(CURDIR)/tests/oldest.txt $(MAKE) test VENV=.venv-oldest

# A bare TensorFlow 2.15, which needs Python 3.11, and ONNX Runtime and LiteRT without TensorFlow.
# `make test` then runs exports on them.
runtime: .venv-runtime/with-runtime .venv-portable/with-runtime

# MLflow's REST server and conda-forge's libtensorflow, for `make test-slow`. It needs micromamba.
servers: .venv-servers/with-servers

lint: $(VENV)/with-test $(VENV)/with-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

vocabs: $(VENV)/with-demo
	$(RUN) saved_vocabs/rebuild.py

benchmarks: $(VENV)/with-test .venv-peers/with-peers
	$(RUN) benchmarks/words.py
	$(RUN) benchmarks/languages.py
	$(RUN) benchmarks/interfaces.py
	$(RUN) benchmarks/survey.py
	$(RUN) benchmarks/served.py
	$(RUN) benchmarks/portable.py
	$(RUN) benchmarks/generation.py
	$(RUN) benchmarks/bags.py
	$(RUN) benchmarks/training.py
	$(RUN) benchmarks/large_tables.py
	$(RUN) benchmarks/subword_training.py
	$(RUN) benchmarks/corpus_files.py
	PYTHONPATH=.:examples .venv-peers/bin/python benchmarks/subword_encoding.py

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: setup.cfg | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@

# Only its messages are used, and it would replace TensorFlow with its own release.
$(VENV)/with-serving-api: | $(VENV)/with-test
	$(VENV)/bin/python -m pip install --quiet --no-deps tensorflow-serving-api==2.19.1
	touch $@

.venv-peers/with-peers: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r benchmarks/peer-requirements.txt
	touch $@

# keras-hub 0.32 does not import beside Keras 3.16.
.venv-hub/with-hub: setup.cfg
	$(PYTHON) -m venv .venv-hub
	.venv-hub/bin/python -m pip install --quiet --no-compile --editable ".[demo]" "keras==3.15.*" \
		"keras-hub==0.32.*" huggingface-hub safetensors "tokenizers<0.23"
	touch $@

.venv-runtime/with-runtime:
	$(PYTHON) -m venv .venv-runtime
	.venv-runtime/bin/python -m pip install --quiet --no-compile tensorflow-cpu==2.15.1
	touch $@

.venv-portable/with-runtime:
	$(PYTHON) -m venv .venv-portable
	.venv-portable/bin/python -m pip install --quiet --no-compile onnxruntime ai-edge-litert
	touch $@

.venv-servers/with-servers:
	$(PYTHON) -m venv .venv-servers
	.venv-servers/bin/python -m pip install --quiet --no-compile tensorflow-cpu==2.19.1 "mlflow>=3,<4"
	micromamba create --quiet --yes -p ./.venv-servers/libtensorflow -c conda-forge "libtensorflow=2.19.1=cpu*"
	touch $@
