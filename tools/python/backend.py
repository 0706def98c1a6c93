"""Lets pip install the repository itself, by building the package in api/python."""

import os

from hatchling.build import build_editable, build_sdist, build_wheel

__all__ = ["build_editable", "build_sdist", "build_wheel"]

os.chdir("api/python")  # each hook runs in a process of its own
