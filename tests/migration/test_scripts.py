"""Reading old scripts. The reference for their cleaning is running them."""

import json
import random
import textwrap

import pytest
import snowballstemmer
from hypothesis import given, settings
from hypothesis import strategies as st
from keras.src.legacy.preprocessing.text import Tokenizer as Legacy
from support import untraced

import kerasvocab as kv
from kerasvocab.migration.project import import_with_script
from kerasvocab.migration.scripts.script import Script

WORDS = [
    "The",
    "the",
    "THE",
    "a",
    "film,",
    "Films",
    "loved",
    "well-made",
    "don't",
    "@ann",
    "http://x.y/Z",
    "<br>",
    "42",
    "É",
    "the,",
    "x_y",
]
SPACES = [" ", " ", " ", "  ", "\r\n", "\t", "\xa0"]
_pick = random.Random(0)
TEXTS = [
    "".join(_pick.choice(part) for _ in range(n % 7) for part in (SPACES, WORDS)) + " " * (n % 2)
    for n in range(150)
]
HEAD = "import re, string\nimport pandas as pd\nSTOP = {'the', 'a', 'É'}\n"
STEM = snowballstemmer.stemmer("english")


def written(folder, code, name="app.py"):
    (folder / name).write_text(textwrap.dedent(code), "utf-8")
    return folder / name


def migrated(path, tokenizer, **options):
    return import_with_script(tokenizer, options, Script(path))


def assert_same_ids(folder, code, lower=True, **options):
    """The script has `encode(texts)`, and is run here with a tokenizer that it has taught."""
    path, tokenizer = (
        written(folder, HEAD + textwrap.dedent(code)),
        Legacy(lower=lower, oov_token="?"),
    )
    teacher = type(
        "Teacher", (), {"texts_to_sequences": lambda _, x: tokenizer.fit_on_texts(list(x))}
    )
    names = {"tokenizer": teacher(), "stemmer": STEM, "stop_words": lambda: ["the", "a"]}
    exec(path.read_text("utf-8"), names)
    names["encode"](TEXTS)
    names["tokenizer"] = tokenizer
    with untraced():
        imported = migrated(path, tokenizer, **options)
        assert imported.vocab.encode(TEXTS) == names["encode"](TEXTS)
    return "\n".join(f"{heading} {text}" for heading, text in imported.notes)


STEPS = [
    "t = t.lower()",
    "t = t.strip()",
    "t = t.rstrip(',2')",
    r"t = re.sub(r'http\S+|@\w+', ' ', t)",
    "t = re.sub('[^a-z]+', ' ', t, flags=re.I)",
    "t = re.compile('[A-Z]').sub('x', t)",
    "t = t.replace(\"n't\", ' not')",
    "t = t.translate(str.maketrans('', '', string.punctuation))",
    "t = ''.join(c for c in t if c not in string.digits)",
    "t = ' '.join(t.split())",
    "t = ' '.join([w for w in t.split() if w not in STOP])",
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(STEPS), max_size=4), st.booleans(), st.booleans())
def test_steps_in_any_order(tmp_path_factory, steps, lower, as_lists):
    body = "".join(f"    {step}\n" for step in [*steps, "return t" + ".split()" * as_lists])
    code = f"def clean(t):\n{body}def encode(x):\n"
    code += "    return tokenizer.texts_to_sequences([clean(t) for t in x])"
    assert_same_ids(tmp_path_factory.mktemp("script"), code, lower)


@pytest.mark.parametrize(
    "code",
    [
        """
        def encode(texts):
            frame = pd.DataFrame({"raw": texts})
            frame["text"] = frame["raw"].str.lower().str.replace(r"\\d+", "0", regex=True)
            frame["text"] = frame.text.apply(lambda t: t.replace("-", ""))
            return tokenizer.texts_to_sequences(frame["text"].values)
        """,
        """
        RULES = [("don't", "do not"), (re.compile("<.+?>"), "")]
        class Cleaner:
            def __init__(self, stop=("a",)):
                self.stop = set(stop)
            def __call__(self, text):
                if not text:
                    return ""
                for old, new in RULES:
                    text = re.sub(old, new, text)
                kept = []
                for word in text.split():
                    if word.lower() in self.stop:
                        continue
                    kept.append(word)
                return " ".join(kept)
        def encode(texts):
            return tokenizer.texts_to_sequences(list(map(Cleaner(["the"]), texts)))
        """,
        """
        def clean(text, lowercase=True):
            if lowercase:
                text = text.lower()
            return re.sub("[a-z]", "b", text)
        def encode(texts):
            rows = []
            for number, text in enumerate(texts):
                rows.append(clean(text, lowercase=False))
            return tokenizer.texts_to_sequences(rows[:1000])
        """,
    ],
)
def test_the_text_is_followed_through_the_scripts_own_code(tmp_path, code):
    assert "cleaning line" in assert_same_ids(tmp_path, code)


def test_arguments_stand_for_stems_and_computed_stop_words(tmp_path):
    code = """
        def encode(texts):
            rows = [[stemmer.stemWord(w) for w in t.lower().split() if w not in stop_words()]
                    for t in texts]
            return tokenizer.texts_to_sequences([" ".join(row) for row in rows])
    """
    options = {"stop_words": ["the", "a"], "stem": "english", "corpus": TEXTS}
    assert "`stem` stands for line 6" in assert_same_ids(tmp_path, code, **options)
    with pytest.raises(kv.VocabError, match="line 6: stemmer.stemWord"):
        assert_same_ids(tmp_path, code, stop_words=["the"], substitutions=[("a", "b")])


def test_a_module_beside_the_script_is_followed_and_not_run(tmp_path, tokenizer):
    (tmp_path / "lib").mkdir()
    written(
        tmp_path, "raise SystemExit\ndef tidy(t):\n  return t.replace('x', 'good')", "lib/text.py"
    )
    for code in ("from lib.text import tidy as f", "import lib.text\nf = lib.text.tidy"):
        path = written(tmp_path, f"{code}\ntok.texts_to_sequences([f(input())])")
        vocab, _, notes, *_ = migrated(path, tokenizer)
        assert vocab.tokenize("x") == ["good"]
        assert "text.py, line 3" in str(notes[0][1])


@pytest.mark.parametrize(
    "step",
    [
        "t = emoji.demojize(t)",
        "t = tidy('a literal text')",
        "t = BeautifulSoup(t).get_text()",
        "t = ' '.join(word_tokenize(t))",
        "t = ' '.join(w for w in t.split() if len(w) > 2)",
        "t = ' '.join(SHORT.get(w, w) for w in t.split())",
        "t = ' '.join(t.split()[:50])",
        "t = t[:200]",
        "t = 'start ' + t",
        "t = f'{t} end'",
        r"t = re.sub(r'\bfilm\b', '', t)",
        "t = re.sub('a', '', t, re.I)",
        "t = re.sub(args.pattern, '', t)",
        "t = t.encode('ascii', 'ignore').decode()",
        "t = t.upper()",
        "t = ' '.join(sorted(t.split()))",
        "t = t.encode(encoding='ascii', errors='ignore').decode()",
        "w = t.split(); del w[0]; t = ' '.join(w)",
        "t = t.lower() if args.fold else t",
        "if len(t) > 9: t = t.replace('a', 'b')",
        "for w in load(): t = t.replace('a', 'aa')",
    ],
)
def test_any_other_step_stops_the_migration_or_stays_outside(tmp_path, tokenizer, step):
    code = f"t = input().strip()\n{step}\nt = t.replace('x', 'good')\ntok.texts_to_sequences([t])"
    path = written(tmp_path, code)
    with pytest.raises(kv.VocabError, match="(?s)cannot be taken over.*line 2.*cleaning_outside"):
        migrated(path, tokenizer)
    with untraced():
        vocab, _, notes, *_ = migrated(path, tokenizer, cleaning_outside=True)
        assert vocab.tokenize("x") == ["good"]
    assert notes[0][0] == "outside"


def test_two_ways_of_cleaning_are_refused(tmp_path, tokenizer):
    path = written(tmp_path, "t.texts_to_sequences([a().lower()])\nt.texts_to_sequences([b()])")
    with pytest.raises(kv.VocabError, match="in 2 ways.*line 1.*line 2"):
        migrated(path, tokenizer)


def settings_in(path, fixed=None):
    script = Script(path)
    return [
        script.setting("max_len", fixed)[0],
        *(script.setting(n)[0] for n in ("padding", "truncating")),
    ]


@pytest.mark.parametrize(
    "code",
    [
        "raise SystemExit\nsequence.pad_sequences(x, maxlen=20, padding='post')",
        "N, SIDE = 20, 'post'\npad_sequences(x, N, 'int32', SIDE)\n"
        "pad_sequences(y, N, padding=SIDE)",
        "from keras.utils import pad_sequences as p\n"
        "def f(x, n=20):\n  return p(x, n, padding='post')",
        "class A:\n  def f(self):\n    pad_sequences(x, self.n, padding='post')\n"
        "  def g(self):\n    self.n = 20",
        "class Config:\n  N = 20\npad_sequences(x, Config.N, padding='post')",
        "print 'old',\ntry: pad_sequences(x, maxlen=20, padding='post')\nexcept A, e: print ur'a'",
        "pad_sequences = partial(pad_sequences, padding='post')\npad_sequences(x, 20)",
        "def pad_sequences(x, **k):\n  return keras.utils.pad_sequences(x, padding='post', **k)\n"
        "pad_sequences(x, maxlen=20)",
        "class A:\n  def f(self, x, side='pre'): pad_sequences(x, 20, padding=side)\n"
        "load().f(x, 'post')",
        "OPTIONS = {'maxlen': 20, 'padding': 'post'}\npad_sequences(x, **OPTIONS)",
    ],
)
def test_padding(tmp_path, code):
    cells = [{"cell_type": "code", "source": ["%time\n!ls\n", code]}]
    assert settings_in(written(tmp_path, code)) == [20, "post", "pre"]
    assert settings_in(written(tmp_path, json.dumps({"cells": cells}), "app.ipynb")) == [
        20,
        "post",
        "pre",
    ]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "pad_sequences(x, 5)\npad_sequences(x, 5, padding='post')",
            "'post' at line 2.*'pre' at line 1",
        ),
        ("n = max(map(len, x))\npad_sequences(x, n)", "maxlen: computed at line 2"),
        ("pad_sequences(x, 5, **options)", "padding: computed"),
        ("padding = 'post'\npad_sequences(x, 5, padding=args.padding)", "padding: computed"),
        ("s = 'pre'\nif args.x: s = 'post'\npad_sequences(x, 5, padding=s)", "padding: computed"),
        ("def f(n=5): pad_sequences(x, n)\nf(**options)", "computed"),
        ("def f(n=5): pad_sequences(x, n)\nThread(target=f, args=[6])", "computed"),
        ("def f(n=5): pad_sequences(x, n)\nf()\npartial(f, n=6)()", "5 at line 1.*6 at line 1"),
        ("class A:\n def __init__(self, n=5): pad_sequences(x, n)\nA(6), A()", "5 at .*6 at"),
        (
            "from tflearn.data_utils import pad_sequences\npad_sequences(x, maxlen=5)",
            "padding: computed",
        ),
        (
            "def pad_sequences(x, n): return x + [0] * n\npad_sequences(x, 5)",
            "does not call Keras's",
        ),
        ("a = `b`", "not valid Python"),
    ],
)
def test_padding_that_is_not_certain(tmp_path, code, message):
    with pytest.raises(kv.VocabError, match=message):
        settings_in(written(tmp_path, code))


def test_a_computed_length_is_the_models_own(tmp_path):
    path = written(tmp_path, "pad_sequences(x, max(map(len, x)), padding='post')")
    assert settings_in(path, fixed=7) == [7, "post", "pre"]


TIDY = "lambda t: re.sub('@ann', 'a', t)"
FRAME = (
    f"def encode(x):\n  df = pd.DataFrame({{'n': 1, 't': x}})\n  df['t'] = df['t'].apply({TIDY})\n"
)
EACH = "\ndef encode(x): return tokenizer.texts_to_sequences([clean(t) for t in x])"
WITHOUT = "def clean(t): return ' '.join(w for w in t.split() if w not in STOP)"


@pytest.mark.parametrize(
    "code",
    [
        FRAME + "  return tokenizer.texts_to_sequences(df[['t']].values.ravel())",
        FRAME
        + "  return tokenizer.texts_to_sequences(df.assign(u=df.t.replace('4', '', regex=True)).u)",
        f"def more(): STOP.update(['loved'])\nmore()\nSTOP.remove('a')\n{WITHOUT}{EACH}",
        "def clean(t):\n  for k, v in {'n\\'t': ' not'}.items(): t = t.replace(k, v)\n  return t"
        + EACH,
        f"def first(f): return lambda t: f(({TIDY})(t))\n@first\ndef clean(t): return t.lower()"
        + EACH,
        f"class A:\n  @classmethod\n  def run(cls, t=''): return ({TIDY})(t)\nclean = A.run" + EACH,
        f"def prep(x):\n  for i in range(len(x)): x[i] = ({TIDY})(x[i])\n"
        "def encode(x):\n  x = list(x)\n  prep(x)\n  return tokenizer.texts_to_sequences(x)",
    ],
)
def test_cleaning_by_roundabout_ways(tmp_path, code):
    assert_same_ids(tmp_path, code)


@pytest.mark.parametrize(
    "code",
    [
        FRAME + "  tok.texts_to_sequences(df.iloc[:, 1])",
        FRAME + "  df.columns = ['a', 'b']\n  tok.texts_to_sequences(df.b)",
        "tok.texts_to_sequences(pd.read_csv(path).text.str[:12])",
        f"STOP = set()\ndef load(): STOP.update(open(path))\nload()\n{WITHOUT}{EACH}",
        f"def f(t): tok.texts_to_sequences([t])\npool.submit(f, ({TIDY})(input()))",
        f"class A:\n  def transform(self, t): return ({TIDY})(t)\n"
        f"Pipeline([('a', A())]){EACH.replace('clean', 'str')}",
        "tok.texts_to_sequences([str(input().split())])",
        r"tok.texts_to_sequences([input().split('\n')[0]])",
        "ids = [[1] + row for row in tok.texts_to_sequences(x)]",
        "ids = [i for i in tok.texts_to_sequences(x)[0] if i != 1]",
        "ids = tok.texts_to_sequences(x)[0][:8]",
        "ids = pad_sequences(tok.texts_to_sequences(x))\nids[ids > 9] = 0",
        "ids = [tok.word_index[w] for w in input().lower().split()]",
        "tok.texts_to_sequences(request.form['text'])",
        "tok.texts_to_sequences(load().lower())",
        "tok.texts_to_sequences([list(t) for t in load()])",
        "tok.texts_to_sequences([[t] for t in load()])",
        "tok.texts_to_sequences([str(t.encode()) for t in load()])",
        "tok.texts_to_sequences([f'{input()!r}'])",
        "tok.texts_to_sequences(np.array(load(), dtype='U20'))",
        "tok.texts_to_sequences(pd.read_csv(path, converters={'t': tidy}).t)",
        "tok.fit_on_texts(x)\ntok.texts_to_sequences(x)",
        "tok = Tokenizer()\ntok.fit_on_texts([text])\ntok.texts_to_sequences([text])",
        "tok.lower = False\ntok.texts_to_sequences(x)",
        "tok.word_index['film'] = 3\ntok.texts_to_sequences(x)",
        "for row in tok.texts_to_sequences(x): row.append(2)",
        "pad_sequences([sorted(row) for row in tok.texts_to_sequences(x)])",
        "pad_sequences([[i if i < 99 else 1 for i in row] for row in tok.texts_to_sequences(x)])",
        "model.predict(pad_sequences(tok.texts_to_sequences(x)) / len(tok.word_index))",
        "model.predict([years, np.fliplr(pad_sequences(tok.texts_to_sequences(x)))])",
    ],
)
def test_what_cannot_be_followed_is_not_taken_for_no_cleaning(tmp_path, tokenizer, code):
    with pytest.raises(kv.VocabError, match="cannot be (taken over|followed)"):
        migrated(written(tmp_path, HEAD + code), tokenizer)


@pytest.mark.parametrize(
    "code",
    [
        """
        frame = pd.read_csv(path)
        tok = Tokenizer()
        tok.fit_on_texts(list(frame.text))
        tok.word_index["<pad>"] = 0
        rows = tok.texts_to_sequences(frame.text.tolist())
        x = pad_sequences(rows, max(len(row) for row in rows))[np.random.permutation(len(rows))]
        train, test, *_ = train_test_split(x, y)
        table = np.zeros((np.max(x) + 1, 50))
        table[1] = vector
        model.fit(train, y)
        model.predict([np.array(test[0]).reshape(1, -1), scaler.transform(np.zeros(len(test)))])
        """,
        """
        tok = Tokenizer()
        tok.fit_on_texts([open(path).read()])
        starts = []
        for line in lines:
            row = tok.texts_to_sequences([line])[0]
            for end in range(1, len(row)):
                starts.append(row[: end + 1])
        x = np.array(pad_sequences(starts, 9))
        model.fit(x[:, :-1], to_categorical(x[:, -1]))
        for _ in range(9):
            row.append(np.argmax(model.predict(pad_sequences([row], 8))))
        """,
        """
        x = pad_sequences(tok.texts_to_sequences([request.form["text"]]), 9)
        for ids, labels in tf.data.Dataset.from_tensor_slices((x, y)).shuffle(9).batch(2).take(5):
            model(tf.cast(ids, tf.int32))
        """,
    ],
)
def test_ids_may_be_shuffled_reshaped_and_made_into_examples(tmp_path, tokenizer, code):
    notes = migrated(written(tmp_path, code), tokenizer).notes
    assert notes[0][1].startswith("none before")


def test_one_substitution_stands_for_one_step(tmp_path, tokenizer):
    code = "t = re.sub(r'\\bu\\b', 'you', input())\ntok.texts_to_sequences([html.unescape(t)])"
    with pytest.raises(kv.VocabError, match="line 2: html.unescape"):
        migrated(written(tmp_path, code), tokenizer, substitutions=[(r"(?a)\bu\b", "you")])
