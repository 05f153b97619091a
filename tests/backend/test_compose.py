"""The compose file's own commands, run without containers."""

import psutil
import pytest
import yaml
from processes import Lab


@pytest.fixture
def services(pytestconfig):
    return yaml.safe_load((pytestconfig.rootpath / "docker-compose.yml").read_text())["services"]


def test_only_the_api_is_published_and_no_command_can_leave_out_its_token(services):
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert published == services["api"]["ports"] == ["127.0.0.1:8000:8000"]
    assert services["api"]["environment"]["TANGENTSCOPE_TOKEN"].startswith("${TANGENTSCOPE_TOKEN:?")
    assert services["redis"]["network_mode"] == "none"


def test_the_services_serve_an_audit_through_a_redis_that_has_no_port(needs_redis, services):
    assert services["redis"]["volumes"] == ["redis:/data"]
    for name in ("api", "worker", "gpu-worker"):
        assert "redis:/redis:ro" in services[name]["volumes"]

    with Lab() as lab:
        # The lab's folder stands for the volume, under both of its names.
        url = services["api"]["environment"]["TANGENTSCOPE_REDIS_URL"]
        lab.environment["TANGENTSCOPE_REDIS_URL"] = url.replace("/redis/", f"{lab.folder}/")
        command, ping = (
            text.replace("/data/", f"{lab.folder}/").split()
            for text in (
                services["redis"]["command"],
                " ".join(services["redis"]["healthcheck"]["test"][1:]),
            )
        )
        redis = lab.start(*command)
        redis.wait_for("(?i)ready to accept")
        assert psutil.Process(redis.popen.pid).net_connections("inet") == []
        assert lab.start(*ping).popen.wait() == 0

        check = services["worker"]["healthcheck"]["test"][2:]
        assert lab.tangentscope(*check).popen.wait() != 0
        worker = lab.tangentscope(*services["worker"]["command"])
        http = lab.serve(*services["api"]["command"][1:], "--host=127.0.0.1", "--port=0").http
        worker.wait_for("Worker ready")
        assert lab.tangentscope(*check).popen.wait() == 0
        assert http.get("/audit/burgers?c=0.02").json()["findings"][0]["code"] == "operator_matches"
        assert "tangentscope" in http.get("/").text


def test_the_image_keeps_torch_from_triton_which_needs_a_compiler(pytestconfig):
    lines = (pytestconfig.rootpath / "Dockerfile").read_text().splitlines()
    assert "ENV TORCH_DISABLE_NATIVE_JIT=1" in lines
