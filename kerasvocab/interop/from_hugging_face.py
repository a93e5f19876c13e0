"""Hugging Face's tokenizer files: byte-level BPE, BERT's WordPiece, and Unigram."""

import json
from collections.abc import Mapping
from typing import Any

from kerasvocab.errors import VocabError
from kerasvocab.interop import containers, from_word_index
from kerasvocab.interop.containers import Fields
from kerasvocab.kinds.bpe import BytePairs
from kerasvocab.kinds.wordpiece_encoder import CONTINUATION
from kerasvocab.rules import TextRules
from kerasvocab.spec.hugging_face_files import (
    BERT_NORMALIZER,
    BYTE_LEVEL,
    MAPPED_STEPS,
    METASPACE,
    read_score,
)
from kerasvocab.spec.lexicon import END, FIRST, PAD, SECOND, START, UNK, Lexicon, Template, Verbatim
from kerasvocab.spec.pairs import bert_form
from kerasvocab.util import files
from kerasvocab.util.garbage import uncollected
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


def of_live(text: str) -> dict[str, Any]:
    """From a Tokenizer's `to_str`, whose scores the library has read already."""
    return {**json.loads(text), "is_live": True}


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


@uncollected()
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
    if kind not in ("BPE", "WordPiece", "Unigram"):
        raise _unsupported(f"the model {kind}")
    neutral: dict[str, Any] = {
        "continuing_subword_prefix": CONTINUATION if kind == "WordPiece" else ""
    }
    neutral.update(dropout=0, end_of_word_suffix="", byte_fallback=False, ignore_merges=False)
    for option, value in neutral.items():
        if model.get(option) not in (None, value):
            raise _unsupported(f"{option}={model[option]!r}")
    rules = _rules(spec, kind)
    own, scores = model["vocab"], []
    if kind == "Unigram":
        own = {token: id for id, (token, _) in enumerate(model["vocab"])}
        scores = [float(score) for _, score in model["vocab"]]
        if len(own) < len(scores):
            raise VocabError("A token is listed twice.")

    added = spec.get("added_tokens") or []
    ids = {**own, **{token["content"]: token["id"] for token in added}}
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
    if kind == "BPE" and model.get("unk_token") and not own.keys() >= set(BytePairs.alphabet):
        raise _unsupported("an unk_token for the bytes that it lacks")
    if kind == "Unigram":
        roles["unk_id"] = model.get("unk_id")
    if "<|endoftext|>" in specials:  # GPT-2's only special token has every role
        roles = {
            **dict.fromkeys(("pad_id", "start_id", "end_id"), specials["<|endoftext|>"]),
            **roles,
        }
    if spec.get("padding"):
        roles["pad_id"] = spec["padding"]["pad_id"]
    reserved = {token["id"] for token in added if token["content"] not in own}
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
        pair_template=_pair_template(spec, ids),
        scores=tuple(scores if spec.get("is_live") else map(read_score, scores)),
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
_PRE_TOKENIZERS = {
    "BPE": [["ByteLevel"], ["Digits", "ByteLevel"]],
    "WordPiece": [["BertPreTokenizer"]],
    "Unigram": [["Metaspace"], ["WhitespaceSplit", "Metaspace"]],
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
    if names not in _PRE_TOKENIZERS[kind]:
        raise _unsupported(f"{kind} with the pre-tokenizer {' + '.join(names) or 'none'}")
    if not splitters[-1].get("use_regex", True):
        raise _unsupported("ByteLevel with use_regex=false")
    form = steps.pop(0)["type"] if steps and steps[0]["type"] in ("NFC", "NFKC") else None
    if kind == "Unigram":
        return _unigram_rules(splitters, form, steps)
    names = [step["type"] for step in steps]
    if names not in ([[], ["Lowercase"]] if kind == "BPE" else [["BertNormalizer"]]):
        raise _unsupported(f"{kind} with the normalizer {' + '.join(names) or 'none'}")
    if kind == "BPE":
        prefix_space, has_digits = splitters[-1].get("add_prefix_space", True), len(splitters) > 1
        if prefix_space and has_digits:
            raise _unsupported("Digits before ByteLevel with add_prefix_space=true")
        digits: Any = "each" if splitters[0].get("individual_digits") else "runs"
        return TextRules(
            split="gpt2",
            normalize=form,
            lowercase=bool(steps),
            prefix_space=prefix_space,
            split_digits=digits if has_digits else None,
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


def _unigram_rules(splitters: list[Fields], form: Any, steps: list[Fields]) -> TextRules:
    for option, value in {**METASPACE, "add_prefix_space": True}.items():
        if splitters[-1].get(option) not in (None, value):
            raise _unsupported(f"Metaspace with {option}={splitters[-1][option]!r}")

    def taken(name: str) -> Fields:
        return steps.pop(0) if steps and steps[0]["type"] == name else {}

    lowercase, mapped = taken("Lowercase"), taken("Precompiled")
    pairs = [next((pair for pair, x in MAPPED_STEPS.items() if x == step), None) for step in steps]
    if None in pairs:
        raise _unsupported(f"Unigram with the normalizer {json.dumps(steps[pairs.index(None)])}")
    return TextRules(
        split="metaspace",
        normalize=form,
        lowercase=bool(lowercase),
        character_map=mapped.get("precompiled_charsmap") or "",
        mapped_substitutions=list(filter(None, pairs)),
        keep_spaces=len(splitters) == 1,
    )


def _template(parts: list[Fields], ids: Mapping[str, int]) -> Template:
    found = []
    for part in parts:
        inner = part.get("SpecialToken") or part.get("Sequence") or part  # as 1.0 writes it
        if "SpecialToken" in part or "ids" in part:
            own = part.get("ids") or [ids[inner["id"]]]
        else:
            own = [{"A": FIRST, "B": SECOND}[inner.get("seq") or inner["id"]]]
        found += [(id, inner.get("type_id", 0)) for id in own]
    return tuple(found)


def _pair_template(spec: Fields, ids: Mapping[str, int]) -> Template:
    """Empty where the files do not say, as vocab.txt and vocab.json do not."""
    steps = [
        x for x in _steps(spec.get("post_processor"), "processors") if x["type"] != "ByteLevel"
    ]
    if not steps:  # for a vocabulary with our own special tokens, that is how we have written it
        return ((FIRST, 0), (SECOND, 1)) if "post_processor" in spec and UNK not in ids else ()
    if len(steps) > 1:
        return ()
    if steps[0]["type"] != "TemplateProcessing":
        start, end = steps[0]["cls"][1], steps[0]["sep"][1]
        if steps[0]["type"] == "BertProcessing":
            return bert_form(start, end)
        return tuple((id, 0) for id in (start, FIRST, end, end, SECOND, end))
    try:
        found = _template(steps[0].get("pair") or [], ids)
    except KeyError:  # which need not keep single texts from being used
        return ()
    return found if sorted(id for id, _ in found if id < 0) == [SECOND, FIRST] else ()


def _markers(processor: Fields | None, ids: Mapping[str, int]) -> dict[str, int]:
    """The start and end tokens that the post-processor puts around a text."""
    found: dict[str, int] = {}
    for step in _steps(processor, "processors"):
        if step["type"] in ("BertProcessing", "RobertaProcessing"):
            found.update(start_id=step["cls"][1], end_id=step["sep"][1])
        elif step["type"] == "TemplateProcessing":
            parts = [id for id, _ in _template(step["single"], ids)]
            before, after = parts[: parts.index(FIRST)], parts[parts.index(FIRST) + 1 :]
            if len(before) > 1 or len(after) > 1:
                raise _unsupported("a template with several special tokens on one side")
            sides = {"start_id": before, "end_id": after}
            found.update({field: side[0] for field, side in sides.items() if side})
        elif step["type"] != "ByteLevel":
            raise _unsupported(f"the post-processor {step['type']}")
    return found
