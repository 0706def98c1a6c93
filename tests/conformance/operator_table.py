"""Writes the part of docs/tables/operators.md that follows its marker."""

from collections import defaultdict
from functools import cache

from onnx import defs
from support.program import ROOT

from conformance.cases import our_schemas

PAGE = ROOT / "docs/tables/operators.md"
MARKER = "<!-- `make operator-docs` writes the rest of this page. -->\n"
OLDEST_OPSET = 7
PLUGIN_DOMAIN = "graphlathe.plugin"  # no model has it; docs/targets.md lists the plugins

LEFT_OUT = {"ImageDecoder", "Gradient"}

FAMILIES = {
    "floats": {"float16", "float", "double"},
    "integers": {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "complex": {"complex64", "complex128"},
    "float8": {"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"},
}


@cache
def newest_opset(domain):
    return max(
        (schema.since_version for schema in defs.get_all_schemas_with_history() if schema.domain == domain), default=1
    )


def opsets(domain):
    return range(1 if domain else OLDEST_OPSET, newest_opset(domain) + 1)


def types_text(names):
    if len(names) > 20:
        return "any"
    whole = [family for family, members in FAMILIES.items() if members <= set(names)]
    return ", ".join(whole + [name for name in names if not any(name in FAMILIES[family] for family in whole)])


def domain_section(domain, operators):
    lines = [
        f"\n## {domain or 'ai.onnx'}\n",
        "| operator | opsets | first input's types, at its newest opset |",
        "| --- | --- | --- |",
    ]
    for name, entries in sorted(operators.items()):
        first, last = min(entries), max(entries)
        inputs = entries[last]["inputs"]
        span = first if first == last else f"{first} to {last}"
        lines.append(f"| {name} | {span} | {types_text(inputs[0]['types']) if inputs else ''} |")
    theirs = {schema.name for schema in defs.get_all_schemas_with_history() if schema.domain == domain}
    if missing := sorted(theirs - set(operators)):
        lines.append(f"\nLeft out: {', '.join(missing)}.")
    return "\n".join(lines) + "\n"


def updated_page():
    domains = defaultdict(lambda: defaultdict(dict))
    ranges = {domain: opsets(domain) for domain in {key[0] for key in our_schemas()}}
    for (domain, name, opset), entry in our_schemas().items():
        if opset in ranges[domain] and domain != PLUGIN_DOMAIN:
            domains[domain][name][opset] = entry
    introduction = PAGE.read_text().partition(MARKER)[0]
    return introduction + MARKER + "".join(domain_section(*item) for item in sorted(domains.items()))


if __name__ == "__main__":
    PAGE.write_text(updated_page())
