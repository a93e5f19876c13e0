import gc
import gzip
import io
import json
import os
import random
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # the workers of pytest use the other cores
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its pass over each graph takes a tenth longer

import keras  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402
import tensorflow as tf  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402
from imdb_data import load_imdb  # noqa: E402
from support import CORPUS, LIGHT_RULES, SHARED  # noqa: E402

import kerasvocab as kv  # noqa: E402
from kerasvocab_cli.__main__ import main  # noqa: E402

gc.set_threshold(100_000)  # each pass of the collector walks all of TensorFlow's objects
gc.freeze()
# Two devices for MirroredStrategy. This has to come before TensorFlow's first op.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=2000, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True, scope="module")
def _seeded_with_tensorflow():
    """Only once for a file: TensorFlow then forgets every graph that it has optimized."""
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def _seeded():
    random.seed(0)
    np.random.seed(0)


@pytest.fixture(autouse=True)
def _optimized_where_graphs_are_the_subject(request):
    """TensorFlow's optimizer takes a fifth of the time of a test that runs its graph once."""
    is_about_models = request.path.parent.name in ("layers", "migration", "models", "training")
    is_off = is_about_models and not request.node.get_closest_marker("slow")
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": is_off})


@pytest.fixture(scope="session")
def vocab():
    return kv.build_vocab(CORPUS)


@pytest.fixture(scope="session")
def light_vocab():
    return kv.build_vocab(CORPUS, rules=LIGHT_RULES)


@pytest.fixture(scope="session")
def imdb():
    return load_imdb()[0]


@pytest.fixture(scope="session")
def udhr():
    path = Path(SHARED, "data", "udhr.jsonl.gz")
    if not path.exists():
        pytest.skip("needs data/udhr.jsonl.gz in a folder named shared beside the checkout")
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command in this process, and return what it prints, or its error."""

    def run(*arguments, stdin="", fails=False):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", dict(os.environ))
            patch.setattr(
                sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin.encode())))
            )
            capsys.readouterr()
            status = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert status == int(fails), printed.err
        return printed.err if fails else printed.out

    return run
