"""Finding images, PDFs, audio and other files in a value: MLflow's attachments, base64, and addresses."""

import ast
import base64
import mimetypes
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any
from urllib.parse import parse_qs

from alignment.domain.reader.values import children, is_empty, parsed, walk, word
from alignment.errors import SamepageError

MAX_BYTES = 20_000_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # What browsers and models all take.

_UNKNOWN = "application/octet-stream"
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]",
    "audio/ogg": rb"OggS",
    "audio/flac": rb"fLaC",
}
_SCHEME = "mlflow-attachment://"
_REFERENCE = re.compile(_SCHEME + r"([0-9a-f-]{36})\?([\w%=&.+-]*\w)")
_DATA_URI = re.compile(r"data:([\w.+/-]+)(?:;[\w=.-]+)*;base64,")
_BASE64 = re.compile(r"[\w+/\r\n-]+={0,2}\s*", re.ASCII)
# A short data URI in a text is an icon in someone's code, and is better read as code.
_IN_TEXT = re.compile(
    f"{_REFERENCE.pattern}|data:(?:image/(?:png|jpe?g|gif|webp)|application/pdf|audio/[\\w.-]+);base64,"
    r"[A-Za-z0-9+/]{80,}={0,2}"
)
_LEFT_OUT = re.compile(r"\[Attachment (?:too large|not stored): [^]]*\]")  # What MLflow stores in its place.
_SHORTEST_FILE = 40

_GEMINI_KEYS = {"inline_data", "inlineData", "file_data", "fileData"}
_BESIDE_GEMINI_DATA = {"thought_signature", "thoughtSignature", "media_resolution", "video_metadata"}
_ONLY_OF_APIS = ("image_url", "input_image", "input_audio", "input_file", "image-url", "audio-url")
# The words of a message's part that is a file, in all the formats that `formats` reads.
_KINDS = {
    **dict.fromkeys(["image", "image_url", "input_image", "image-url", "b64_json"], "image/*"),
    **dict.fromkeys(["audio", "input_audio", "audio-url"], "audio/*"),
    **dict.fromkeys(["video", "video_url", "video-url"], "video/*"),
    **dict.fromkeys(["file", "input_file", "document", "document-url", "binary", "blob", "uri"], _UNKNOWN),
    **dict.fromkeys(_GEMINI_KEYS, _UNKNOWN),
}
_ADDRESS_KEYS = {"url", "uri", "image_url", "file_url", "file_uri", "fileUri", "file_id", "path"}
_DATA_KEYS = {"data", "bytes", "base64", "file_data", "content", "image", "audio", "b64_json"}
_BARE_BASE64_KEYS = ("data", "bytes", "b64_json")  # Under any other key, MLflow took a data URI.
_TYPE_KEYS = ("media_type", "mime_type", "mimeType", "mediaType", "image_mimetype", "_media_type")
_NAME_KEYS = ("filename", "name", "title", "display_name")
_PART_KEYS = {*_ADDRESS_KEYS, *_DATA_KEYS, *_TYPE_KEYS, *_NAME_KEYS, *_KINDS} | {
    *("type", "kind", "block_type", "source", "source_type", "format", "detail", "modality", "s3Location"),
    *("cache_control", "citations", "enabled", "identifier", "_identifier", "force_download", "id"),
}
_MOST_VALUES = 60


@dataclass(frozen=True)
class Attachment:
    """A file in a trace. `source` is MLflow's reference to it, its encoded bytes, or an outside address."""

    media_type: str
    source: str = field(repr=False)
    name: str = ""
    is_outside: bool = False

    @property
    def kind(self) -> str:
        family = self.media_type.partition("/")[0]
        if family in ("image", "audio", "video"):
            return family
        return "PDF" if self.media_type == "application/pdf" else "file"

    def __str__(self) -> str:
        return f"[Attached {self.kind}{f': {self.name}' if self.name else ''}]"

    def load(self, download: Callable[[str, str], bytes] | None) -> tuple[str, bytes]:
        """Return its media type and bytes.

        `download` takes an attachment's id, and the trace that it names.
        """
        if self.is_outside:
            raise SamepageError(
                f"The trace holds only the address of this {self.kind}, which Samepage does not fetch: "
                f"{self.source[:300]}"
            )
        if _LEFT_OUT.fullmatch(self.source):
            raise SamepageError(f"MLflow did not store this {self.kind}. {self.source}")
        if reference := _REFERENCE.fullmatch(self.source):
            self._check_size(int(size) if (size := _query(reference, "size")).isdecimal() else 0)
            if download is None:
                raise SamepageError(f"This {self.kind} is kept in MLflow, and is not in this copy.")
            content = download(reference[1], _query(reference, "trace_id"))
        elif not (content := _decoded(self.source)):
            raise SamepageError(f"This {self.kind} is damaged: it is not valid base64.")
        self._check_size(len(content))
        return _type_of(content) or self.media_type, content

    def _check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise SamepageError(
                f"This {self.kind} has {size / 1e6:.0f} MB, over the {MAX_BYTES // 10**6} allowed."
            )


def attachment_of(value: Any) -> Attachment | None:
    """Return the file that a text, or a part of a message, is as a whole."""
    if isinstance(value, str):
        return _of_text(value)
    return _of_part(value) if isinstance(value, dict) else value if isinstance(value, Attachment) else None


def split_text(text: str) -> list[str | Attachment]:
    """Cut a text at the files that stand in it, as an image does in Markdown."""
    if whole := _of_text(text):
        return [whole]
    pieces: list[str | Attachment] = []
    start = 0
    for found in _IN_TEXT.finditer(text) if _SCHEME in text or ";base64," in text else ():
        pieces += [text[start : found.start()], _of_text(found[0]) or found[0]]
        start = found.end()
    return [piece for piece in (*pieces, text[start:]) if piece] if pieces else [text]


def attachments_in(value: Any) -> Iterator[Attachment]:
    """Yield every file in a value, in order. One that is there twice comes twice."""
    waiting = [value]
    while waiting:
        item = parsed(waiting.pop())
        if isinstance(item, str):
            if len(item) >= _SHORTEST_FILE or item.startswith(("data:", "[")):  # Most texts can hold none.
                yield from (piece for piece in split_text(item) if isinstance(piece, Attachment))
        elif found := attachment_of(item):
            yield found
        elif item:
            waiting += reversed(children(item))


def marked(value: Any, mark: Callable[[Attachment], str] = str) -> Any:
    """Return the value with a mark in the place of each file. One that has none is returned as it is."""
    if not any(attachments_in(value)):
        return value
    value = parsed(value)
    if isinstance(value, str):
        return "".join(piece if isinstance(piece, str) else mark(piece) for piece in split_text(value))
    if found := attachment_of(value):
        return mark(found)
    if isinstance(value, dict):
        return {key: marked(item, mark) for key, item in value.items()}
    return [marked(item, mark) for item in value]


def with_files(value: Any, download: Callable[[str, str], bytes], key: str = "") -> Any:
    """Return the value as it was before MLflow put references in the place of its files."""
    if isinstance(value, dict):
        return {name: with_files(item, download, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_files(item, download) for item in value]
    if not (isinstance(value, str) and _REFERENCE.fullmatch(value) and (found := _of_text(value))):
        return value
    media_type, content = found.load(download)
    encoded = base64.b64encode(content).decode()
    return encoded if key in _BARE_BASE64_KEYS else f"data:{media_type};base64,{encoded}"


def _of_text(text: str) -> Attachment | None:
    if text.startswith(_SCHEME) and (reference := _REFERENCE.fullmatch(text)):
        return Attachment(_query(reference, "content_type") or _UNKNOWN, text)
    if (head := _DATA_URI.match(text)) and _BASE64.fullmatch(text, head.end()):
        return Attachment(head[1].lower(), text[head.end() :])
    if _LEFT_OUT.fullmatch(text):
        return Attachment(_UNKNOWN, text)
    if len(text) < _SHORTEST_FILE:
        return None
    if _is_bytes_literal(text):
        media_type = _type_of(_decoded(text))
    else:
        media_type = _type_of(_decoded(text[:16])) if _BASE64.fullmatch(text) else None
    return Attachment(media_type, text) if media_type else None


def _of_part(part: Mapping[Any, Any]) -> Attachment | None:
    """Return the file that a message's part is. A record with other keys, as a search result has, is none."""
    named = word(part, "type") or word(part, "block_type") or word(part, "kind")
    if named not in _KINDS and _KINDS.keys().isdisjoint(part):
        return None
    filled = [key for key, item in part.items() if not is_empty(item)]
    gemini_key = next((key for key in filled if key in _GEMINI_KEYS), None)
    if gemini_key and len(filled) > 1 and set(filled) <= _GEMINI_KEYS | _BESIDE_GEMINI_DATA:
        return _of_part({gemini_key: part[gemini_key]}) if isinstance(part[gemini_key], dict) else None
    is_keyed = not named and len(filled) == 1 and isinstance(part[filled[0]], dict)
    if not (kind := _KINDS.get(filled[0] if is_keyed else named)):
        return None
    values = list(islice(walk(part), _MOST_VALUES))
    pairs = [pair for each in values if isinstance(each, dict) for pair in each.items()]
    is_unusual = len(values) == _MOST_VALUES or any(k not in _PART_KEYS and not is_empty(v) for k, v in pairs)
    if is_unusual and named not in _ONLY_OF_APIS:
        return None
    texts = {key: item for key, item in pairs if isinstance(item, str) and item}
    name = next((texts[key] for key in _NAME_KEYS if key in texts), "")
    declared = next((texts[key] for key in _TYPE_KEYS if key in texts), None)
    media_type = declared or mimetypes.guess_type(f"file.{texts.get('format', '')}")[0]
    sources = {key: text for key, text in texts.items() if key in _ADDRESS_KEYS | _DATA_KEYS}
    if found := next(filter(None, map(_of_text, sources.values())), None):
        return replace(found, name=name)
    data = next((text for key, text in sources.items() if key in _DATA_KEYS), None)
    if data:
        is_plain = "text" in (texts.get("type"), texts.get("source_type"))
        is_declared = kind != _UNKNOWN or "base64" in texts.values()
        is_encoded = is_declared or _is_bytes_literal(data) or _BASE64.fullmatch(data)
        return Attachment(media_type, data, name) if media_type and is_encoded and not is_plain else None
    # `{"image": {"url": …}}` and `{"type": "file", "path": …}` are also how apps describe their own things.
    is_of_an_api = named not in ("", "file", "document") or "source" in part or declared or "file_id" in texts
    if is_of_an_api or (is_keyed and texts.keys() >= {"format", "uri"}):
        return next((Attachment(media_type or kind, text, name, True) for text in sources.values()), None)
    return None


def _query(reference: re.Match[str], key: str) -> str:
    return parse_qs(reference[2]).get(key, [""])[0]


def _is_bytes_literal(text: str) -> bool:
    # MLflow stores the bytes that Bedrock, Gemini and Pydantic AI are given as Python writes them.
    return text.startswith(("b'", 'b"')) and text.endswith(text[1])


def _decoded(text: str) -> bytes:
    """Return the bytes, or none where the text cannot be decoded."""
    try:
        if _is_bytes_literal(text):
            content = ast.literal_eval(text)
            if not isinstance(content, bytes):
                return b""
            if not _BASE64.fullmatch(text := content.decode("latin-1")):  # LlamaIndex's bytes are base64.
                return content
        return base64.urlsafe_b64decode(text + "==") if _BASE64.fullmatch(text) else b""
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return b""


def _type_of(content: bytes) -> str | None:
    return next((name for name, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL)), None)
