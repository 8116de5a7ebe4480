"""Requests generated from the OpenAPI document get no 5xx, and no answer that the document does not describe."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.library import write_config
from tests.support.models import HUB_MODELS
from tests.support.server import ROOT, Server

pytestmark = pytest.mark.slow

EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "10")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_generated_requests(tmp_path):
    # The default has a pad token and a chat template, so that generated options reach the code behind them.
    chat = {"source": {"type": "pretrained", "name": HUB_MODELS["smollm2"]}, "default": True, "preload": True}
    configs = [write_config(tmp_path, {"smollm2": chat}), ROOT / "configs/bert.yaml"]
    # Generated lengths would otherwise ask for answers of a hundred megabytes.
    with Server("--config", configs[0], "--config", configs[1], "--max-output-positions", 100_000) as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        command += ["--seed", "1", "--max-examples", EXAMPLES, "--checks", CHECKS, "--generation-database", "none"]
        command += ["--phases", os.environ.get("FUZZ_PHASES", "examples,fuzzing")]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=3000)
        print(result.stdout[-1500:])
        assert result.returncode == 0, result.stdout[-6000:] + result.stderr
        assert "failed unexpectedly" not in server.log
