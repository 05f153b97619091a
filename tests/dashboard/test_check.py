"""Check a model, from dropped files to a saved card."""

import numpy as np
from playwright.sync_api import expect
from uploaded import RUNS, SHIFT, npz, onnx_of


def test_dropped_files_give_a_card_a_player_and_an_audit(new_tab, tmp_path):
    files = {"runs.npz": npz(u=RUNS, v=-RUNS, t=np.arange(13.0)), "net.ckpt": b"weights"}
    files["net.onnx"] = onnx_of(0.98 * SHIFT)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    tab = new_tab("view=check")
    tab.sees("Drop a file here")
    tab.drop(tmp_path / "runs.npz", tmp_path / "net.ckpt")
    tab.sees("ts.load_weights(model, 'net.ckpt')")
    tab.press("v")
    tab.shows("Run 0, frame 6", -RUNS[0, 6], column="y")
    tab.drop(tmp_path / "net.onnx")
    expect(tab.page.get_by_role("listitem").filter(has_text="Forecast")).to_contain_text("fair")
    tab.lacks("quation")

    tab.press("Run 3")
    tab.shows("Truth", -RUNS[3, 12], column="y")
    tab.control("slider", "Frame").press("ArrowLeft")
    tab.shows("Difference", (1 - 0.98**11) * RUNS[3, 11], column="y", tolerance=1e-5)
    tab.press("Audit the Jacobian at this frame")
    tab.sees("The Jacobian at the true frame 11 of run 3")
    expect(tab.page.locator("dl.main")).to_contain_text("Spectral radius0.98")
    tab.press("Save to Results")
    tab.sees("The card is in “Results”")
    tab.press("Results", "tab")
    tab.press("Show net ((dropped)/net.tscope)")
    tab.sees("data runs.npz")
    tab.press("Remove (dropped)/net.tscope")
    tab.sees("There are no saved results")
