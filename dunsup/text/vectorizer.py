"""`CountVectorizer`: documents as rows of counts."""

from __future__ import annotations

import numbers
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import scipy.sparse
import sklearn.feature_extraction.text
from sklearn.base import TransformerMixin
from sklearn.exceptions import NotFittedError

from dunsup.engine import Dataset, aside
from dunsup.engine.inputs import as_documents, is_lazy
from dunsup.estimator import Estimator
from dunsup.estimator.parameters import Count, Fraction, Rule, check_parameters
from dunsup.text.analysis import Analysis, jieba_words, load_jieba
from dunsup.text.counting import Counting
from dunsup.text.lexicon import Lexicon
from dunsup.text.splitting import PATTERN, Runs
from dunsup.text.stop_words import StopWords
from dunsup.text.strings import Strings
from dunsup.text.vocabulary import Census, Limits, choose_words

Words: TypeAlias = list[str] | set[str] | frozenset[str] | np.ndarray
Sizes: TypeAlias = Annotated[
    tuple[int, int],
    Rule(
        "of the least and the most, from 1",
        lambda n: (
            len(n) == 2 and all(isinstance(k, numbers.Integral) for k in n) and 1 <= n[0] <= n[1]
        ),
    ),
]

# From so many documents on, "auto" stands for this min_df and this max_df.
_AUTOMATIC = [(5000, 5, 0.5), (1000, 3, 0.5), (50, 2, 0.9), (0, 1, 1.0)]
_CHARACTERS_IN_A_TOKEN = 4


class CountVectorizer(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    r"""Count the words of each document.

    The documents are a list, a pandas or Dask Series, or a `Dataset` of `du.read(..., text=)`. A
    missing one counts as empty. The counts are a SciPy CSR matrix or, for a lazy input, a
    `Dataset`. Both have the words as `feature_names`.

    It is exact. `fit` and `fit_transform` read and split each document once. Memory grows with
    the vocabulary that is kept, and not with the terms that are counted.

    Parameters
    ----------
    encoding, decode_error : str
        How documents that are bytes are decoded.
    strip_accents : {"ascii", "unicode"}, callable or None
        Whether accents are taken off. With ascii, all other characters outside ASCII go too.
    lowercase : bool
        Whether text is put in lower case.
    preprocessor : callable, optional
        Replaces `strip_accents` and `lowercase`.
    tokenizer : "jieba", callable or None
        Splits a text in the place of the pattern. jieba finds Chinese words, and is an extra.
    stop_words : {"english", "common"}, list or None
        The tokens that are left out: scikit-learn's English ones, the common ones of English,
        Chinese and Japanese, or a list.
    more_stop_words : list, optional
        Tokens that are left out besides.
    token_pattern : str
        The regular expression of a token. The default is two or more letters or digits.
    cjk_bigrams : bool
        Whether, with the default pattern, a run of Chinese or Japanese becomes each pair of
        neighbouring characters, and not one long token.
    keep_marks : bool
        Whether, with the default pattern, a word keeps its combining marks, such as the vowels of
        Hindi, and does not end at them. Text is then put in composed form (NFC).
    keep_numbers : bool
        Whether tokens that start with a digit or an underscore count.
    ngram_range : (int, int)
        The least and the most tokens, or characters, in a term.
    analyzer : {"word", "char", "char_wb"} or callable
        What terms are made of: tokens, characters, or characters within words.
    max_df : int, float or "auto"
        Leave out terms that are in more documents than this count or share. auto is 0.5 from 1,000
        documents on, and looser for fewer.
    min_df : int, float or "auto"
        Leave out terms that are in fewer documents than this count or share. auto is 5 from 5,000
        documents on, and looser for fewer.
    max_features : int, optional
        Keep at most this many terms, the most frequent.
    vocabulary : list or mapping, optional
        The words of the columns, if they are not to be learnt. The three limits then do not apply.
    binary : bool
        Whether a word counts at most once in a document.
    dtype : type
        The type of the counts.

    Attributes
    ----------
    words_ : array of str
        The word of each column.
    vocabulary_ : dict
        The column of each word.

    Examples
    --------
    >>> counts = CountVectorizer().fit_transform(["The cat saw the dog", "机器学习"])
    >>> counts.feature_names
    ('cat', 'dog', 'saw', 'the', '器学', '学习', '机器')
    >>> counts.toarray()
    array([[1, 1, 1, 2, 0, 0, 0],
           [0, 0, 0, 0, 1, 1, 1]])
    """

    method = "count"

    def __init__(
        self,
        *,
        encoding: str = "utf-8",
        decode_error: Literal["strict", "ignore", "replace"] = "strict",
        strip_accents: Literal["ascii", "unicode"] | Callable[[str], str] | None = None,
        lowercase: bool = True,
        preprocessor: Callable[[Any], str] | None = None,
        tokenizer: Literal["jieba"] | Callable[[str], Iterable[str]] | None = None,
        stop_words: Literal["english", "common"] | Words | None = None,
        more_stop_words: Words | None = None,
        token_pattern: str | None = PATTERN,
        cjk_bigrams: bool = True,
        keep_marks: bool = False,
        keep_numbers: bool = True,
        ngram_range: Sizes = (1, 1),
        analyzer: Literal["word", "char", "char_wb"] | Callable[[Any], Iterable[str]] = "word",
        max_df: Count | Fraction | Literal["auto"] = 1.0,
        min_df: Count | Fraction | Literal["auto"] = 1,
        max_features: Count | None = None,
        vocabulary: Words | Mapping[str, int] | None = None,
        binary: bool = False,
        dtype: str | type | np.dtype = "int64",
    ) -> None:
        self.encoding = encoding
        self.decode_error = decode_error
        self.strip_accents = strip_accents
        self.lowercase = lowercase
        self.preprocessor = preprocessor
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.more_stop_words = more_stop_words
        self.token_pattern = token_pattern
        self.cjk_bigrams = cjk_bigrams
        self.keep_marks = keep_marks
        self.keep_numbers = keep_numbers
        self.ngram_range = ngram_range
        self.analyzer = analyzer
        self.max_df = max_df
        self.min_df = min_df
        self.max_features = max_features
        self.vocabulary = vocabulary
        self.binary = binary
        self.dtype = dtype

    def fit(self, X: Any, y: Any = None) -> Any:  # type: ignore[override]
        """Learn the vocabulary of the documents `X`. `y` is not used."""
        self._learn(X, with_counts=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the vocabulary and return the counts. Those of a lazy input are cached."""
        return self._learn(X, with_counts=True)

    def transform(self, X: Any) -> Any:
        """The counts of the vocabulary's words in each document. The result is lazy if `X` is."""
        counting = self._counting()
        counts = counting.counts(as_documents(X), *self._columns)
        if is_lazy(X):
            return counts
        with aside():
            return _matrix(counts)

    def inverse_transform(self, X: Any) -> list[np.ndarray]:
        """The words that each row of counts holds."""
        words = self.get_feature_names_out()
        rows = scipy.sparse.csr_array(X.compute() if is_lazy(X) else X, copy=True)
        if rows.shape[1:] != words.shape:
            raise ValueError(f"X has the shape {rows.shape}, and there are {len(words):,} words.")
        rows.eliminate_zeros()
        return np.split(words[rows.indices], rows.indptr[1:-1])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The word of each column."""
        return np.array(self._columns[1], object)

    def build_analyzer(self) -> Callable[[Any], list[str]]:
        """A function that gives a document's terms, each as often as it occurs, alphabetically."""
        analysis = self._counting().analysis

        def analyze(document: Any) -> list[str]:
            tally = analysis.tally([document])
            return sorted(np.repeat(np.asarray(tally.terms), tally.counts.data))

        return analyze

    @property
    def vocabulary_(self) -> dict[str, int]:
        return self._column_of

    @property
    def fixed_vocabulary_(self) -> bool:
        return self.vocabulary is not None

    def result_names(self) -> list[str]:
        return ["transform"]

    def stored_parameters(self) -> dict[str, Any]:
        stored = super().stored_parameters() | {"dtype": np.dtype(self.dtype).name}
        for name in "stop_words", "more_stop_words", "vocabulary":
            if not isinstance(stored[name], str | None):
                stored[name] = np.array(_in_order(stored[name]), object)
        return stored

    def _learn(self, X: Any, *, with_counts: bool) -> Any:
        self._forget()
        counting, documents = self._counting(), as_documents(X)
        try:
            if self.vocabulary is not None:
                counts = counting.counts(documents, *self._columns)
                return self._finished(X, counts if with_counts else None, documents)
            with counting.tallied(documents, with_rows=with_counts) as tallied:
                lexicon = Lexicon(self._choose(tallied))
                self._columns = lexicon, tuple(lexicon.words.to_pylist())
                counts = counting.counts_of_tallied(tallied, *self._columns)
                return self._finished(X, counts if with_counts else None, documents)
        except BaseException:
            self._forget()
            raise

    def _finished(self, X: Any, counts: Dataset | None, documents: Dataset) -> Any:
        if counts is not None and is_lazy(X):
            counts = counts.cache()
            counts.source.plan(use_cache=True)  # Now, while the terms are at hand.
        elif counts is not None:
            counts = _matrix(counts)
        self.words_, self.n_rows_ = self.get_feature_names_out(), documents.n_rows
        return counts

    def _choose(self, tallied: Dataset) -> Strings:
        census = Census.of(tallied)
        n_documents = tallied.n_rows
        if not census.n_terms:
            raise ValueError(
                f"The vocabulary is empty: none of the {n_documents:,} documents has a token that "
                "is not a stop word. Check that this is the text, or change stop_words or "
                "token_pattern."
            )
        fewer = [row[1:] for row in _AUTOMATIC if n_documents >= row[0]]
        # Automatic limits give way if they leave nothing.
        for automatic in fewer[0], fewer[-1]:
            least, most = (
                _documents(default if given == "auto" else given, n_documents)
                for given, default in zip((self.min_df, self.max_df), automatic, strict=True)
            )
            if words := choose_words(tallied, census, Limits(least, most, self.max_features)):
                return words
            if "auto" not in (self.min_df, self.max_df):
                break
        raise ValueError(
            f"The vocabulary is empty: no term is in at least {least:,g} and at most {most:,g} of "
            f"the {n_documents:,} documents. Lower min_df or raise max_df."
        )

    def _counting(self) -> Counting:
        check_parameters(type(self).__init__, self.get_params(deep=False))
        dtype = np.dtype(self.dtype)
        if dtype.kind not in "biuf" or dtype == np.float16:
            raise ValueError(f"dtype must be a type that sparse rows can have, not {dtype}.")
        sizes = range(self.ngram_range[0], self.ngram_range[1] + 1)
        growth = len(sizes) * (1 if self.analyzer == "word" else _CHARACTERS_IN_A_TOKEN)
        return Counting(self._analysis(sizes), growth, self.binary, dtype)

    def _analysis(self, sizes: range) -> Analysis:
        self._refuse_unused()
        # Whatever has to run in Python is scikit-learn's, so that its terms are the same.
        shared = "strip_accents", "lowercase", "preprocessor", "ngram_range", "analyzer"
        peer = sklearn.feature_extraction.text.CountVectorizer(
            **{name: getattr(self, name) for name in shared}
        )
        prepare, tokenize = peer.build_preprocessor(), self._tokenizer()
        if self.analyzer != "word":
            tokenize = self.analyzer if callable(self.analyzer) else peer.build_analyzer()
            prepare, sizes = None, range(1, 2)
        elif not (tokenize or self.preprocessor or self.strip_accents):
            prepare = None
        splitting: dict[str, Any] = {"lowercase": self.lowercase and prepare is None}
        if self.token_pattern in (PATTERN, None):
            splitting |= {"cjk_bigrams": self.cjk_bigrams, "keep_marks": self.keep_marks}
        else:
            splitting["runs"] = Runs.of(self.token_pattern)
        stop_words = StopWords.of(self.stop_words, self.more_stop_words)
        decoding = self.encoding, self.decode_error
        return Analysis(
            *decoding, prepare, tokenize, splitting, stop_words, self.keep_numbers, sizes
        )

    def _tokenizer(self) -> Callable[[str], Iterable[str]] | None:
        if self.tokenizer == "jieba":
            load_jieba()
            return jieba_words
        if callable(self.tokenizer):
            return self.tokenizer
        if self.token_pattern in (PATTERN, None):
            return None
        try:
            pattern = re.compile(self.token_pattern or "")
        except re.error as error:
            raise ValueError(f"token_pattern is not a regular expression: {error}.") from None
        if pattern.groups > 1:
            raise ValueError("token_pattern may have one capturing group at most. Write (?:...).")
        return None if Runs.of(pattern.pattern) else pattern.findall

    def _refuse_unused(self) -> None:
        has_pattern = self.token_pattern not in (PATTERN, None)
        unused = {"token_pattern": has_pattern and self.tokenizer is not None}
        if self.analyzer != "word":
            unused = {"token_pattern": has_pattern, "keep_numbers": not self.keep_numbers}
            for name in "tokenizer", "stop_words", "more_stop_words":
                unused[name] = getattr(self, name) is not None
        if callable(self.analyzer):
            unused["ngram_range"] = self.ngram_range != (1, 1)
            unused |= {
                name: bool(getattr(self, name)) for name in ("preprocessor", "strip_accents")
            }
        for name in filter(unused.get, unused):
            other = "tokenizer" if self.analyzer == "word" else "analyzer"
            raise ValueError(f"{name} has no effect with this {other}. Leave one of them out.")

    @cached_property
    def _columns(self) -> tuple[Lexicon, tuple[str, ...]]:
        if hasattr(self, "words_"):
            words = tuple(self.words_)
        elif self.vocabulary is None:
            raise NotFittedError("This CountVectorizer has no vocabulary yet. Call fit first.")
        elif not (words := tuple(_in_order(self.vocabulary))):
            raise ValueError("The vocabulary is empty. Give some words, or have them learnt.")
        elif len(set(words)) < len(words):
            raise ValueError(f'The vocabulary has "{Counter(words).most_common(1)[0][0]}" twice.')
        return Lexicon(pa.array(words, pa.large_string())), words

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self._columns[1])}

    def set_params(self, **parameters: Any) -> Any:
        self._drop_indexes(self.__dict__)
        return super().set_params(**parameters)

    def _forget(self) -> None:
        super()._forget()
        self._drop_indexes(self.__dict__)

    @staticmethod
    def _drop_indexes(state: dict[str, Any]) -> dict[str, Any]:
        for name in "_columns", "_column_of":
            state.pop(name, None)
        return state

    def __getstate__(self) -> dict[str, Any]:
        return self._drop_indexes(super().__getstate__())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "words_") or self.vocabulary is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        return tags


def _documents(limit: Any, n_documents: int) -> float:
    return limit * (1 if isinstance(limit, numbers.Integral) else n_documents)


def _in_order(words: Any) -> list[str]:
    if isinstance(words, Mapping):
        if sorted(words.values()) != list(range(len(words))):
            raise ValueError("The vocabulary's columns must count from 0, each once.")
        words = sorted(words, key=words.get)  # type: ignore[arg-type]
    for word in words:
        if not isinstance(word, str):
            raise ValueError(f"Words must be strings, and one is {word!r}.")
    return sorted(words) if isinstance(words, set | frozenset) else list(map(str, words))


def _matrix(counts: Dataset) -> Any:
    as_array = sklearn.get_config().get("sparse_interface") == "sparray"
    matrix = (scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix)(counts.compute())
    matrix.feature_names = counts.schema.names
    return matrix
