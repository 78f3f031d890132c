"""Replace the private words of a text.

A word has one alias wherever it is, and punctuation stays, so a name that is built from others is still built from
them: the claim ``data-db-0`` goes on belonging to the pod ``db-0``. An alias is the word's rank among the cluster's
words, spelt in letters. So names sort as before, and there is no hash against which to test a guess.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count, groupby, product
from string import ascii_lowercase, digits

from kubeplace.core.cluster.anonymize import public

WORD = r"[^\x00-/:-@\[-`{-\x7f]+"
_ADDRESS_OR_UID = (
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?!0\.0\.0\.0)\d{1,3}(?:\.\d{1,3}){3}"
    r"|(?:[0-9a-f]{1,4}::?){2,7}[0-9a-f]{1,4}"
)
_DASHED_ADDRESS = r"\d{1,3}(?:-\d{1,3}){3}\b"
_END = r"(?![A-Za-z0-9])"
_LETTERS = "bcdfghjklmnpqrstvwxz"  # no vowels, so that an alias spells no word
_LONGEST_LABEL = 63
_SMALL_NUMBERS = 1000


class Aliases:
    """Call it on every text, and then `assign`. From then on a call gives the text with its aliases."""

    def __init__(self) -> None:
        self.texts: set[str] = set()
        self.names: set[str] = set()  # of objects, whose order must hold against the words that stay
        self.keys: set[str] = set()  # of labels, taints and attributes
        self.compared: set[str] = set()  # texts that are compared as numbers
        self.kept: set[str] = set()  # words that are public in this cluster, such as those of its zones
        self.of_word: dict[str, str] = {}
        self.is_assigned = False
        self._of_text: dict[str, str] = {}
        self._parts = _pattern((), ())

    def __call__(self, text: str) -> str:
        if not self.is_assigned:
            self.texts.add(text)
            return text
        if (alias := self._of_text.get(text)) is None:
            alias = self._of_text[text] = "".join(self._replaced(*part) for part in self._split(text))
        return alias

    def assign(self) -> None:
        self.texts.update(key.rpartition("/")[2] for key in self.keys)  # this part has a length limit of its own
        ordinals = self._false_addresses()
        self._parts = _pattern((), ordinals)
        self._assign()
        self.is_assigned = True
        if too_long := [
            text for text in self.texts if len(text) <= _LONGEST_LABEL < len(self(text)) and self._is_label(text)
        ]:
            self._parts = _pattern({self._stem(text) for text in too_long}, ordinals)
            self._assign()
        self._of_text.clear()

    def set_alias(self, word: str, alias: str) -> None:
        """For a word that a rule derives from others, such as a plural or a digest."""
        self.of_word[word] = alias
        self._of_text.clear()

    def _replaced(self, part: str, is_word: bool) -> str:
        return self.of_word[part] if is_word and (part in self.of_word or not self._stays(part)) else part

    def _split(self, text: str) -> Iterator[tuple[str, bool]]:
        """Each part of the text, and whether it is a word. The others are punctuation and well-known keys."""
        position = 0
        while found := self._parts.search(text, position):
            yield text[position : found.start()], False
            position = found.end()
            if found["domain"] and found["name"] and not _is_public_key(found["domain"], found["name"]):
                position = found.end("domain")
            yield text[found.start() : position], not found["domain"]
        yield text[position:], False

    def _words_in(self, texts: Iterable[str]) -> set[str]:
        return {part for text in texts for part, is_word in self._split(text) if is_word}

    def _stays(self, word: str) -> bool:
        return word in self.kept or public.is_public(word) or (_is_number(word) and int(word) <= _SMALL_NUMBERS)

    def _assign(self) -> None:
        words, in_names, in_keys = map(self._words_in, (self.texts, self.names, self.keys))
        staying = set(filter(self._stays, words))
        self.of_word = _numbers({word for word in self._words_in(self.compared) if _is_number(word)}, staying)
        private = words - staying - self.of_word.keys()
        marked, named = {word.lower() for word in in_keys}, {word.lower() for word in in_names}
        fixed = sorted({"0", "a", *(word for word in in_names & staying if word == word.lower())})
        taken = {word.lower() for word in (*staying, *self.of_word.values(), *public.key_words(), *public.fields())}
        ranked = sorted((_place(word, word in named), word) for word in {word.lower() for word in private})
        lower: dict[str, str] = {}
        for gap, entries in groupby(ranked, lambda entry: bisect(fixed, entry[0])):
            group = [word for _, word in entries]
            prefix = _between(fixed[gap - 1], fixed[gap] if gap < len(fixed) else "{")
            for word, alias in zip(group, _spellings(prefix, len(group), taken), strict=False):
                taken.add(alias)
                lower[word] = alias + "".join((public.KEY_MARKS if word in marked else public.MARKS).findall(word))
        variants: Counter[str] = Counter()
        for word in sorted(private):
            alias = lower[word.lower()]
            if word != word.lower():  # rules lower the case of some names, such as a kind's
                alias = alias.capitalize() if word[0].isupper() else alias[:-1] + alias[-1].upper()
                variants[alias] += 1
                alias += str(variants[alias]) if variants[alias] > 1 else ""
            self.of_word[word] = alias

    def _false_addresses(self) -> set[str]:
        """Four numbers in a row are no address if they extend another name, as the pod llm-3-1-0-1 does llm-3-1."""
        return {
            found[1]
            for name in self.names
            for found in re.finditer(rf"\b(?=({_DASHED_ADDRESS}))", name)
            if any(name[i] == "-" and name[:i] in self.names for i in range(*found.span(1)))
        }

    def _is_label(self, text: str) -> bool:
        return bool(re.fullmatch(r"[\w.-]+", text)) and self(text) != text

    def _stem(self, text: str) -> str:
        """The start of a text of many short words, to be replaced as one word. Names that extend it go on doing so."""
        ends = [found.end() for found in self._parts.finditer(text)]
        stems = (text[:end] for end in ends[1:] if len(self(text)) - len(self(text[:end])) < _LONGEST_LABEL - 20)
        return next(stems, text)


def _pattern(stems: Iterable[str], false_addresses: Iterable[str]) -> re.Pattern[str]:
    def any_of(texts: Iterable[str]) -> str:
        return "|".join(map(re.escape, sorted(texts, key=lambda text: (-len(text), text))))

    dashed = rf"(?!(?:{any_of(false_addresses) or '-'})\b){_DASHED_ADDRESS}"
    whole = "|".join(filter(None, [any_of(stems), _ADDRESS_OR_UID, dashed]))
    key = rf"(?P<domain>{any_of(public.domains())}){_END}(?:/(?P<name>[\w.-]+))?"
    return re.compile(f"{key}|(?:{whole}){_END}|{WORD}")


def _is_public_key(domain: str, name: str) -> bool:
    words = re.findall(WORD, name)
    return domain not in public.OPEN_DOMAINS and all(w in public.key_words() or public.is_public(w) for w in words)


def _is_number(word: str) -> bool:
    return word.isascii() and word.isdecimal() and len(word) < 20


def _numbers(compared: set[str], staying: set[str]) -> dict[str, str]:
    """Numbers for those under Gt and Lt, in the same order among themselves and among the numbers that stay."""
    fixed = {_SMALL_NUMBERS, *(int(word) for word in staying if _is_number(word))}
    moved, last = {}, 0
    for number in sorted(fixed | set(map(int, compared))):
        last = moved[number] = number if number in fixed else min(number, last + 2)
    return {word: word.removesuffix(str(int(word))) + str(moved[int(word)]) for word in compared - staying}


def _place(word: str, is_in_name: bool) -> str:
    """Where a word sorts. Between two numbers that stay, the alias of an address or an id would show how it starts."""
    is_id = not is_in_name or not word.isalnum() or bool(re.fullmatch(r"\d{11,}", word))
    return f"a{word}" if word[0] in digits and is_id else word


def _between(low: str, high: str) -> str:
    """A short prefix such that all that starts with it sorts after `low` and before `high`."""
    stems = [*(low[:i] for i in range(len(low) + 1)), *(high[:i] for i in range(len(low) + 1, len(high)))]
    for stem in stems:
        for letter in (digits if low[0] in digits or stem.startswith(low) else "") + ascii_lowercase:
            if low < (prefix := stem + letter) < high and not high.startswith(prefix):
                return prefix
    return low


def _spellings(prefix: str, needed: int, taken: set[str]) -> Iterator[str]:
    """Aliases in ascending order, and of one length."""
    width = next(width for width in count(2) if len(_LETTERS) ** width > 2 * needed + 50)
    return (alias for letters in product(_LETTERS, repeat=width) if (alias := prefix + "".join(letters)) not in taken)
