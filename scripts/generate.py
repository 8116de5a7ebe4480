"""`make generate`: write the files that are derived from the schemas."""

import json
from pathlib import Path

from scripts import client_types
from tokserve.api import create_app
from tokserve.settings import Settings

ROOT = Path(__file__).parents[1]


def openapi_document():
    return json.dumps(create_app(Settings()).openapi(), indent=2, ensure_ascii=False) + "\n"


FILES = {ROOT / "openapi.json": openapi_document, ROOT / "app/tokserve/client/types.py": client_types.source}

if __name__ == "__main__":
    for path, generate in FILES.items():
        path.write_text(generate(), encoding="utf-8", newline="\n")
