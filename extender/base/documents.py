"""Reads users' YAML and JSON files, and words what is wrong with them."""

import io
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pydantic
import yaml
from pydantic.alias_generators import to_camel

from extender.base.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_SETTINGS_BYTES = 2**26  # of a file that holds no cluster
MAX_ALIASED_BYTES = 2**24
MAX_DEPTH = 100

_BYTES_OF_A_VALUE = 16  # besides its text
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_BLANKS = re.compile(r"[ \t\r\n]*")
# Web pages and word processors use these for spaces. YAML takes them for letters, and so reads another structure.
_FALSE_SPACE = "[\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
_IN_A_WORD = re.compile(rf"(?:-*|[\w./-]+:)({_FALSE_SPACE})")
_IN_A_LINE = re.compile(rf"(?:^[ -]*(?=\t)|(?:^|[]:,}}\"'|>-]) *(?!\t))(\t|{_FALSE_SPACE})")


class Model(pydantic.BaseModel):
    """A section of a user's file: camelCase keys, none unknown."""

    model_config = pydantic.ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if value is not None or key not in known}


M = TypeVar("M", bound=Model)


class _TextLoader(yaml.CSafeLoader):
    """Leaves scalars as typed, for the schema to convert: the label `1.10` must not become 1.1."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _check_keys(node)
        return super().construct_document(node)


def _check_keys(node: yaml.Node) -> None:
    """A manifest may repeat a key, as charts do, and the last wins as in kubectl. Two kinds mean two objects."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item)
    elif isinstance(node, yaml.MappingNode):
        is_manifest, seen = any(key.value in ("metadata", "items") for key, _ in node.value), set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and (key.value == "kind" if is_manifest else key.value != "<<"):
                if key.value in seen:
                    problem = f"the key {key.value!r} appears twice (is a --- line missing?)"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
            if not is_manifest:
                _check_keys(value)


def _stray(character: str, line: int) -> ValueError:
    name = "a tab" if character == "\t" else f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
    return ValueError(f"line {line}: found {name} where only plain spaces may be; replace it")


def _check_spaces(event: yaml.ScalarEvent, key: yaml.Event | None) -> None:
    """What follows a key on its line is somebody's text, and may hold anything."""
    line = event.start_mark.line  # type: ignore[union-attr]
    is_text = event.style or (isinstance(key, yaml.ScalarEvent) and key.end_mark.line == line)  # type: ignore[union-attr]
    if not is_text and (found := _IN_A_WORD.match(event.value)):
        raise _stray(found[1], line + 1)


def _check_events(source: bytes | str) -> None:
    """Refuse false spaces; and deep nesting and alias bombs, before anything recursive meets them."""
    size = aliased = 0  # in bytes, with the aliases spelled out
    opened: list[tuple[yaml.CollectionStartEvent, int]] = []
    anchor_sizes: dict[str | None, int] = {}
    previous = None
    for event in yaml.parse(source, _TextLoader):
        if isinstance(event, yaml.ScalarEvent):
            anchor_sizes[event.anchor] = _BYTES_OF_A_VALUE + len(event.value)
            size += anchor_sizes[event.anchor]
            if not event.value.isascii():
                _check_spaces(event, None if opened and opened[-1][0].flow_style else previous)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event, size))
            size += _BYTES_OF_A_VALUE
            if len(opened) > MAX_DEPTH:
                raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            start, before = opened.pop()
            anchor_sizes[start.anchor] = size - before
        elif isinstance(event, yaml.AliasEvent):
            if any(start.anchor == event.anchor for start, _ in opened):
                raise ValueError(f"the anchor &{event.anchor} refers to itself")
            size += anchor_sizes.get(event.anchor, 0)
            aliased += anchor_sizes.get(event.anchor, 0)
            if aliased > MAX_ALIASED_BYTES:
                raise ValueError(f"aliases expand to more than the limit of {MAX_ALIASED_BYTES // 2**20} MiB")
        previous = event


def _lines(source: bytes) -> list[str]:
    return _LINE_BREAK.split(source.decode(json.detect_encoding(source), "replace"))


def _yaml_error(error: yaml.MarkedYAMLError, source: bytes) -> ValueError:
    if not (mark := error.problem_mark):
        return ValueError(f"not valid YAML: {error.problem}")
    lines = _lines(source)[: mark.line + 1]
    # The parser may stumble only on the line after the cause.
    before = next((at for at in reversed(range(mark.line)) if lines[at].strip(" ")), mark.line)
    for at in (mark.line, before, (error.context_mark or mark).line):
        if at < len(lines) and (found := _IN_A_LINE.search(lines[at])):
            return _stray(found[1], at + 1)
    place = f"line {mark.line + 1}, column {mark.column + 1}"
    if "cannot start any token" in str(error.problem) and (rest := "".join(lines[mark.line :])[mark.column :]):
        return ValueError(f"{place}: not valid YAML: a value cannot start with {rest[0]!r}; quote it or remove it")
    return ValueError(f"{place}: not valid YAML: {error.problem} {error.context or ''}".strip())


def parse_yaml(source: bytes | str) -> list[Any]:
    """The non-empty documents of a YAML stream. Raises ValueError."""
    source = source.encode() if isinstance(source, str) else source
    try:
        _check_events(source)
        return [document for document in yaml.load_all(source, _TextLoader) if document is not None]
    except yaml.MarkedYAMLError as error:
        raise _yaml_error(error, source) from None
    except yaml.reader.ReaderError as error:
        is_control = "control" in error.reason
        problem = f"found the control character U+{error.character:04X}" if is_control else "expected text in UTF-8"
        raise ValueError(f"line {len(_lines(source[: error.position]))}: {problem}") from None


def _parse_json(source: bytes) -> Iterator[Any]:
    """`kubectl get -o json >> file` leaves several documents in a row."""
    text, end = source.decode(json.detect_encoding(source)).rstrip(), 0
    try:
        while end < len(text):
            document, end = json.JSONDecoder().raw_decode(text, _BLANKS.match(text, end).end())  # type: ignore[union-attr]
            yield document
    except json.JSONDecodeError as error:
        if re.match(_FALSE_SPACE, character := text[error.pos : error.pos + 1]):
            raise _stray(character, error.lineno) from None
        raise ValueError(f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}") from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns what can go wrong with a file into a message that names it."""
    try:
        yield
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    except MemoryError:
        raise InputError(f"{path}: too large for the memory that this process may use") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: expected text in UTF-8") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def read_bytes(path: Path, limit: int = MAX_SETTINGS_BYTES) -> bytes:
    """Raises OSError and ValueError. A pipe does not tell its size, so what arrives is counted."""
    stated, content = path.stat().st_size, io.BytesIO()
    with path.open("rb") as file:
        while max(stated, content.tell()) <= limit:
            if not content.write(file.read(2**20)):
                return content.getvalue()
    raise ValueError(f"larger than the limit of {limit // 2**20} MiB")


def read_documents(path: Path, limit: int = MAX_FILE_BYTES) -> list[Any]:
    with reading(path):
        source = read_bytes(path, limit)
        return list(_parse_json(source)) if path.suffix.lower() == ".json" else parse_yaml(source)


def read_document(path: Path) -> Any:
    documents = read_documents(path, MAX_SETTINGS_BYTES)
    if len(documents) > 1:
        raise InputError(f"{path}: expected one document, found {len(documents)}; manifests go after --cluster")
    return documents[0] if documents else {}


def validated(document: Any, model: type[M], path: Path) -> M:
    try:
        return model.model_validate(document)
    except pydantic.ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None


def read_model(path: Path, model: type[M]) -> M:
    return validated(read_document(path), model, path)


def describe(error: pydantic.ValidationError) -> str:
    """Each fault as `key.path: what was expected`."""
    errors = []
    for problem in error.errors()[:10]:
        steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"]]
        key = "".join(steps).removeprefix(".").removesuffix(".[key]")
        found = f", got {problem['input']!r:.60}"
        text = {
            "extra_forbidden": "unknown key",
            "missing": "this key is required",
            "value_error": problem["msg"].removeprefix("Value error, "),
            "model_type": "expected a mapping" + found,
            "dict_type": "expected a mapping" + found,
            "tuple_type": "expected a list" + found,
        }.get(problem["type"], problem["msg"].replace("Input should be", "expected") + found)
        errors.append(f"{key}: {text}" if key else text)
    return "; ".join(errors)
