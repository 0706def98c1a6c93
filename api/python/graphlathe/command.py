"""graphlathe-submit: one job from a pipeline step, with the exit codes of `graphlathe optimize`."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from .client import DEFAULT_URL, Client
from .errors import GraphlatheError, InputError, Json, VerificationError
from .progress import printable


def _option(text: str) -> tuple[str, str | Path]:
    name, equals, value = text.partition("=")
    if not equals or name in ("model", "samples", "weights", "timeout"):
        raise argparse.ArgumentTypeError(f"{text!r} is not an option's NAME=VALUE")
    return name, Path(value[1:]) if value.startswith("@") else value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="graphlathe-submit",
        description="Has a graphlathe service optimise a model. A token is read from GRAPHLATHE_TOKEN.",
        epilog="Exit code: 0 done, 1 the result differed, 2 bad usage or input, 3 below require, 4 the service failed.",
    )
    parser.add_argument("model", metavar="IN", help="a model, whose external data goes with it, or a folder")
    parser.add_argument("output", metavar="OUT", help="where the result goes; it may be IN")
    parser.add_argument("options", metavar="NAME=VALUE", nargs="*", type=_option, help="options; a VALUE may be @FILE")
    parser.add_argument("--server", metavar="URL", help=f"default: GRAPHLATHE_SERVER, or else {DEFAULT_URL}")
    parser.add_argument("--samples", metavar="PATH", action="append", help="real inputs: an .npz file, or a folder")
    parser.add_argument("--weights", metavar="FILE.npz", help="arrays for edits")
    parser.add_argument("--report", metavar="FILE", type=Path, help="write the report there, as JSON")
    parser.add_argument("--timeout", metavar="SECONDS", type=float, help="stop waiting after this long")
    return parser


def _exit_code(error: Exception) -> int:
    if isinstance(error, VerificationError):
        return 1 if error.code == "differs" else 3
    return 2 if isinstance(error, InputError | FileNotFoundError | PermissionError | UnicodeError) else 4


def _save_report(path: Path | None, report: Json | None) -> None:
    if path and report:
        path.write_text(json.dumps(report, indent=2) + "\n")


def _submit(given: argparse.Namespace) -> str:
    if given.report and given.report.resolve() in (Path(given.model).resolve(), Path(given.output).resolve()):
        raise InputError(f"--report would replace the model {given.report}; choose another name")
    client = Client(given.server)
    try:
        result = client.optimize(
            given.model, samples=given.samples, weights=given.weights, timeout=given.timeout, **dict(given.options)
        ).save(given.output)
    except GraphlatheError as error:
        _save_report(given.report, error.report)
        raise
    _save_report(given.report, result.report)
    before, after = (result.report[side]["nodes"] for side in ("before", "after"))
    return f"{before} -> {after} nodes, {result.status}; job {result.job_id}"


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        print(_submit(_parser().parse_intermixed_args(arguments)))
    except (GraphlatheError, OSError, UnicodeError) as error:
        print(f"graphlathe-submit: {printable(str(error))}", file=sys.stderr)
        return _exit_code(error)
    return 0
