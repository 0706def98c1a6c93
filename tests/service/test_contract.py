"""api/openapi.yaml against the daemon that it describes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml
from support.program import ROOT

from service.samples import TOKENS, numbered, tenants

CONTRACT = ROOT / "api/openapi.yaml"


def test_the_served_contract_is_the_file_and_has_every_route(daemon):
    contract = yaml.safe_load(CONTRACT.read_text())
    assert daemon.get("/openapi.json").json() == contract
    routes = re.findall(r'\{"([A-Z]+)", +"(/[^"]*)"', (ROOT / "server/http/routes.c").read_text())
    described = {(method.upper(), path) for path, item in contract["paths"].items() for method in item}
    assert {route for route in described if route[0] != "PARAMETERS"} <= set(routes)
    assert set(routes) - {("GET", "/"), ("GET", "/assets/{file}")} <= described


def test_schemathesis_finds_nothing(local, token_file, tmp_path):
    """GRAPHLATHE_EXAMPLES=200 searches harder."""
    with local.daemon("--token-file", token_file) as daemon:
        red, _ = tenants(daemon)
        job = red.finished(red.submit(numbered(1)))["id"]
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "--config-file",
            Path(__file__).with_name("schemathesis.toml"),
        ]
        command += ["run", CONTRACT, "--url", daemon.url, "-H", f"Authorization: Bearer {TOKENS['red']}"]
        command += ["--seed", "1", "--max-examples", os.environ.get("GRAPHLATHE_EXAMPLES", "5")]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"JOB": job}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-20000:] + done.stderr
