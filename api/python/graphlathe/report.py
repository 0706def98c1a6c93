"""The program's JSON as dicts that show themselves as tables in a notebook."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

Row = Sequence[str]

_MOST_ROWS = 12
_TOTALS = {"nodes": "nodes", "parameters": "parameters", "size in bytes": "bytes"}


def _row(tag: str, cells: Row) -> str:
    first, *others = map(escape, cells)
    rest = "".join(f"<{tag}>{cell}</{tag}>" for cell in others)
    return f'<tr><{tag} style="text-align: left">{first}</{tag}>{rest}</tr>'


def _table(heading: Row, rows: Sequence[Row]) -> str:
    more = [[f"and {len(rows) - _MOST_ROWS:,} more"]] if len(rows) > _MOST_ROWS else []
    body = "".join(_row("td", row) for row in [*rows[:_MOST_ROWS], *more])
    return f"<table><thead>{_row('th', heading)}</thead><tbody>{body}</tbody></table>" if rows else ""


def _page(parts: Iterable[str]) -> str:
    """The classes keep a notebook from reading a name with dollar signs as TeX."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _number(value: float | str | None, form: str) -> str:
    """JSON has NaN and infinity as strings."""
    return "" if value is None else format(float(value), form)


def _flops(summary: dict[str, Any]) -> float | None:
    return None if summary.get("flops_unknown") else summary["flops"]


def _flops_label(*summaries: dict[str, Any]) -> str:
    is_open = any(each.get("open_sizes") and _flops(each) is not None for each in summaries)
    return "FLOPs (open sizes at 1)" if is_open else "FLOPs"


def _count(value: float | None) -> str:
    return _number(value, ",.0f") or "unknown"


def _change(label: str, before: float | None, after: float | None) -> Row:
    share = f"{after / before - 1:+.1%}" if before and after is not None and after != before else ""
    return label, _count(before), _count(after), share


class Report(dict[str, Any]):
    """What a job changed, and the evidence."""

    @property
    def status(self) -> str:
        """The verdict."""
        return str(self["verification"]["status"])

    def __repr__(self) -> str:
        return f"<{self['before']['nodes']} -> {self['after']['nodes']} nodes, {self.status}>"

    def _repr_html_(self) -> str:
        verification = self["verification"]
        reason = (verification.get("mismatch") or {}).get("message") or verification.get("advice") or ""
        verdict = f"<p><b>{escape(self.status)}</b> {escape(reason)}</p>"
        return _page([verdict, self._totals(), self._outputs(), self._layers(), self._operators(), self._findings()])

    def _totals(self) -> str:
        before, after = self["before"], self["after"]
        rows = [_change(label, before[key], after[key]) for label, key in _TOTALS.items()]
        *flops, share = _change(_flops_label(before, after), _flops(before), _flops(after))
        rows.append([*flops, share if before.get("open_sizes") == after.get("open_sizes") else ""])
        return _table(["", "before", "after", "change"], rows)

    def _operators(self) -> str:
        before, after = self["before"]["operators"], self["after"]["operators"]
        changed = [(name, before.get(name, 0), after.get(name, 0)) for name in before | after]
        changed.sort(key=lambda each: -abs(each[1] - each[2]))
        rows = [_change(*each) for each in changed if each[1] != each[2]]
        return _table(["operator", "before", "after", "change"], rows)

    def _outputs(self) -> str:
        if not (accuracy := self.get("accuracy")):
            outputs = self["verification"].get("outputs") or []
            rows = [
                [each["name"], _number(each["max_abs_error"], ".2g") if each["trials"] else "not measured"]
                for each in outputs
            ]
            return _table(["output", "largest error"], rows)
        forms = {"error": ".3g", "error_bound": ".3g", "cosine": ".5f", "agreement": ".1%"}
        rows = [[each["name"], *(_number(each[key], forms[key]) for key in forms)] for each in accuracy["outputs"]]
        budget = ["budget", "", _number(accuracy["max_error"], ".3g"), "", _number(accuracy["min_agreement"], ".1%")]
        heading = [f"accuracy on {accuracy['samples']} samples", "error", "with the margin", "cosine", "agreement"]
        return _table(heading, [budget, *rows])

    def _layers(self) -> str:
        forms = Counter(layer["form"] for layer in (self.get("quantization") or {}).get("layers", ()))
        return _table(["quantised as", "layers"], [(form, _count(count)) for form, count in forms.most_common()])

    def _findings(self) -> str:
        verification = self["verification"]
        lines = [
            f"Undone: {each['rule']} at '{each['node']}': {each['message']}" for each in verification["rolled_back"]
        ]
        lines += [f"Not checked: {each['what']}: {each['why']}" for each in verification["not_checked"]]
        return _table(["notes"], [[line] for line in lines + self["notes"]])


class Graph(dict[str, Any]):
    """A model's `summary`, `graphs`, `nodes` and `values`."""

    def __repr__(self) -> str:
        return "<{format}, {nodes:,} nodes, {parameters:,} parameters>".format_map(self["summary"])

    def _repr_html_(self) -> str:
        summary = self["summary"]
        opsets = ", ".join(f"{domain} {version}" for domain, version in summary["opsets"].items())
        totals = [(label, _count(summary[key])) for label, key in _TOTALS.items()]
        totals.append((_flops_label(summary), _count(_flops(summary))))
        tables = [_table([summary["format"], opsets], totals)]
        for side in ("inputs", "outputs"):
            tables.append(_table([side, "type"], [(each["name"], each["type"]) for each in summary[side]]))
        operators = sorted(summary["operators"].items(), key=lambda each: -each[1])
        return _page([*tables, _table(["operator", "nodes"], [(name, _count(count)) for name, count in operators])])
