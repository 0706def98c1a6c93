"""Puts the program into the wheel. Where it cannot be built, the wheel is the client alone, as VERSION+client."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

VERSION = "0.1.0"
REPOSITORY = (Path(__file__).parent / "../..").resolve()


def obstacle() -> str | None:
    """Why the program cannot be built here."""
    if os.environ.get("GRAPHLATHE_CLIENT_ONLY"):
        return "GRAPHLATHE_CLIENT_ONLY is set."
    if not (REPOSITORY / "mk/wheel.mk").exists():
        return "its C source is not here."
    if sys.platform != "linux" or not shutil.which("dpkg-query") or not shutil.which("make"):
        return "building it takes Debian's packages and make."
    probe = subprocess.run(["make", "have-wheel-packages"], cwd=REPOSITORY, capture_output=True, text=True)
    return probe.stderr.partition("\n")[0] + "." if probe.returncode else None


class Version(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        # pip hides what a build prints, but it shows the version.
        metadata["version"] = f"{VERSION}+client" if obstacle() else VERSION


class Program(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if reason := obstacle():
            self.app.display_warning(f"This is graphlathe's client, without the program: {reason}")
            return
        subprocess.run(["make", "wheel-files"], cwd=REPOSITORY, check=True, close_fds=False)  # make's jobs use some
        files = REPOSITORY / os.environ.get("BUILD", "build") / "wheel"
        build_data["tag"] = f"py3-none-manylinux_2_28_{platform.machine()}"
        build_data["pure_python"] = False
        build_data["shared_scripts"] = {str(files / "graphlathe"): "graphlathe"}
        build_data["extra_metadata"] = {str(files / "licenses"): "licenses"}
