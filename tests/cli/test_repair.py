"""`tangentscope repair`, with a control and from data."""

import numpy as np
import safetensors.torch
from own_code import trainable

import tangentscope


def test_the_control_is_printed_and_reported_beside_the_repair(tmp_path, run):
    np.save("train.npy", tangentscope.random_states(0, 10, 16, bandwidth=2))
    command = "repair --model net=own_code:trainable --truth own_code:halve --states train.npy"
    command += " --steps 5 --free-steps 10 --control --out fixed.safetensors"
    code, out, err = run(command)
    assert code == 0, err
    page = (tmp_path / "fixed.html").read_text()
    assert out.splitlines()[1].split()[:3] == ["before", "repaired", "control"]
    assert "their time" in out
    assert "their time" in page
    assert "<th>Control</th>" in page


def test_a_model_is_repaired_from_a_file_of_runs(tmp_path, run):
    states = tangentscope.random_states(0, 10, 16, bandwidth=2)
    np.save("runs.npy", states[:, None] * 0.9 ** np.arange(6)[:, None])
    command = "repair --model net=own_code:trainable --data runs.npy --steps 60 --rate 0.03"
    code, _, err = run(f"{command} --free-steps 10 --out fixed.safetensors")
    assert code == 0, err
    weights = safetensors.torch.load_file(tmp_path / "fixed.safetensors")
    outputs = states @ weights["weight"].numpy().T + weights["bias"].numpy()
    assert np.std(outputs - 0.9 * states) < 0.2 * states.std()


def test_rejected_weights_are_written_beside_the_unchanged_ones(tmp_path, run, monkeypatch):
    monkeypatch.setattr("tangentscope.cures.repair.run.harm_of", lambda *_: ["it got worse"])
    np.save("inputs.npy", tangentscope.random_states(0, 10, 16, bandwidth=2))
    command = "repair --model net=own_code:trainable --truth own_code:halve --inputs inputs.npy"
    code, _, err = run(f"{command} --steps 10 --rate 0.01 --out fixed.safetensors")
    assert code == 0, err
    kept, rejected = (
        safetensors.torch.load_file(tmp_path / name)["weight"]
        for name in ("fixed.safetensors", "fixed-rejected.safetensors")
    )
    assert kept.equal(trainable().function.weight)
    assert not rejected.equal(kept)
