"""A saved case is an archive of a model in another format, with samples.npz: inputs, and the framework's outputs."""

import io
import tarfile

import numpy as np
import onnx

from support import oracle


def unpacked(case, folder):
    with tarfile.open(case) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def assert_imports_rightly(graphlathe, case, *flags):
    with tarfile.open(case) as archive:
        samples = dict(np.load(io.BytesIO(archive.extractfile("./samples.npz").read())))
    result, report = graphlathe.optimize(case, *flags)
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    onnx.checker.check_model(result, full_check=True)
    session = oracle.session(result)
    feed = {value.name: samples.pop(value.name) for value in session.get_inputs()}
    for (name, wanted), found in zip(samples.items(), session.run(list(samples), feed), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, err_msg=name, strict=True)
