"""The files in deploy/, as far as they can be checked with no container engine."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
import typer.main
import yaml

from cbir_dist.cli import app
from cbir_dist.settings import Settings
from cbir_dist.workers.ray_session import import_ray

pytestmark = [pytest.mark.services, pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")]

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE = f"cbir-dist:{version('cbir-dist')}"
REQUIRED = {"PHOTOS": "/srv/photos"} | {
    name: f"secret-{name}"
    for name in ("CBIR_TOKEN", "GRAFANA_PASSWORD", "MILVUS_PASSWORD", "POSTGRES_PASSWORD", "RAY_AUTH_TOKEN")
}


def compose(variables):
    command = ["docker-compose", "--env-file", os.devnull, "-f", DEPLOY / "compose.yaml", "config"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run([*command, "--format", "json"], env=environment, capture_output=True, text=True)


def services(**variables):
    done = compose(REQUIRED | variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def parse(words):
    """Check a command line against its program's own parser, without running it."""
    if words[0] == "cbir":
        commands = typer.main.get_command(app).commands
    else:
        import_ray()
        from ray.scripts.scripts import cli

        commands = cli.commands
    commands[words[1]].make_context(words[1], words[2:])


def check_settings(variables):
    Settings(**{name[5:].lower(): value for name, value in variables.items() if name.startswith("CBIR_")})


@pytest.mark.parametrize("name", REQUIRED)
def test_compose_has_no_default_for_a_secret_or_the_photos(name):
    done = compose(REQUIRED | {name: ""})
    assert done.returncode and name in done.stderr


def test_compose_publishes_only_what_has_a_login_and_only_on_loopback_unless_asked():
    def published(**variables):
        return {
            (name, p["host_ip"]) for name, one in services(**variables).items() for p in one.get("ports", [])
        }

    assert published() == {(name, "127.0.0.1") for name in ("serve", "serve-2", "grafana")}
    assert published(PUBLISH_ON="0.0.0.0") == {(name, "0.0.0.0") for name in ("serve", "serve-2", "grafana")}


def test_composes_commands_settings_and_mounts_fit_the_product():
    found = services()
    for name in ("ray-head", "ray-worker", "serve", "serve-2"):
        service = found[name]
        assert service["image"] == IMAGE
        parse(service["command"])
        check_settings(service["environment"])
        mounts = {mount["target"]: mount for mount in service["volumes"]}
        assert mounts["/photos"]["read_only"] and ("/data" in mounts) == (name == "ray-head")
        assert ("CBIR_CATALOG_URI" in service["environment"]) == (name != "ray-worker")
    parse(found["ray-head"]["healthcheck"]["test"][1:])
    for mount in found["prometheus"]["volumes"] + found["grafana"]["volumes"]:
        assert mount["type"] == "volume" or Path(mount["source"]).is_dir()
    targets = {file.name: yaml.safe_load(file.read_text()) for file in (DEPLOY / "compose-targets").iterdir()}
    assert targets.keys() == {file.name for file in (DEPLOY / "prometheus" / "targets").iterdir()}
    assert targets["serve.yml"] == [
        {"targets": [f"{name}:{Settings().port}" for name in ("serve", "serve-2")]}
    ]
    port = found["ray-head"]["environment"]["CBIR_METRICS_PORT"]
    assert targets["index.yml"] == [{"targets": [f"ray-head:{port}"]}]


def test_composes_milvus_asks_for_a_login_owns_its_volume_and_compacts_its_etcd():
    found = services()
    milvus, prepare = found["milvus"], found["milvus-volume"]
    # Before 2.6.10, port 9091 served the REST API with no login.
    assert tuple(map(int, milvus["image"].rpartition(":v")[2].split("."))) >= (2, 6, 10)
    assert milvus["environment"]["COMMON_SECURITY_AUTHORIZATIONENABLED"] == "true"
    assert prepare["image"] == milvus["image"] and prepare["volumes"][0] in milvus["volumes"]
    assert milvus["depends_on"]["milvus-volume"]["condition"] == "service_completed_successfully"
    mounts = {mount["target"]: mount["source"] for mount in milvus["volumes"]}
    etcd = yaml.safe_load(Path(mounts[milvus["environment"]["ETCD_CONFIG_PATH"]]).read_text())
    assert etcd["auto-compaction-mode"] == "revision" and int(etcd["auto-compaction-retention"]) > 0
    assert etcd["listen-client-urls"].startswith("http://127.0.0.1:")


def test_the_image_has_the_projects_python():
    assert (
        re.search(r"^FROM python:([\d.]+)-", DOCKERFILE, re.M)[1]
        == (ROOT / ".python-version").read_text().strip()
    )


def test_the_image_is_not_root_and_gets_just_what_the_package_needs():
    assert re.findall(r"^USER (\d+)", DOCKERFILE, re.M) == ["10001"]
    copied = {word for line in re.findall(r"^COPY (.*)", DOCKERFILE, re.M) for word in line.split()[:-1]}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {project["readme"], *project["license-files"]} <= copied
    assert (
        set(re.search(r"/src\[(.*?)\]", DOCKERFILE)[1].split(",")) <= project["optional-dependencies"].keys()
    )
    parse(json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.M)[1]))


def test_the_images_last_build_step_runs():
    subprocess.run([sys.executable, DEPLOY / "warm.py"], check=True)


@pytest.fixture(scope="module")
def manifests():
    files = (DEPLOY / "kubernetes").glob("*.yaml")
    return {one["kind"]: one for file in files for one in yaml.safe_load_all(file.read_text())}


@pytest.fixture(scope="module")
def pods(manifests):
    cluster = manifests["RayJob"]["spec"]["rayClusterSpec"]
    groups = [manifests["Deployment"]["spec"], cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    return [*(group["template"] for group in groups), manifests["RayJob"]["spec"]["submitterPodTemplate"]]


def test_manifests_and_rays_pods_fit_the_kubernetes_schema(manifests, pods):
    from kubernetes_validate import ValidationError, validate

    plain = [one for kind, one in manifests.items() if kind != "RayJob"]
    templates = [
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "a"}, "template": p} for p in pods
    ]
    for resource in plain + templates:
        validate(resource, "1.37", strict=True)
    with pytest.raises(ValidationError):
        validate(templates[0] | {"template": {"spec": {"containers": [], "volume": []}}}, "1.37", strict=True)


def test_the_manifests_commands_and_versions_fit_the_product(manifests, pods):
    job = manifests["RayJob"]["spec"]
    cluster = job["rayClusterSpec"]
    parse(shlex.split(job["entrypoint"]))
    parse(pods[0]["spec"]["containers"][0]["command"])
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        parse(["ray", "start", *(f"--{flag}={value}" for flag, value in group["rayStartParams"].items())])
    submitter = job["submitterPodTemplate"]["spec"]
    assert submitter["restartPolicy"] == "Never"  # a Job refuses the default
    assert "command" not in submitter["containers"][0]  # or KubeRay would not fill in its own
    check_settings(manifests["ConfigMap"]["data"])
    assert cluster["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]
    assert {container["image"] for pod in pods for container in pod["spec"]["containers"]} == {IMAGE}


def test_pods_are_not_root_and_two_servers_share_no_volume(manifests, pods):
    assert all(pod["spec"]["securityContext"]["runAsNonRoot"] for pod in pods)
    assert "persistentVolumeClaim" not in json.dumps(pods)
    assert manifests["Deployment"]["spec"]["replicas"] == 2
    assert pods[0]["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"] == "/readyz"
