"""Imports point down the table in docs/architecture.md."""

import re
from pathlib import Path

import cubemt


def test_imports_point_one_way():
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text()
    rows = re.findall(r"^\| (`.*?`) \|", page.partition("## Design")[0], re.M)
    depths = {name: at for at, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row)}
    root = Path(cubemt.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        if not own.startswith("__"):
            for other in re.findall(r"^\s*(?:from|import) cubemt\.(\w+)", path.read_text(), re.M):
                assert other == own or depths[other] > depths[own], f"{path} imports {other}"
