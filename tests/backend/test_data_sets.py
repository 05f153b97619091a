"""How an uploaded file is read as runs or as steady pairs."""

import io

import h5py
import numpy as np
import pytest
import xarray
from uploaded import RUNS, npz

import tangentscope as ts
from tangentscope.backend import uploads
from tangentscope.backend.checks.data_sets import DataSet
from tangentscope.backend.checks.sample import sample_files
from tangentscope.plots.assessment_charts import fields_of
from tangentscope.rest.checks import DataOptions

FIELDS = np.random.default_rng(0).random((7, 6, 5))


def opened(content, **options):
    return DataSet.open(uploads.add("data", content).id, DataOptions(**options))


def test_pdebench_s_darcy_flow_is_read_as_pairs_with_no_options():
    with h5py.File(file := io.BytesIO(), "w") as darcy:
        darcy["nu"], darcy["tensor"] = FIELDS, 2 * FIELDS[:, None]
        darcy["x-coordinate"], darcy["y-coordinate"] = np.arange(6.0), np.arange(5.0)
    arguments = opened(file.getvalue(), cases=4).arguments()
    assert np.array_equal(arguments["inputs"], FIELDS[:4])
    assert np.array_equal(arguments["outputs"], 2 * FIELDS[:4])


def test_pairs_take_a_layout_several_inputs_and_channels_last():
    both = np.stack([FIELDS, -FIELDS], axis=-1)
    content = npz(a=both, nu=np.arange(7.0) ** 2, lift=FIELDS.transpose(1, 2, 0))
    options = {"inputs": "a,nu", "outputs": "lift", "output_layout": "x y sample"}
    data = opened(content, **options)
    assert np.array_equal(data.arguments()["inputs"]["a"][:, 1], -FIELDS)
    assert np.array_equal(data.arguments()["outputs"], FIELDS)
    assert data.summary().text == "7 steady pairs, from a (2 × 6 × 5) and nu (1) to lift (6 × 5)."


@pytest.mark.parametrize(("options", "asked"), [({}, "kind"), ({"kind": "pairs"}, "outputs")])
def test_arrays_whose_names_say_nothing_raise_a_question(options, asked):
    with pytest.raises(ts.AmbiguousStateError) as question:
        opened(npz(p=FIELDS, q=FIELDS), **options)
    assert question.value.option == asked


def test_pairs_of_unequal_number_are_refused():
    with pytest.raises(ts.StateError, match="'x' has 7, 'y' has 6"):
        opened(npz(x=FIELDS, y=FIELDS[1:]), kind="pairs")


def test_frames_are_skipped_to_suit_the_model_s_step():
    runs = opened(npz(u=RUNS, t=0.05 * np.arange(13))).arguments(model_step=0.25)["data"]
    assert np.array_equal(runs[:], RUNS[:, ::5])
    assert runs.time_step == pytest.approx(0.25)


def test_the_layout_that_is_shown_reads_the_file_alike_when_it_is_given():
    stored = xarray.Dataset({"u": (("x", "time", "run"), RUNS.T)})
    content = bytes(stored.to_netcdf(engine="scipy"))
    assert opened(content).summary().options.layout == "x time sample"
    assert np.array_equal(opened(content, layout="x time sample").arguments()["data"][:], RUNS)


def test_a_card_names_its_file_and_calls_its_axes_as_the_file_does(tmp_path):
    xarray.Dataset({"T": (("run", "time", "z"), RUNS)}).to_netcdf(tmp_path / "column.nc")
    card = ts.assess(lambda u: np.roll(u, 1, -1), data=tmp_path / "column.nc", free_steps=2)
    assert fields_of(card)["forecast"][0].x_label == "z"
    assert "column.nc. Read as 6 runs" in card._repr_html_()


def test_the_sample_s_model_forecasts_well_and_then_blows_up(tmp_path):
    for name, content in sample_files().items():
        (tmp_path / name).write_bytes(content)
    runs = opened((tmp_path / "sample-waves.npz").read_bytes()).arguments()["data"]
    step, u = ts.FixedOperator(tmp_path / "sample-net.onnx").function, runs[0, 0]
    for number in range(1, 151):
        u = step(u).reshape(u.shape)
        if number == 30:
            assert np.std(u - runs[0, 30]) < 0.06
    assert np.abs(u).max() > 100
