"""An app for the Chat screen. It sends its first word, and the rest once the file in CHAT_GO exists."""

import os
import time
from pathlib import Path

import mlflow


@mlflow.trace(span_type="RETRIEVER")
def look_up(text):
    return [{"page_content": "Returns take <b>30</b> days."}]


def reply(messages):
    if "break" in messages[-1]["content"]:
        raise RuntimeError("The index is away.")
    if messages[-1]["content"] == "Again":
        look_up("Again")
    yield "Well, "
    while not Path(os.environ["CHAT_GO"]).exists():
        time.sleep(0.05)
    yield f"that makes **{len(messages)}**. <b>Raw</b> :red[text]"
