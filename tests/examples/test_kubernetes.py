from pathlib import Path

import pytest
import yaml

from samerun.cli.attach import attach
from samerun.cli.serve import record
from samerun_cassettes import config

FOLDER = Path(__file__).parents[2] / "examples" / "kubernetes"


@pytest.mark.parametrize("name", ["sidecar.yaml", "shared.yaml"])
def test_a_manifest_gives_samerun_arguments_that_it_takes_and_folders_that_are_mounted(name):
    objects = {one["kind"]: one for one in yaml.safe_load_all((FOLDER / name).read_text())}
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (proxy,) = [one for one in pod.get("initContainers", []) + pod["containers"] if one["name"] == "samerun"]
    assert proxy["args"][:2] == ["serve", "record"]
    given = record.make_context("record", proxy["args"][2:]).params
    assert {str(given["ca_dir"]), str(given["spool"])} <= {mount["mountPath"] for mount in proxy["volumeMounts"]}
    if given["config_file"]:
        assert config.parse(yaml.safe_load(objects["ConfigMap"]["data"][given["config_file"].name])).store.keep_if


def test_the_sidecar_s_agent_is_attached_to_the_proxy_s_address_and_certificate():
    objects = {one["kind"]: one for one in yaml.safe_load_all((FOLDER / "sidecar.yaml").read_text())}
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (proxy,), (agent,) = pod["initContainers"], pod["containers"]
    assert agent["command"][1] == "attach"
    given = attach.make_context("attach", agent["command"][2:] + agent["args"]).params
    assert f"--listen={given['proxy'].removeprefix('http://')}" in proxy["args"]
    assert f"--ca-dir={given['ca'].parent}" in proxy["args"]
    assert str(given["ca"].parent) in [mount["mountPath"] for mount in agent["volumeMounts"]]
