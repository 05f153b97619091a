"""The page in its surroundings: restarts, a proxy, Redis workers, a phone, keys and Firefox."""

import json
import re
import shutil
import socket
from itertools import count

import pytest
import yaml
from playwright.sync_api import expect
from processes import Lab, until
from websockets.sync.client import connect

NGINX = """
daemon off; pid {folder}/nginx.pid; error_log stderr notice; events {{}}
http {{ access_log off; server {{
  listen 127.0.0.1:{port} ssl; ssl_certificate {folder}/cert.pem;
  ssl_certificate_key {folder}/key.pem;
  location / {{
    proxy_pass {url}; proxy_http_version 1.1; proxy_buffering off;
    proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto $scheme;
    proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection;
  }}
}} }}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_after_a_restart_the_page_says_so_and_comes_back_with_its_settings(new_tab, lab, audit):
    first = lab.serve()
    tab = new_tab("base=steep", first.url)
    tab.sees("base steep")
    first.stop()
    tab.page.get_by_role("slider", name="Demos").press("ArrowLeft")
    tab.sees("The server is not answering")
    lab.serve("--port", first.url.rpartition(":")[2])
    tab.shows("A_ICON", audit("burgers", base="steep", demos=4)["map"]["model"])
    tab.lacks("The server is not answering")
    tab.faults.clear()  # the browser logs each failed connection


def test_back_from_another_page_starts_a_new_session(new_tab, server):
    tab = new_tab("view=tour")
    assert server.http.get("/").headers["Cache-Control"] == "no-store"
    tab.page.goto(f"{server.url}/healthz")
    tab.page.wait_for_timeout(500)
    tab.page.go_back()
    tab.press("Explore", "tab")
    tab.sees("The learned operator")
    tab.faults[:] = [fault for fault in tab.faults if "404" not in fault]  # /healthz has no icon


def test_the_page_works_with_the_compose_file_s_settings(new_tab, needs_redis, pytestconfig):
    compose = yaml.safe_load((pytestconfig.rootpath / "docker-compose.yml").read_text())
    redis, api, worker = (compose["services"][name] for name in ("redis", "api", "worker"))
    with Lab() as lab:
        for name, value in api["environment"].items():
            lab.environment[name] = re.sub(r"\$\{\w+:-(.*)\}", r"\1", value)
        lab.environment["TANGENTSCOPE_REDIS_URL"] = lab.redis_url
        lab.redis(*redis["command"][1:])
        working = lab.tangentscope(*worker["command"])
        served = lab.serve(*api["command"][1:], "--host=127.0.0.1", "--port=0")
        working.wait_for("Worker ready")
        tab = new_tab(url=served.url)
        tab.type("Exact c", "0.0123")
        tab.sees("η = 0.0123")
        tab.page.close()


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_a_study_on_redis_workers_behind_a_tls_proxy_with_a_token(new_tab, lab, needs_redis):
    lab.redis()
    lab.workers(1)
    api, port, folder = lab.serve("--redis", lab.redis_url, token="a+b"), free_port(), lab.folder
    keys = "-keyout", folder / "key.pem", "-out", folder / "cert.pem"
    request = "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=127.0.0.1"
    assert lab.start("openssl", *request, *keys).popen.wait() == 0
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=port, url=api.url))
    lab.start("nginx", "-c", folder / "nginx.conf").wait_for("start worker process")

    tab = new_tab(url=f"https://127.0.0.1:{port}", opened=False, ignore_https_errors=True)
    tab.page.goto(f"{tab.url}/?view=studies&prompts=1")
    tab.page.get_by_label("Token").fill("a+b")
    assert "401" in tab.faults.pop()
    tab.press("Open")
    tab.press("Run")
    tab.sees("Done: 13 of 13")

    linked = new_tab("token=a+b&c=0.03", api.url)
    linked.sees("η = 0.03")
    assert "a+b" not in linked.page.url + linked.page.content()


def test_a_phone_fits_the_page_and_draws_by_touch(new_tab):
    tab = new_tab(
        "view=probe", viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True
    )
    assert 300 < tab.figure("A_true", "view.el.getBoundingClientRect().right") <= 390
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 390
    screen = tab.page.context.new_cdp_session(tab.page)
    pixels = tab.on_pad("Draw a perturbation", [(0.1, 0), (0.3, 1), (0.6, -1), (0.9, 0)])
    for kind, (x, y) in zip(["touchStart"] + 3 * ["touchMove"], pixels, strict=True):
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    tab.sees("response to the drawn perturbation")
    tab.page.get_by_text("Settings", exact=True).click()
    expect(tab.page.get_by_role("slider", name="Viscosity c")).to_be_visible()


def test_every_control_has_a_name_and_a_dropdown_works_by_keyboard(new_tab):
    tab = new_tab()
    tab.figure("Gains")
    for role in ("button", "slider", "combobox", "textbox", "checkbox", "tab"):
        every = tab.page.get_by_role(role)
        assert every.count() == tab.page.get_by_role(role, name=re.compile(r"\w")).count() > 0
    tab.page.get_by_role("combobox", name="Base state").focus()
    for key in ("Space", "ArrowDown", "Enter"):
        tab.page.keyboard.press(key)
    tab.sees("base steep")


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs Firefox")
def test_firefox_draws_the_map_and_follows_a_key(lab, server, audit):
    def call(method, **params):
        remote.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
        return json.loads(remote.recv())["result"]

    def run(script):
        target = {"context": window}
        reply = call("script.evaluate", expression=script, target=target, awaitPromise=False)
        return reply.get("result", {}).get("value")

    def shows(**fields):
        source = "Bokeh.documents[0].get_model_by_name('A_true').data_renderers[0].data_source"
        expected = pytest.approx(audit("burgers", **fields)["map"]["true"][0][0])
        return until(lambda: run(f"{source}.data.value[0][0]") == expected, pause=0.3)

    (profile := lab.folder / "firefox").mkdir()
    # Its own background requests go to a port that nothing listens on.
    proxy = {"type": 1, "http": "127.0.0.1", "ssl": "127.0.0.1"}
    proxy |= dict.fromkeys(["http_port", "ssl_port"], free_port()) | {"failover_direct": False}
    preferences = (f'user_pref("network.proxy.{k}", {json.dumps(v)});' for k, v in proxy.items())
    (profile / "user.js").write_text("\n".join(preferences))
    firefox = lab.start(
        "firefox-esr", "--headless", "--profile", profile, "--remote-debugging-port=0"
    )
    with connect(firefox.wait_for(r"listening on (ws\S+)")[1] + "/session", proxy=None) as remote:
        numbers = count()
        call("session.new", capabilities={})
        window = call("browsingContext.create", type="tab")["context"]
        call("browsingContext.navigate", context=window, url=server.url, wait="complete")
        assert shows()
        roots = "[...Bokeh.index.all_views()].map((view) => view.shadow_el)"
        menu = f"""{roots}.map((root) => root?.querySelector('[aria-label="Base state"]'))"""
        until(lambda: run(f"{menu}.find(Boolean).focus() ?? true"))
        keys = [{"type": kind, "value": "\ue015"} for kind in ("keyDown", "keyUp")]  # arrow down
        call(
            "input.performActions",
            context=window,
            actions=[{"type": "key", "id": "keys", "actions": keys}],
        )
        assert shows(base="steep")
    firefox.stop()
