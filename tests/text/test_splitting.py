import re
import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dunsup.text.splitting import PATTERN, Runs, split


def tokens_of(documents, lowercase=True, **options):
    strings = pa.array(["ahead of the slice", *documents], pa.large_string())[1:]
    tokens, starts = split(strings, lowercase=lowercase, **options)
    tokens.validate(full=True)
    return [list(part) for part in np.split(np.asarray(tokens), starts[1:-1])]


@pytest.mark.parametrize("lowercase", [True, False])
def test_every_character_is_split_and_lowered_as_python_does(lowercase):
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    documents = [
        " ".join(f"A{c}b {c}" for c in characters[first : first + 500])
        for first in range(0, len(characters), 500)
    ]
    expected = [re.findall(PATTERN, text.lower() if lowercase else text) for text in documents]
    assert tokens_of(documents, lowercase) == expected


@settings(max_examples=300)
@given(st.lists(st.text() | st.text("aZ_9 '.ΣΑσİıȺK\u0301\u0345ǅß中\n\0𐐀"), min_size=1))  # noqa: RUF001
def test_any_text_gives_the_matches_of_the_pattern(documents):
    assert tokens_of(documents) == [re.findall(PATTERN, text.lower()) for text in documents]


@pytest.mark.parametrize(
    "pattern",
    ["[a-z]{3,}", r"\S+", r"(?u)\b\w+\b", r"\b\w{3,}", r"[^\s,\]][^\s,\]]+", r"\d+", "[a-z '.]+"],
)
@settings(max_examples=30)
@given(st.lists(st.text() | st.text("abZ_9 '.,]Σσİß中\n\0"), min_size=1))
def test_other_runs_are_the_matches_of_their_pattern(pattern, documents):
    documents += ["a"] * 9
    expected = [re.findall(pattern, text.lower()) for text in documents]
    assert tokens_of(documents, runs=Runs.of(pattern)) == expected


@pytest.mark.parametrize(
    "pattern", [r"\b[a-z]+\b", r"[a-z]+\b", r"\w\S+", r"\w{2,5}", r"\w+?", r"(?i)[a-z]+", "[a]b]+"]
)
def test_patterns_that_are_not_whole_runs_are_left_to_python(pattern):
    assert Runs.of(pattern) is None


@given(st.lists(st.text("ab 。中文𠀀カなー"), min_size=1))
def test_a_run_of_chinese_or_japanese_becomes_its_pairs(documents):
    def expected(text):
        for run in re.findall("[ab]{2,}|[中文𠀀カなー]+", text):
            yield from (
                [run] if run[0] in "ab" else (run[i : i + 2] for i in range(len(run) - 1 or 1))
            )

    assert tokens_of(documents, cjk_bigrams=True) == [list(expected(text)) for text in documents]


def test_with_marks_kept_decomposed_text_gives_the_same_tokens():
    words = ["café", "학습", "ガス"]
    decomposed = unicodedata.normalize("NFD", " ".join(words).upper())
    assert tokens_of([decomposed], cjk_bigrams=True, keep_marks=True) == [words]


def test_korean_keeps_its_words_and_hindi_its_vowels():
    text = "기계 학습은 हिन्दी भाषा \u0301"
    assert tokens_of([text], cjk_bigrams=True, keep_marks=True) == [text.split()[:-1]]
