import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
SERVER_ONLY = {
    "grpcio-health-checking",
    "grpcio-reflection",
    "loky",
    "numba",
    "threadpoolctl",
    "prometheus-client",
    "psutil",
    "scipy",
    "torch",
}


def dependencies(folder):
    return set(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])


def test_the_client_alone_asks_for_what_the_whole_package_does_less_the_server_s_part():
    shared = {line for line in dependencies(ROOT) if re.match(r"[\w.-]+", line)[0] not in SERVER_ONLY}
    assert dependencies(ROOT / "clients/python") == shared
