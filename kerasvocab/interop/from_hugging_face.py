"""Hugging Face's tokenizer files: byte-level BPE and BERT's WordPiece."""

from collections.abc import Mapping
from typing import Any

from kerasvocab.errors import VocabError
from kerasvocab.interop import containers, from_word_index
from kerasvocab.interop.containers import Fields
from kerasvocab.kinds.wordpiece_encoder import CONTINUATION
from kerasvocab.rules import TextRules
from kerasvocab.spec.hugging_face_files import BERT_NORMALIZER, BYTE_LEVEL
from kerasvocab.spec.lexicon import END, PAD, START, UNK, Lexicon, Verbatim
from kerasvocab.util import files
from kerasvocab.vocab import Vocab

_KNOWN_SPECIALS = (
    *("<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"),
    *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
)
_OUR_SPECIALS = (PAD, UNK, START, END)


def is_tokenizer_json(value: object) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("model"), dict)
        and "vocab" in value["model"]
    )


def _unsupported(what: str) -> VocabError:
    return VocabError(f"This tokenizer uses {what:.200}, which kerasvocab does not implement.")


def is_bert_list(tokens: list[str]) -> bool:
    """A plain list of words can have [UNK] too, but has neither pieces of words nor [CLS]."""
    is_marked = "[CLS]" in tokens or any(len(t) > 2 and t.startswith(CONTINUATION) for t in tokens)
    return is_marked and tokens[:2] != ["", "[UNK]"]


def read_vocab_txt(path: str, lines: list[str]) -> dict[str, Any]:
    """BERT's vocab.txt in the form of a tokenizer.json."""
    settings = _json_beside(path, "tokenizer_config.json")
    ids = {line.rstrip(): id for id, line in enumerate(lines)}
    unknown = next((token for token in ("[UNK]", UNK) if token in ids), None)
    if unknown is None:
        raise VocabError(f"{path} is not a BERT vocab.txt: it has no line [UNK].")
    is_uncased = all(token == token.lower() for token in ids if token.isascii() and token.isalpha())
    normalizer = {
        **BERT_NORMALIZER,
        "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
        "strip_accents": settings.get("strip_accents"),
        "lowercase": settings.get("do_lower_case", is_uncased),
    }
    return {
        "normalizer": normalizer,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {"type": "WordPiece", "vocab": ids, "unk_token": unknown},
        "added_tokens": _known_specials(path, ids),
    }


def read_vocab_json(path: str, ids: dict[str, int]) -> dict[str, Any]:
    """vocab.json, with merges.txt beside it, in the form of a tokenizer.json."""
    settings = _json_beside(path, "tokenizer_config.json")
    lines = files.read_text(files.beside(path, "merges.txt")).replace("\r\n", "\n").split("\n")
    merges = [line for line in lines if line and not line.startswith("#version")]
    if any(token.endswith("</w>") for token in ids):
        raise _unsupported("end_of_word_suffix </w>")
    if "Ġ" not in ids:
        raise _unsupported("a BPE that is not byte-level")
    return {
        "pre_tokenizer": {
            **BYTE_LEVEL,
            "add_prefix_space": settings.get("add_prefix_space", False),
        },
        "model": {"type": "BPE", "vocab": ids, "merges": merges},
        "added_tokens": _known_specials(path, ids),
    }


def _known_specials(path: str, ids: Mapping[str, int]) -> list[dict[str, object]]:
    if _json_beside(path, "added_tokens.json"):
        raise _unsupported("added_tokens.json without a tokenizer.json")
    # RoBERTa has GPT-2's special token as an ordinary one.
    names = [t for t in _KNOWN_SPECIALS if t in ids and (t != "<|endoftext|>" or "<s>" not in ids)]
    return [{"content": t, "id": ids[t], "special": True, "lstrip": t == "<mask>"} for t in names]


def _json_beside(path: str, name: str) -> dict[str, Any]:
    other = files.beside(path, name)
    value = containers.parse_json(files.read_bytes(other), other) if files.exists(other) else {}
    if not isinstance(value, dict):
        raise VocabError(f"{other} must hold a JSON object.")
    return value


def _model_kind(model: Fields) -> str:
    """Older files name no type, and the library tells it by the fields."""
    if model.get("type"):
        return model["type"]
    if isinstance(model["vocab"], list):
        return "Unigram"
    if "max_input_chars_per_word" in model:
        return "WordPiece"
    return "BPE" if "merges" in model else "WordLevel"


def to_vocab(spec: Fields, parse_special_tokens: bool) -> Vocab:
    try:
        return Vocab(_lexicon(spec, parse_special_tokens))
    except VocabError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise VocabError(f"This tokenizer's files are damaged: {error!r:.200}") from None


def _lexicon(spec: Fields, parse_special_tokens: bool) -> Lexicon:
    model = spec["model"]
    kind = _model_kind(model)
    if kind not in ("BPE", "WordPiece"):
        raise _unsupported(f"the model {kind}")
    neutral: dict[str, Any] = {
        "continuing_subword_prefix": CONTINUATION if kind == "WordPiece" else ""
    }
    neutral.update(dropout=0, end_of_word_suffix="", byte_fallback=False, ignore_merges=False)
    for option, value in neutral.items():
        if model.get(option) not in (None, value):
            raise _unsupported(f"{option}={model[option]!r}")
    rules = _rules(spec, kind)

    added = spec.get("added_tokens") or []
    ids = {**model["vocab"], **{token["content"]: token["id"] for token in added}}
    tokens, aliases = from_word_index.lay_out(ids)
    if aliases:
        raise VocabError(f"Two tokens have the id {aliases[0][1]}.")
    pairs = [
        merge.split(" ") if isinstance(merge, str) else merge for merge in model.get("merges", [])
    ]
    merges = tuple((ids[left], ids[right]) for left, right in pairs) if kind == "BPE" else ()
    names = [token["content"] for token in added if token.get("special")]
    specials = {name: ids[name] for name in (*names, *_OUR_SPECIALS) if name in ids}
    roles: dict[str, Any] = {
        "unk_id": None,
        **from_word_index.special_ids(specials),
        **_markers(spec.get("post_processor"), ids),
    }
    if kind == "WordPiece":
        roles["unk_id"] = ids[model["unk_token"]]
    if "<|endoftext|>" in specials:  # GPT-2's only special token has every role
        roles = {
            **dict.fromkeys(("pad_id", "start_id", "end_id"), specials["<|endoftext|>"]),
            **roles,
        }
    if spec.get("padding"):
        roles["pad_id"] = spec["padding"]["pad_id"]
    reserved = {token["id"] for token in added if token["content"] not in model["vocab"]}
    reserved |= {id for name, id in specials.items() if len(name) > 1 and not name.isalnum()}
    if "pad_id" not in roles:
        roles["pad_id"] = len(tokens)
        reserved.add(len(tokens))
        tokens.append(PAD)
    matched = [token for token in added if parse_special_tokens or not token.get("special")]
    # The library looks for the tokens marked "normalized" second, between the others.
    has_two_rounds = spec.get("normalizer") or len({bool(t.get("normalized")) for t in matched}) > 1

    def is_cleaned(token: Fields) -> bool:
        return bool(token.get("normalized") and has_two_rounds)

    return Lexicon(
        rules=rules,
        tokens=tuple(tokens),
        reserved_ids=tuple(sorted(reserved)),
        merges=merges,
        max_word_chars=int(model.get("max_input_chars_per_word", 100)),
        verbatim=tuple(_verbatim(t) for t in matched if not is_cleaned(t)),
        cleaned_verbatim=tuple(_verbatim(t) for t in matched if is_cleaned(t)),
        **roles,
    )


def _verbatim(token: Fields) -> Verbatim:
    if token.get("single_word"):
        raise _unsupported(f"an added token with single_word set ({token['content']!r})")
    return Verbatim(token["id"], bool(token.get("lstrip")), bool(token.get("rstrip")))


def _steps(component: Fields | None, key: str) -> list[Fields]:
    if not component:
        return []
    return (
        [s for inner in component[key] for s in _steps(inner, key)]
        if component["type"] == "Sequence"
        else [component]
    )


# ByteLevel, as tokenizers 1.0 writes it.
_GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_GPT2_SPLIT = {
    "type": "Split",
    "pattern": {"Regex": {"pattern": _GPT2_PATTERN, "syntax": "fancy_regex"}},
}


def _rules(spec: Fields, kind: str) -> TextRules:
    splitters, steps = (
        _steps(spec.get("pre_tokenizer"), "pretokenizers"),
        _steps(spec.get("normalizer"), "normalizers"),
    )
    if spec.get("piece_normalizer"):
        raise _unsupported("a piece_normalizer")
    if spec["model"].get("byte_level") and splitters == [_GPT2_SPLIT]:
        splitters = [{"type": "ByteLevel", "add_prefix_space": False}]
    names = [splitter["type"] for splitter in splitters]
    if names != ["ByteLevel" if kind == "BPE" else "BertPreTokenizer"]:
        raise _unsupported(f"{kind} with the pre-tokenizer {' + '.join(names) or 'none'}")
    if not splitters[0].get("use_regex", True):
        raise _unsupported("ByteLevel with use_regex=false")
    form = steps.pop(0)["type"] if steps and steps[0]["type"] in ("NFC", "NFKC") else None
    names = [step["type"] for step in steps]
    if names not in ([[], ["Lowercase"]] if kind == "BPE" else [["BertNormalizer"]]):
        raise _unsupported(f"{kind} with the normalizer {' + '.join(names) or 'none'}")
    if kind == "BPE":
        prefix_space = splitters[0].get("add_prefix_space", True)
        return TextRules(
            split="gpt2", normalize=form, lowercase=bool(steps), prefix_space=prefix_space
        )
    for option in ("clean_text", "handle_chinese_chars"):
        if not steps[0][option]:
            raise _unsupported(f"BertNormalizer with {option}=false")
    lowercase, strips = steps[0]["lowercase"], steps[0].get("strip_accents")
    return TextRules(
        split="bert",
        normalize=form,
        lowercase=lowercase,
        strip_accents=lowercase if strips is None else strips,
    )


def _markers(processor: Fields | None, ids: Mapping[str, int]) -> dict[str, int]:
    """The start and end tokens that the post-processor puts around a text."""
    found: dict[str, int] = {}
    for step in _steps(processor, "processors"):
        if step["type"] in ("BertProcessing", "RobertaProcessing"):
            found.update(start_id=step["cls"][1], end_id=step["sep"][1])
        elif step["type"] == "TemplateProcessing":
            parts = [
                id
                for part in step["single"]
                for id in (
                    [ids[part["SpecialToken"]["id"]]]
                    if "SpecialToken" in part
                    else part.get("ids", [None])  # as tokenizers 1.0 writes it
                )
            ]
            before, after = parts[: parts.index(None)], parts[parts.index(None) + 1 :]
            if len(before) > 1 or len(after) > 1:
                raise _unsupported("a template with several special tokens on one side")
            sides = {"start_id": before, "end_id": after}
            found.update({field: side[0] for field, side in sides.items() if side})
        elif step["type"] != "ByteLevel":
            raise _unsupported(f"the post-processor {step['type']}")
    return found
