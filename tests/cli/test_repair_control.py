"""`tangentscope repair --control`."""

import numpy as np

import tangentscope


def test_the_control_is_printed_and_reported_beside_the_repair(tmp_path, run):
    np.save("train.npy", tangentscope.random_states(0, 10, 16, bandwidth=2))
    command = "repair --model net=own_code:trainable --truth own_code:halve --states train.npy"
    command += " --steps 5 --free-steps 10 --control --out fixed.safetensors"
    code, out, err = run(command)
    assert code == 0, err
    page = (tmp_path / "fixed.html").read_text()
    assert out.splitlines()[1].split() == ["before", "repaired", "control"]
    assert "their time" in out and "their time" in page and "<th>Control</th>" in page
