"""`tangentscope view`, behind a proxy's prefix and with a token."""

import csv
import io
import shutil

from playwright.sync_api import expect
from processes import free_port, require
from saved_runs import ODD_NAME, SAVED, rewritten, save_bad_files, save_epoch

import tangentscope as ts

NGINX = """
daemon off; pid {folder}/view.pid; error_log stderr notice; events {{}}
http {{ access_log off; server {{ listen 127.0.0.1:{port}; location /a/b/ {{
  proxy_pass {url}/; proxy_http_version 1.1; proxy_set_header Host $http_host;
  proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection;
}} }} }}
"""


def test_a_folder_is_watched_sorted_compared_and_exported(new_tab, lab, tmp_path):
    require("nginx")
    runs, port, title = tmp_path / "runs", free_port(), "Gradient error over epochs"
    for epoch, error in enumerate([0.8, 0.4]):
        save_epoch(runs, "fno", epoch, error)
    save_epoch(runs, ODD_NAME, 0, 0.6, "fair", "odd", notes=[f"A note on {ODD_NAME}"])
    causes = save_bad_files(runs)
    shutil.copy(SAVED / "reference.tscope", runs)
    viewer = lab.tangentscope("view", runs, "--port=0", "--root-path=/a/b", token="key")
    url = viewer.wait_for(r"is at (\S+)")[1]
    (settings := tmp_path / "nginx.conf").write_text(
        NGINX.format(folder=tmp_path, port=port, url=url)
    )
    (nginx := lab.start("nginx", "-c", settings)).wait_for("start worker process")

    tab = new_tab(url=f"http://127.0.0.1:{port}/a/b", opened=False, cold=True)
    tab.page.goto(f"{tab.url}/?token=key")
    names = tab.page.get_by_role("table", name="Saved results").get_by_role("rowheader")
    for cause in causes.values():
        tab.sees(cause)
    tab.shows(title, [0.8, 0.4], column="y", layer=2)

    tab.tab_to("button", "Sort by Model")
    tab.keys(*["ArrowRight"] * 8)
    expect(tab.control("button", "Sort by Gradient error")).to_be_focused()
    tab.keys("Enter")
    expect(names).to_have_text(["fno", ODD_NAME, "fno"])
    expect(tab.page.locator("[aria-sort=ascending]")).to_have_text("Gradient error")
    tab.keys("Tab", "Home", "ArrowDown")
    save_epoch(runs, "fno", 2, 0.05, "good")
    tab.shows(title, [0.8, 0.4, 0.05], column="y", layer=2)
    expect(names).to_have_text(["fno", "fno", ODD_NAME, "fno"])

    tab.keys("Enter")  # the new row has not moved the focus
    tab.sees(f"A note on {ODD_NAME}")
    tab.keys("Home", "ArrowRight", "Enter")
    forecast = ts.load(SAVED / "card.tscope").rollout.column("anomaly_error")
    tab.sees("B: fno-epoch-0002.tscope")
    tab.scroll_to("All the numbers")
    tab.shows("B: Forecast: fair", forecast, column="y")
    tab.has_in_url("result=odd-epoch-0000.tscope&beside=fno-epoch-0002.tscope")
    tab.press("Close")

    tab.tab_to("checkbox", "Only the last epoch", "Shift+Tab")
    tab.keys("Space", "Tab", "Tab", "Enter", "Tab", "ArrowDown", "ArrowDown", "Space")
    expect(tab.control("button", "Sort by Step")).to_be_visible()
    rows = csv.DictReader(io.StringIO(tab.download("Table as CSV").decode()))
    assert [(row["model"], row["step"]) for row in rows] == [("fno", "200"), (f"'{ODD_NAME}", "0")]
    assert rb"\$\$\textbackslash{}input\{x\}" in tab.download("Table as LaTeX")

    ragged, short = tmp_path / "ragged.tscope", (b'"k": [1, 2, 3', b'"k": [3')
    rewritten(SAVED / "report.tscope", ragged, "body.json", lambda text: text.replace(*short))
    tab.drop(SAVED / "reference-large.tscope", ragged)
    tab.sees("reference-large.tscope holds a reference")
    tab.sees("ragged.tscope is damaged")
    tab.press("Remove (dropped)/ragged.tscope")
    expect(names).to_have_count(2)
    tab.press("Dismiss the refused files")
    tab.lacks("reference-large.tscope holds")
    tab.page.close()
    nginx.stop()
    assert (viewer.stop(), "Traceback" in viewer.output) == (0, False), viewer.output
