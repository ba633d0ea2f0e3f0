"""Find the regular expressions of the package, and look for a text on which one takes more than linear time.

pyarrow's expressions are left out: its engine, RE2, is linear for any pattern.
"""

import ast
import builtins
import importlib
import random
import re
import time
from collections import defaultdict
from pathlib import Path
from re import _parser
from typing import NamedTuple

from cpu import TooSlow, cpu_limit

import amiss

PACKAGE = Path(amiss.__file__).parent
SHORT = 1000  # characters at which every text is tried
LONGER = (4000, 16_000, 64_000, 256_000)  # for the slowest. `re` is slow to interrupt, so the length grows by steps.
CAP = 2.0  # seconds. On the longest text, linear work takes up to about 0.2, and quadratic work far more.
ENDINGS = ("", "\0", "\n\0(")  # to follow the repeats, so that the match fails late
COMMON = "aZ1 .-_\n"  # stand for a class of characters, beside those that the pattern names

# The functions of `re` that take a pattern, and the position of their flags.
FLAGS_AT = {"compile": 1, "match": 2, "fullmatch": 2, "search": 2, "findall": 2, "finditer": 2, "split": 3}
FLAGS_AT |= {"sub": 4, "subn": 4}
# The methods of pandas' `.str` that take a pattern, and what each calls in `re`.
PANDAS = {"contains": "search", "extract": "search", "match": "match", "fullmatch": "fullmatch"}
PANDAS |= dict.fromkeys(("count", "findall", "extractall", "split"), "findall")
CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w", "NOT_DIGIT": r"\D", "NOT_SPACE": r"\S", "NOT_WORD": r"\W"}


class Use(NamedTuple):
    pattern: re.Pattern
    method: str  # match, fullmatch, search or findall


class Pump(NamedTuple):
    """A text of any length: a start, a piece that is repeated, and an ending."""

    start: str
    piece: str
    ending: str

    def text(self, length):
        return self.start + self.piece * (length // len(self.piece)) + self.ending


class Names(dict):
    """A module's names. A local variable, whose value is not known here, is a plain word."""

    def __missing__(self, name):
        return "word"


def uses_in_package():
    """Each pattern with each way in which it is applied, and a place where that is so."""
    trees = {file: ast.parse(file.read_text("utf-8")) for file in sorted(PACKAGE.rglob("*.py"))}
    uses, compiled = {}, {}
    for file, tree in trees.items():
        for line, pattern, method in _patterns_in(file, tree):
            place = f"{file.relative_to(PACKAGE)}:{line}"
            if method == "compile":
                compiled[pattern] = place
            else:
                uses[Use(pattern, _plain(method))] = place
    methods = _methods_of_compiled(trees)
    for pattern, place in compiled.items():
        for method in methods.get(pattern, ["findall"]):  # if its use cannot be told, the costliest
            uses[Use(pattern, method)] = place
    return uses


def _plain(method):
    """`sub`, `split` and the like walk a text as `findall` does."""
    return method if method in ("match", "fullmatch", "search") else "findall"


def _names_of(file):
    parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
    return vars(importlib.import_module(".".join(parts).removesuffix(".__init__")))


def _value(node, names):
    return eval(ast.unparse(node), {}, Names(vars(builtins) | names))


def _method_called(call):
    """What a call does with the pattern that is its first argument, or None if it takes none."""
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Attribute):
        return None
    if call.func.attr not in {*FLAGS_AT, *PANDAS, "replace"}:
        return None
    owner, name = ast.unparse(call.func.value), call.func.attr
    if owner == "re" and name in FLAGS_AT:
        return name
    if any(each.arg == "regex" and ast.unparse(each.value) == "True" for each in call.keywords):
        return "findall"
    return PANDAS.get(name) if owner.endswith(".str") and call.args else None


def _patterns_in(file, tree):
    for call in ast.walk(tree):
        method = _method_called(call)
        if method is None:
            continue
        flags = [each.value for each in call.keywords if each.arg == "flags"]
        if ast.unparse(call.func.value) == "re":
            flags += call.args[FLAGS_AT[method] :]
        for names in _scopes(call, tree, _names_of(file)):
            flag = _value(flags[0], names) if flags else 0
            yield call.lineno, re.compile(_value(call.args[0], names), flag), method


def _scopes(call, tree, names):
    """The names that a call sees: once for each turn of a comprehension around it that runs over constants."""
    used = {each.id for each in ast.walk(call.args[0]) if isinstance(each, ast.Name)}
    for node in ast.walk(tree) if used - names.keys() else ():
        for loop in getattr(node, "generators", ()):
            targets = [each.id for each in ast.walk(loop.target) if isinstance(each, ast.Name)]
            needed = {each.id for each in ast.walk(loop.iter) if isinstance(each, ast.Name)}
            if used & set(targets) and needed <= names.keys() and call in ast.walk(node):
                turns = [each if targets[1:] else [each] for each in _value(loop.iter, names)]
                return [names | dict(zip(targets, each, strict=True)) for each in turns]
    return [names]


def _methods_of_compiled(trees):
    """How each compiled pattern is applied, from expressions such as `WORD.findall` and `BY_MARK[mark].match`."""
    methods = defaultdict(set)
    for file, tree in trees.items():
        for node in ast.walk(tree):
            if not isinstance(node, ast.Attribute) or node.attr not in FLAGS_AT:
                continue
            constant = re.fullmatch(r"((?:\w+\.)?[A-Z_]+)(\[\w+\])?", ast.unparse(node.value))
            if constant:
                value = _value(ast.parse(constant[1]), _names_of(file))
                for pattern in value.values() if isinstance(value, dict) else [value]:
                    methods[pattern].add(_plain(node.attr))
    return {pattern: sorted(found) for pattern, found in methods.items()}


class Writer:
    """Writes random texts that follow a pattern, as lists of pieces."""

    def __init__(self, pattern):
        self.tree = _parser.parse(pattern.pattern, pattern.flags)
        named = {chr(int(code)) for code in re.findall(r"LITERAL, (\d+)", repr(self.tree))}
        self.alphabet = sorted({each for each in named if not each.isalpha()} | set(COMMON))
        self.rng = random.Random(0)
        self.members = {}

    def pieces(self, nodes):
        pieces, in_word = [], False
        for kind, content in nodes:
            is_letter = kind.name == "LITERAL" and chr(content).isalpha()
            if is_letter and in_word:
                pieces[-1] += chr(content)
            else:
                pieces += self._pieces_of(kind.name, content)
            in_word = is_letter
        return pieces

    def _pieces_of(self, kind, content):
        if kind == "LITERAL":
            return [chr(content)]
        if kind in ("IN", "ANY", "NOT_LITERAL"):
            return [self.rng.choice(self._members(kind, content))]
        if kind == "BRANCH":
            return self.pieces(self.rng.choice(content[1]))
        if kind == "SUBPATTERN":
            return self.pieces(content[-1])
        if kind == "ATOMIC_GROUP":
            return self.pieces(content)
        if kind in ("ASSERT", "ASSERT_NOT"):
            return self.pieces(content[1]) if self.rng.random() < 0.5 else []
        if kind.endswith("_REPEAT"):
            least, most, body = content
            turns = self.rng.randint(least, min(most, max(least, 1)))
            return [piece for _ in range(turns) for piece in self.pieces(body)]
        return []  # an anchor

    def _members(self, kind, content):
        """Some characters of a class."""
        if kind != "IN":
            return [each for each in self.alphabet if ord(each) != (content or ord("\n"))]
        if id(content) not in self.members:
            written, candidates = "", list(self.alphabet)
            for part, value in content:
                if part.name == "NEGATE":
                    written += "^"
                elif part.name == "CATEGORY":
                    written += CATEGORIES[value.name.removeprefix("CATEGORY_")]
                else:
                    ends = [chr(each) for each in (value if part.name == "RANGE" else [value])]
                    written += "-".join(map(re.escape, ends))
                    candidates.append(ends[0])
            self.members[id(content)] = re.findall(f"[{written}]", "".join(candidates)) or ["~"]
        return self.members[id(content)]


def pumps_of(pattern, count):
    """Texts that follow the pattern for a while, and then repeat a stretch of it."""
    writer, pumps = Writer(pattern), []
    rng = writer.rng
    for _ in range(count):
        pieces = writer.pieces(writer.tree) or [" "]
        start = rng.choice([0, rng.randrange(len(pieces)), rng.randrange(len(pieces))])
        size = rng.choice([1, 1, 2, rng.randint(1, len(pieces))])
        pumps.append(Pump("".join(pieces[:start]), "".join(pieces[start : start + size]), rng.choice(ENDINGS)))
    return list(dict.fromkeys(pumps))


def _seconds(use, text):
    if isinstance(use.pattern.pattern, bytes):
        text = text.encode("latin-1", "replace")
    started = time.thread_time()
    getattr(use.pattern, use.method)(text)
    return time.thread_time() - started


def slow_text(use, cap=CAP):
    """A pump on which the pattern takes more than the cap, or None.

    Times on short texts only choose which are tried long, so noise in them cannot fail a linear pattern.
    """
    if not set("*+{") & set(str(use.pattern.pattern)):  # it repeats nothing
        return None
    count = min(1500, 100 + 8 * len(use.pattern.pattern))  # a longer pattern has more places to repeat
    pumps, seconds = pumps_of(use.pattern, count), {}
    try:
        for pump in pumps:
            with cpu_limit(cap):
                seconds[pump] = _seconds(use, pump.text(SHORT))
        for pump in sorted(seconds, key=seconds.get)[-2:]:
            with cpu_limit(cap):
                for length in LONGER:
                    _seconds(use, pump.text(length))
    except TooSlow:
        return pump
    return None
