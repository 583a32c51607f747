"""What the tests of PO and XLIFF files share."""

import json
import tempfile
from pathlib import Path

import polib
from scripted import Scripted

from cubemt import translate_document

HEADER = 'msgid ""\nmsgstr ""\n"Language: {}\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n\n'


def backwards(text):
    return " ".join(reversed(text.split()))


def translated(name, content, translator=None, **options):
    """Return the output's bytes, and the report."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        report = translate_document(translator or Scripted(), path, Path(folder, "out"), **options)
        return Path(folder, "out").read_bytes(), report


def entry(msgid, plural=None, flags=""):
    text = f"#, {flags}\n" if flags else ""
    text += f"msgid {json.dumps(msgid, ensure_ascii=False)}\n"
    if plural is None:
        return f'{text}msgstr ""\n\n'
    text += f"msgid_plural {json.dumps(plural, ensure_ascii=False)}\n"
    return f'{text}msgstr[0] ""\nmsgstr[1] ""\n\n'


def catalogue(entries, translator=None, language="", **options):
    """Translate a catalogue, and read the result with another parser."""
    output, _ = translated("a.po", HEADER.format(language) + entries, translator, **options)
    return polib.pofile(output.decode())


def message(msgid, translator=None, flags=""):
    return catalogue(entry(msgid, flags=flags), translator)[0].msgstr
