"""The words that say nothing of a document's subject."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dunsup.numerics.arrays import Vector
from dunsup.text.strings import Strings

# scikit-learn's list has these, and they can be a subject.
_SUBJECTS = "amount bill cry detail fire interest mill system thick thin"
_ENGLISH = """
    ain aren couldn didn doesn don dont hadn hasn haven isn ll mustn shouldn ve wasn weren won
    actually came come comes coming did does doing getting gets goes going gonna got having just
    know let like likely lot lots make makes making maybe mr mrs ms need ok okay pretty probably
    quite really said say saying says shall sure tell thank thanks thing things think told took try
    trying use used uses using want wants way went yeah yes wouldn com http https www
"""
_CHINESE = """
    一个 一些 一下 一样 一直 一定 一种 一起 一点 不会 不是 不能 不过 不要 之一 之后 之前 之间 为什么
    为了 于是 什么 今天 从而 以及 以上 以后 以前 但是 作为 其中 其他 其实 关于 出来 只是 只有 只要
    可以 可是 可能 同时 因为 因此 如何 如果 对于 就是 已经 应该 开始 当然 怎么 怎样 所以 所有 或者
    时候 是否 有些 有关 根据 比较 没有 然后 然而 现在 由于 目前 知道 而且 而是 能够 自己 虽然 表示
    觉得 认为 许多 起来 还是 还有 进行 通过 那么 那些 那个 那样 非常 需要 这个 这些 这么 这样 这种
    這個 這些 這樣 一個 沒有 因為 對於 已經 應該 時候 現在 還是 還有 進行 通過 認為 覺得 什麼 怎麼
"""
# A bigram that holds a particle or a pronoun mostly straddles two words. These are words.
_PARTICLES = "的了是在和与與也都就很又把被而及或吗嗎呢吧啊呀我你他她它们們这這那个個些"
_WITH_PARTICLES = """
    目的 的士 了解 存在 在线 在線 潜在 潛在 内在 內在 和平 和谐 和諧 共和 和解 饱和 飽和 参与 參與
    首都 都市 成都 京都 就业 就業 成就 就医 就诊 植被 被告 被动 普及 埃及 及时 酒吧 网吧 自我 吉他
    个人 個人 个性 個性 个体 個體 个股
"""
# In Japanese, hiragana writes the particles and the endings.
_HIRAGANA = "\u3040-\u309f"


class StopWords(NamedTuple):
    """Says which tokens are left out."""

    words: Strings
    particles: bool
    """Whether tokens of up to two characters with a Chinese or Japanese particle are, too."""

    @classmethod
    def of(cls, chosen: str | Iterable[str] | None, more: Iterable[str] | None) -> "StopWords":
        name = chosen if isinstance(chosen, str) else None
        words = set(ENGLISH_STOP_WORDS if name else () if chosen is None else chosen)
        if name == "common":
            words = words - set(_SUBJECTS.split()) | {*_ENGLISH.split(), *_CHINESE.split()}
        words.update(() if more is None else more)
        return cls(pa.array(sorted(words), pa.large_string()), name == "common")

    def among(self, tokens: Strings) -> Vector:
        """Whether each token is left out."""
        found = np.zeros(len(tokens), bool)
        if len(self.words):
            found |= np.asarray(pc.is_in(tokens, self.words))
        if self.particles:
            particle = f"[{_PARTICLES}{_HIRAGANA}]"
            holds_one = pc.match_substring_regex(tokens, f"^(.?{particle}|{particle}.)$")
            is_word = pc.is_in(tokens, pa.array(_WITH_PARTICLES.split(), tokens.type))
            found |= np.asarray(pc.and_not(holds_one, is_word))
        return found
