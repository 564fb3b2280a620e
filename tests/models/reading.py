"""Finds the labels in a conversation of any format, and measures its text.

Every text of a played script starts with a label of its own, such as `result-12:`, and every
picture has its label's number as its colour. So a test can tell where anything came from.
"""

import base64
import io
import json
import re

from PIL import Image

from provider_rules import CALLS, RESULTS, nested_parts, parts, pictures

LABEL = re.compile(r"(?:said|bot|post|aside|thought|input|result|document|summary)-\d+:")


def labelled_picture(number):
    content = io.BytesIO()
    Image.new("RGB", (4, 4), (number // 256, number % 256, 0)).save(content, "png")
    return content.getvalue()


def labels_in(value):
    return set(LABEL.findall(json.dumps(value)))


def labels(conversation):
    """The labels in every field, every picture and every encoded document."""
    found = labels_in(conversation) | labels_in(_documents(conversation))
    for picture in pictures(conversation):
        # A torn picture raises here.
        image = Image.open(io.BytesIO(base64.b64decode(picture.base64))).convert("RGB")
        high, low, _ = image.getpixel((0, 0))
        found.add(f"picture-{high * 256 + low}:")
    return found


def text_chars(conversation):
    """Counts what `maxChars` limits: text, documents, and tools' arguments and results."""
    texts = _documents(conversation)
    for part in nested_parts(parts(conversation)):
        fields = part.fields
        if part.kind in CALLS:
            arguments = fields.get("function", fields).get("arguments")
            texts.append(arguments or _compact(fields.get("input")))
        elif part.kind in RESULTS:
            texts.append(_plain_result(fields.get("content", fields.get("output"))))
        elif part.kind != "reasoning":
            texts.append(fields.get("text", ""))
    return sum(map(len, texts))


def _plain_result(output):
    """A result's text, unless it is made of parts, which are counted one by one."""
    if isinstance(output, dict) and output["type"] != "content":
        value = output.get("value", "")
        return value if isinstance(value, str) else _compact(value)
    return output if isinstance(output, str) else ""


def _documents(conversation):
    found = []
    for part in nested_parts(parts(conversation)):
        fields = part.fields
        if part.kind == "document":
            found.append(fields["source"].get("data", ""))
        elif part.kind == "input_file" or fields.get("mediaType") == "text/plain":
            data = fields.get("file_data", fields.get("data"))
            data = data["data"] if isinstance(data, dict) else data
            found.append(base64.b64decode(data.rpartition(",")[2], validate=True).decode())
    return found


def _compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
