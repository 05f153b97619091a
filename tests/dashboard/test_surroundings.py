"""The page in its surroundings: restarts, a proxy, Redis workers, a phone and Firefox."""

import json
import re
from itertools import count

import pytest
import yaml
from playwright.sync_api import expect
from processes import Lab, free_port, require, until
from puppet import Gate
from websockets.sync.client import connect

BACKSPACE, TAB, ARROW_DOWN = "\ue003", "\ue004", "\ue015"  # WebDriver's codes
NGINX = """
daemon off; pid {folder}/nginx.pid; error_log stderr notice; events {{}}
http {{ access_log off; server {{
  listen 127.0.0.1:{port} ssl; ssl_certificate {folder}/cert.pem;
  ssl_certificate_key {folder}/key.pem;
  {location}
}} }}
"""


@pytest.fixture(scope="module")
def compose(needs_redis, pytestconfig):
    """The compose file's Redis and worker, and a way to start its API, all with its environment."""
    file = yaml.safe_load((pytestconfig.rootpath / "docker-compose.yml").read_text())
    redis, api, worker = (file["services"][name] for name in ("redis", "api", "worker"))
    with Lab() as lab:
        for name, value in api["environment"].items():
            lab.environment[name] = re.sub(r"\$\{\w+:(?:-(.*)|\?.*)\}", r"\1", value)
        lab.environment["TANGENTSCOPE_REDIS_URL"] = f"unix://{lab.folder}/redis.sock"
        command = redis["command"].replace("/data/", f"{lab.folder}/").split()
        lab.start(*command).wait_for("(?i)ready to accept")
        working = lab.tangentscope(*worker["command"])

        def serve(*arguments, port=0, **settings):
            where = "--host=127.0.0.1", f"--port={port}"
            served = lab.serve(*api["command"][1:], *where, *arguments, **settings)
            working.wait_for("Worker ready")
            return served

        yield serve


def test_with_compose_s_settings_the_page_works_and_outlives_restarts(new_tab, compose, audit):
    served = compose()
    tab = new_tab("base=steep", served.url, cold=True)
    tab.type("Exact c", "0.0123")
    tab.shows("A_ICON", audit("burgers", base="steep", c=0.0123)["map"]["model"])
    for demos in (4, 3):
        served.stop()
        tab.control("slider", "Demos").press("ArrowLeft")
        tab.sees("The server is not answering")
        served = compose(port=served.url.rpartition(":")[2])
        tab.shows("A_ICON", audit("burgers", base="steep", c=0.0123, demos=demos)["map"]["model"])
        tab.figure("Gains")
        tab.lacks("The server is not answering")
    while_down = re.compile("ERR_CONNECTION|not connected so cannot send")
    tab.faults[:] = [fault for fault in tab.faults if not while_down.search(fault)]
    tab.page.close()
    served.stop()


def test_cold_loads_draw_every_plot(new_tab):
    tab = new_tab("view=compare&seed=13", cold=True)
    assert tab.data("Gains", "y").size
    assert tab.data("A_true").size


def test_a_result_that_comes_while_the_browser_takes_over_the_page_is_drawn(new_tab, lab, audit):
    def from_browser(frame):
        if len(held) or "document_ready" in frame:
            held.append(frame)
        else:
            ends[0].send(frame)

    def intercept(socket):
        ends.append(socket.connect_to_server())
        socket.on_message(from_browser)

    gate, held, ends = Gate(lab.folder, -0.75), [], []
    tab = new_tab(opened=False)
    tab.page.route_web_socket(re.compile("/ws"), intercept)
    tab.page.goto(f"{tab.url}/?equation=advection&model=puppet&c=-0.75")
    until(lambda: tab.page.wait_for_timeout(50) or held)
    gate.open()
    expected = audit("advection", **gate.fields)["map"]["model"]
    tab.page.wait_for_timeout(1000)
    while held:
        ends[0].send(held[0])
        held.pop(0)
    tab.shows("A_model", expected)
    tab.figure("Gains")


def test_back_from_another_page_starts_a_new_session(new_tab, server):
    tab = new_tab("view=tour")
    assert server.http.get("/").headers["Cache-Control"] == "no-store"
    tab.page.goto(f"{server.url}/healthz")
    tab.page.wait_for_timeout(500)
    tab.page.go_back()
    tab.press("Explore", "tab")
    tab.sees("The learned operator")
    tab.faults[:] = [fault for fault in tab.faults if "404" not in fault]  # /healthz has no icon


@pytest.fixture
def proxy(lab, pytestconfig):
    """Starts nginx with the manual's settings, and gives its address."""
    require("nginx")
    folder, started = lab.folder, []
    keys = "-keyout", folder / "key.pem", "-out", folder / "cert.pem"
    request = "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=127.0.0.1"
    assert lab.start("openssl", *request, *keys).popen.wait() == 0
    manual = (pytestconfig.rootpath / "docs/guides/deployment.md").read_text()

    def proxy(url, prefix="", *, websockets=True):
        location, port = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1], free_port()
        location = re.sub(r"location \S+", f"location {prefix}/", location)
        location = re.sub(r"proxy_pass [^;]+", f"proxy_pass {url}/", location)
        if not websockets:
            location = re.sub(r"proxy_set_header (Upgrade|Connection) [^;]+;", "", location)
        settings = NGINX.format(folder=folder, port=port, location=location)
        (folder / "nginx.conf").write_text(settings)
        started.append(lab.start("nginx", "-c", folder / "nginx.conf"))
        started[-1].wait_for("start worker process")
        return f"https://127.0.0.1:{port}{prefix}"

    yield proxy
    for nginx in started:
        nginx.stop()


def test_behind_a_proxy_that_drops_websockets_the_page_says_so(new_tab, server, proxy):
    tab = new_tab(url=proxy(server.url, websockets=False), opened=False, ignore_https_errors=True)
    tab.page.goto(tab.url)
    tab.sees("If there is a proxy, it must forward websockets")
    tab.lacks("The server is not answering")
    tab.page.close()
    tab.faults[:] = [fault for fault in tab.faults if "websocket" not in fault.lower()]


def test_a_page_that_connects_late_takes_its_warning_back(new_tab):
    def intercept(socket):
        ends.extend([socket, socket.connect_to_server()])
        ends[1].on_message(lambda frame: held.append(frame))

    held, ends, tab = [], [], new_tab(opened=False)
    tab.page.route_web_socket(re.compile("/ws"), intercept)
    tab.page.goto(f"{tab.url}/?view=tour")
    tab.sees("has not connected to the server yet")
    while held:
        ends[0].send(held.pop(0))
    ends[1].on_message(lambda frame: ends[0].send(frame))
    tab.press("Explore", "tab")
    tab.figure("Gains")
    tab.lacks("has not connected to the server yet")


def test_a_study_behind_a_tls_proxy_under_a_prefix_with_a_token(new_tab, compose, proxy):
    token, prefix = "ä+b", "/user/a/proxy/8000"
    api = compose("--root-path", prefix, token=token)
    tab = new_tab(url=proxy(api.url, prefix), opened=False, ignore_https_errors=True)
    tab.page.goto(f"{tab.url}/?view=studies&prompts=1&values=0.01,0.02")
    assert "401" in tab.faults.pop()
    expect(tab.page.get_by_label("Token")).to_be_focused()
    tab.page.keyboard.type(f"{token}\n")
    tab.press("Run")
    tab.shows("Map error", [0.01, 0.02], column="x", layer=1)
    assert f"curl -sS {tab.url}/jobs " in tab.copied("Copy curl")
    assert [cookie["path"] for cookie in tab.page.context.cookies()] == [prefix]

    tab.page.context.clear_cookies()
    tab.open(f"token={token}&c=0.03").sees("c = 0.03")
    assert "+b" not in tab.page.url and token not in tab.page.content()
    tab.page.goto(f"{tab.url}/docs")
    tab.sees("Base states")

    assert api.http.get("/healthz").is_success and api.http.get("/models").status_code == 401
    for encoding in ("utf-8", "latin-1"):
        headers = {b"Authorization": f"Bearer {token}".encode(encoding)}
        job = api.http.post(
            "/jobs", json={"study": "adjoint", "equation": "advection", "steps": 1}, headers=headers
        )
        assert job.headers["Location"].startswith(f"{prefix}/jobs/")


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


def test_firefox_draws_the_map_and_takes_keys(lab, server, audit):
    def call(method, **params):
        remote.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
        return json.loads(remote.recv())["result"]

    def run(script):
        target = {"context": window}
        reply = call("script.evaluate", expression=script, target=target, awaitPromise=False)
        return reply.get("result", {}).get("value")

    def act(kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        call("input.performActions", context=window, actions=[source])

    def press(keys):
        act("key", [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")])

    def click(box):
        move = {"type": "pointerMove", "x": round(box["right"]) - 20, "y": round(box["y"]) + 10}
        act(
            "pointer", [move, *({"type": way, "button": 0} for way in ("pointerDown", "pointerUp"))]
        )

    def shows(**fields):
        source = "Bokeh.documents[0].get_model_by_name('A_true').data_renderers[0].data_source"
        expected = pytest.approx(audit("burgers", **fields)["map"]["true"][0][0])
        return until(lambda: run(f"{source}.data.value[0][0]") == expected, pause=0.3)

    require("firefox-esr")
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
        box = f"""{roots}.map((root) => root?.querySelector('[aria-label="Exact c"]'))"""
        place = f"JSON.stringify({box}.find(Boolean).getBoundingClientRect())"
        click(json.loads(until(lambda: run(place))))
        press(f"{BACKSPACE}31{TAB}{ARROW_DOWN}")
        assert shows(c=0.031, base="steep")
    firefox.stop()
