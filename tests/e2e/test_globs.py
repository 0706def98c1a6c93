"""Globs in the options that name inputs and outputs, and samples after `input_types`."""

import numpy as np
import pytest
from support import models, oracle


@pytest.fixture
def decoder(tmp_path):
    graph = """g (int64[b,n] ids, float[b,past_0,2] "past.0", float[b,past_1,2] "past.1", float[b] "past.scale")
        => (float[b,past_0,2] "present.0", float[b,past_1,2] "present.1", int64[b,n] next) {
        "present.0" = Neg("past.0")
        "present.1" = Abs("past.1")
        next = Neg(ids)
    }"""
    return models.save(models.parse(graph), tmp_path / "decoder.onnx")


def interface(graphlathe, model, *flags):
    session = oracle.session(graphlathe.optimize(model, *flags)[0])
    return {value.name: value for value in session.get_inputs() + session.get_outputs()}


def test_a_glob_of_types_takes_its_own_kind_and_yields_to_a_name(graphlathe, decoder):
    flags = ("--input-types", "past.1:double,*:float16,i*:int32", "--output-types", "present.*:fp16,n*:float")
    found = {name: value.type[7:-1] for name, value in interface(graphlathe, decoder, *flags).items()}
    halves = dict.fromkeys(["past.0", "past.scale", "present.0", "present.1"], "float16")
    assert found == {"ids": "int32", "past.1": "double", "next": "float", **halves}
    assert "no 'key.*'" in graphlathe.refuses("optimize", decoder, "out.onnx", "--input-types", "key.*:fp16")


@pytest.mark.parametrize(("shapes", "sizes"), [("past.1:?x7x2,past.*:?x4x?", [4, 7]), ("past_*=5,past_0=3", [3, 5])])
def test_a_glob_of_shapes_takes_its_own_rank_and_yields_to_a_name(graphlathe, decoder, shapes, sizes):
    found = interface(graphlathe, decoder, "--shapes", shapes)
    assert [found[f"past.{i}"].shape for i in (0, 1)] == [["b", size, 2] for size in sizes]
    assert "of that rank" in graphlathe.refuses("optimize", decoder, "out.onnx", "--shapes", "past.*:1x2")
    graphlathe.optimize(decoder, "--test-shapes", shapes)


def test_samples_may_keep_the_types_of_the_original(graphlathe, decoder):
    def run(ids, past, present, code=0):
        sample = {"ids": np.int64([ids]), "past.0": np.float32([[past]]), "past.1": np.float16([[[1, 2]]])}
        sample |= {"past.scale": np.float32([1]), "present.0": np.float32([[present]])}
        np.savez(graphlathe.folder / "sample.npz", **sample)
        flags = ("--input-types", "*:fp16,*:int32", "--output-types", "*:fp16", "--samples", "sample.npz")
        done = graphlathe("optimize", decoder, "out.onnx", *flags, code=code)
        return done.stdout + done.stderr

    assert "verified" in run([3], [1, 2], [-1, -2])
    assert "present.0" in run([3], [1, 2], [-1, 5], code=None).splitlines()[-1]
    assert "rounds their input 'past.0'" in run([3], [1, 0.1], [-1, -0.1])
    assert "'ids' holds numbers that int32 cannot" in run([1 << 40], [1, 2], [-1, -2], code=2)
