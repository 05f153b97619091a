"""The compose file's own commands, run without containers."""

import yaml
from processes import Lab


def test_the_services_of_the_compose_file_serve_an_audit(needs_redis, pytestconfig):
    services = yaml.safe_load((pytestconfig.rootpath / "docker-compose.yml").read_text())[
        "services"
    ]
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert published == services["api"]["ports"] == ["127.0.0.1:8000:8000"]

    with Lab() as lab:
        lab.environment["TANGENTSCOPE_REDIS_URL"] = lab.redis_url
        lab.redis(*services["redis"]["command"][1:])
        check = services["worker"]["healthcheck"]["test"][2:]
        assert lab.tangentscope(*check).popen.wait() != 0
        worker = lab.tangentscope(*services["worker"]["command"])
        http = lab.serve(*services["api"]["command"][1:], "--host=127.0.0.1", "--port=0").http
        worker.wait_for("Worker ready")
        assert lab.tangentscope(*check).popen.wait() == 0
        assert http.get("/audit/burgers?c=0.02").json()["findings"][0]["code"] == "operator_matches"
        assert "tangentscope" in http.get("/").text
