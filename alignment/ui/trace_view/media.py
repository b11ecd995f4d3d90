"""Attachments as HTML. Their bytes are part of the page, so the browser fetches nothing."""

import base64
import mimetypes
import re
from collections.abc import Iterable
from html import escape

from alignment.domain.case import Case
from alignment.domain.digest import digest
from alignment.domain.reader import IMAGE_TYPES, Attachment, attachments_in, values_of
from alignment.errors import SamepageError

_PLACE = re.compile(r'<figure data-file="(\w+)"( data-main)?>([^<]*)</figure>')
_AUDIO_TYPE = re.compile(r"audio/[\w.-]+")


def attachment_html(attachment: Attachment, *, main: bool) -> str:
    """Return a placeholder for `with_attachments` to fill. Text is escaped, so it cannot pass for one."""
    mark = escape(str(attachment))
    return f'<figure data-file="{digest(attachment.source)}"{" data-main" * main}>{mark}</figure>'


def with_attachments(html: str, cases: Iterable[Case]) -> str:
    """Fill the placeholders. Steps repeat the request, so there a file is drawn only if it is new."""
    if not (places := _PLACE.findall(html)):
        return html
    files = {
        digest(attachment.source): (attachment, case)
        for case in cases
        for attachment in attachments_in(list(values_of(case).values()))
    }
    drawn = {key for key, is_main, _ in places if is_main}

    def fill(place: re.Match[str]) -> str:
        key, is_main, mark = place.groups()
        if key not in files or (key in drawn and not is_main):
            return f'<p class="t-absent">{mark}</p>'
        drawn.add(key)
        return _drawn(*files[key])

    return _PLACE.sub(fill, html)


def _drawn(attachment: Attachment, case: Case) -> str:
    try:
        media_type, content = attachment.load(case.download)
    except SamepageError as error:
        return f'<p class="t-missing">{escape(str(attachment))} {escape(str(error))}</p>'
    encoded, name = base64.b64encode(content).decode(), escape(attachment.name)
    if media_type in (*IMAGE_TYPES, "image/svg+xml", "image/bmp", "image/avif"):
        # In an <img>, an SVG runs no script and loads nothing.
        source = f"data:{media_type};base64,{encoded}"
        return f'<img class="t-image" tabindex="0" alt="{name or "Attached image"}" src="{source}"/>'
    if _AUDIO_TYPE.fullmatch(media_type):
        return f'<audio class="t-audio" controls src="data:{media_type};base64,{encoded}"></audio>'
    is_pdf = media_type == "application/pdf"
    # The name ends as its type says, whatever the trace calls it.
    file_name = f"attachment{mimetypes.guess_extension(media_type) or '.bin'}"
    source = f"data:{media_type if is_pdf else 'application/octet-stream'};base64,{encoded}"
    title = name or f"the attached {'PDF' if is_pdf else attachment.kind}"
    return (
        f'<a class="t-file" download="{file_name}" href="{source}">Open <bdi>{title}</bdi>'
        f'<span class="t-note">{max(len(content) // 1000, 1):,} KB</span></a>'
    )
