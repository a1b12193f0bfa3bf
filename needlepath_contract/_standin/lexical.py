"""Count, split, rank and excerpt text, each in time linear in its size."""

import math
import re
from collections import Counter
from collections.abc import Iterator

_TOKEN = re.compile(r"\w+|[^\w\s]")
# Scripts without spaces are matched a character at a time.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TERM = re.compile(f"[^\\W_{_UNSPACED}]+|[{_UNSPACED}]")
_SENTENCE = re.compile(
    r"[^\n]{1,400}?(?:[.!?]\s|[\u3002\uff01\uff1f]|\n|\Z)|[^\n]{1,400}\s|[^\n]{1,400}"
)
_COMMON = frozenset(
    "a an and are as at be by can did do does for from how i in is it of on or that the this to"  # noqa: SIM905
    " was we were what when where which who why with you".split()
)
# BM25's k1 and b.
_SATURATION = 1.2
_LENGTH_PENALTY = 0.5


def tokens(text: str) -> int:
    """The vendor's published estimate."""
    return max(_words_and_marks(text), len(text) // 4, 1) if text else 0


def cost(text: str) -> int:
    """Tokens with room for a separator, so that joined pieces stay within their summed cost."""
    return max(_words_and_marks(text), (len(text) + 5) // 4)


def _words_and_marks(text: str) -> int:
    return _TOKEN.subn("", text)[1]


def terms(text: str) -> list[str]:
    return _TERM.findall(text.lower())


class Query:
    """The words of a task. A plural matches its singular."""

    def __init__(self, text: str) -> None:
        self._stems: dict[str, str] = {}
        for term in terms(text):
            if term not in _COMMON:
                stem = term.removesuffix("s") if len(term) > 3 else term
                self._stems[stem] = self._stems[f"{stem}s"] = stem
        self._weights: dict[str, float] = {}
        self._sentence_orders: dict[str, tuple[list[str], list[int]]] = {}

    def rank(self, texts: list[str]) -> list[float]:
        """BM25 scores. The words' weights are kept for `excerpt` and `coverage`."""
        all_hits = [self._hits(text) for text in texts]
        texts_with_word = Counter(word for hits in all_hits for word in hits)
        for word, number in texts_with_word.items():
            self._weights[word] = math.log(1 + (len(texts) - number + 0.5) / (number + 0.5))

        usual_length = sum(map(len, texts)) / len(texts) or 1
        return [
            self._score(hits, len(text) / usual_length)
            for text, hits in zip(texts, all_hits, strict=True)
        ]

    def coverage(self, text: str) -> float:
        """The share that `text` has of the task's words, of those that any record has."""
        if not self._weights:
            return 0.0
        return min(1.0, self._weigh(text) / sum(self._weights.values()))

    def excerpt(self, text: str, room: int) -> str:
        """The best sentences of `text` and their neighbours, in order, at a cost within `room`."""
        if len(text) <= room * 4 and cost(text) <= room:
            return text
        if text not in self._sentence_orders:  # Each rung of a ladder asks again.
            self._sentence_orders[text] = self._order_sentences(text)
        sentences, best_first = self._sentence_orders[text]

        kept = []
        room_left = room
        for index in best_first:
            room_left -= cost(sentences[index])
            if room_left < 0:
                break
            kept.append(index)
        if kept:
            return "\n".join(sentences[index].rstrip() for index in sorted(kept))
        return self._clip(sentences[best_first[0]].strip(), room) if sentences else ""

    def _hits(self, text: str) -> Counter[str]:
        """How often `text` has each of the task's words."""
        return Counter(filter(None, map(self._stems.get, terms(text))))

    def _score(self, hits: Counter[str], relative_length: float) -> float:
        damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * relative_length)
        return sum(
            self._weights[word] * times * (_SATURATION + 1) / (times + damping)
            for word, times in hits.items()
        )

    def _weigh(self, text: str) -> float:
        return sum(self._weights.get(word, 0) for word in self._hits(text))

    def _order_sentences(self, text: str) -> tuple[list[str], list[int]]:
        """The sentences of `text`, and which to keep, best first. With no match, any will do."""
        found = _SENTENCE.findall(text)
        sentences = list(filter(_TERM.search, found)) or list(filter(str.strip, found))

        weights = [0.0, *map(self._weigh, sentences), 0.0]
        neighbourhoods = zip(weights, weights[1:], weights[2:], strict=False)
        scores = [own + (before + after) / 4 for before, own, after in neighbourhoods]
        worthy = [index for index, score in enumerate(scores) if score] or range(len(sentences))
        return sentences, sorted(worthy, key=lambda index: -scores[index])

    def _clip(self, sentence: str, room: int) -> str:
        """As much of one sentence as fits, from the first word of the task that it has."""
        clipped = sentence
        for term in _TERM.finditer(sentence):
            if term[0].lower() in self._stems:
                clipped = sentence[term.start() :]
                break
        while clipped and cost(clipped) > room:
            without_last_word, _, _ = clipped.rpartition(" ")
            clipped = without_last_word or clipped[: len(clipped) * 3 // 4]
        return clipped


def pieces(text: str, size: int) -> Iterator[str]:
    """`text` in runs of whole sentences, of about `size` characters each."""
    start = 0
    for sentence in _SENTENCE.finditer(text):
        if sentence.end() - start >= size:
            yield text[start : sentence.end()]
            start = sentence.end()
    if not start or text[start:].strip():
        yield text[start:]
