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


def tokens(text: str) -> int:
    """The vendor's published estimate."""
    return max(_TOKEN.subn("", text)[1], len(text) // 4, 1) if text else 0


def cost(text: str) -> int:
    """Tokens with room for a separator, so that joined pieces stay within their summed cost."""
    return max(_TOKEN.subn("", text)[1], (len(text) + 5) // 4)


def terms(text: str) -> list[str]:
    return _TERM.findall(text.lower())


class Query:
    """The words of a task. A plural matches its singular."""

    def __init__(self, text: str) -> None:
        words = [w.removesuffix("s") if len(w) > 3 else w for w in terms(text) if w not in _COMMON]
        self._stems = {form: word for word in words for form in (word, word + "s")}
        self.weights: dict[str, float] = {}
        self._ordered: dict[str, tuple[list[str], list[int]]] = {}

    def hits(self, text: str) -> Counter[str]:
        return Counter(filter(None, map(self._stems.get, terms(text))))

    def rank(self, texts: list[str]) -> list[float]:
        """BM25 scores. The words' weights are kept for `excerpt` and `coverage`."""
        found = [self.hits(text) for text in texts]
        spread = Counter(word for hits in found for word in hits)
        self.weights = {
            w: math.log(1 + (len(texts) - n + 0.5) / (n + 0.5)) for w, n in spread.items()
        }
        usual = sum(map(len, texts)) / len(texts) or 1
        return [
            sum(
                self.weights[word] * n * 2.2 / (n + 0.6 + 0.6 * len(text) / usual)
                for word, n in hits.items()
            )
            for text, hits in zip(texts, found, strict=True)
        ]

    def _weigh(self, text: str) -> float:
        return sum(self.weights.get(word, 0) for word in self.hits(text))

    def coverage(self, text: str) -> float:
        """The share that `text` has of the task's words, of those that any record has."""
        return min(1.0, self._weigh(text) / sum(self.weights.values())) if self.weights else 0.0

    def excerpt(self, text: str, room: int) -> str:
        """The best sentences of `text` and their neighbours, in order, at a cost within `room`."""
        if len(text) <= room * 4 and cost(text) <= room:
            return text
        if text not in self._ordered:  # Each rung of a ladder asks again.
            self._ordered[text] = self._order(text)
        parts, order = self._ordered[text]
        kept: list[int] = []
        left = room
        for index in order:
            if (size := cost(parts[index])) > left:
                break
            kept.append(index)
            left -= size
        if kept:
            return "\n".join(parts[index].rstrip() for index in sorted(kept))
        return self._clip(parts[order[0]].strip(), room) if parts else ""

    def _order(self, text: str) -> tuple[list[str], list[int]]:
        """The sentences of `text`, and which to keep, best first. With no match, any will do."""
        sentences = _SENTENCE.findall(text)
        parts = list(filter(_TERM.search, sentences)) or list(filter(str.strip, sentences))
        own = [0.0, *map(self._weigh, parts), 0.0]
        scores = [own[i + 1] + (own[i] + own[i + 2]) / 4 for i in range(len(parts))]
        worthy = [index for index, score in enumerate(scores) if score] or range(len(parts))
        return parts, sorted(worthy, key=lambda index: -scores[index])

    def _clip(self, sentence: str, room: int) -> str:
        """As much of one sentence as fits, from the first word of the task that it has."""
        starts = (m.start() for m in _TERM.finditer(sentence) if m[0].lower() in self._stems)
        clipped = sentence[next(starts, 0) :]
        while clipped and cost(clipped) > room:
            clipped = clipped.rpartition(" ")[0] or clipped[: len(clipped) * 3 // 4]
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
