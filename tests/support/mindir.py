"""What the MindIR importer's tests share."""

import numpy as np
import onnx

from support import oracle

PLAIN = ("--passes", "none", "--verify", "off")


def assert_matches(graphlathe, folder):
    """The plain and the lean model both give what arrays.npz holds. Returns the path of the latter."""
    arrays = np.load(folder / "arrays.npz")
    expected = [arrays[name] for name in arrays if name.startswith("y")]

    def check(*flags):
        result, report = graphlathe.optimize(folder / "model", *flags)
        onnx.checker.check_model(result, full_check=True)
        session = oracle.session(result)
        feed = {port.name: arrays[f"x{i}"] for i, port in enumerate(session.get_inputs())}
        found = session.run(None, feed)
        assert [i for i, pair in enumerate(zip(found, expected, strict=True)) if not agree(*pair)] == [], flags
        np.savez(graphlathe.folder / "feed.npz", **feed)
        return result, report

    check(*PLAIN)
    result, report = check("--samples", "feed.npz")
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    return result


def agree(got, want):
    return (got.dtype, got.shape) == (want.dtype, want.shape) and np.allclose(got, want, rtol=1e-4, atol=1e-4)
