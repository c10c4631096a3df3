"""The service as a process, serving from files."""

import json
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
import urllib3

from tests.support import build
from tests.support.build import node, pod, policy, pool, unit
from tests.support.processes import HTTP, Extender, extender_command, status_of, until, write_yaml

pytestmark = pytest.mark.slow

WEB = {"app": "web"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Extender(tmp_path_factory.mktemp("demo"), "--demo") as extender:
        yield extender.ready()
        assert "Traceback" not in extender.log()


def test_the_demo_prints_a_request_that_works(demo):
    command = until(lambda: [line for line in demo.log().splitlines() if "curl" in line])[0]
    answer = demo.post("filter", json.loads(command.split("'")[1])).json()
    assert answer["NodeNames"] == ["onprem-1"]
    assert answer["FailedAndUnresolvableNodes"]["onprem-2"] == "node(s) reported insufficient IPs"
    assert demo.metric('extender_refusals_total{rule="ip"}') >= 1
    assert demo.metric('extender_verb_duration_seconds_count{verb="filter"}') >= 1
    assert demo.metric("extender_open_claims") >= 1


def test_keys_are_read_in_any_case(demo):
    reader = {"METADATA": {"Name": "x"}, "Spec": {"Volumes": [{"persistentvolumeclaim": {"ClaimName": "imagenet"}}]}}
    answer = demo.post("prioritize", {"pod": reader, "nodes": None, "nodenames": ["cloud-3", "cloud-1"]}).json()
    assert answer == [{"Host": "cloud-3", "Score": 3}, {"Host": "cloud-1", "Score": 10}]


def test_whole_nodes_come_back_whole_and_unseen_ones_are_taken_at_their_word(demo):
    offered = [node("cloud-3") | {"extra": [1]}, node("onprem-2"), node("unseen", SufficientIP="False")]
    answer = demo.post("filter", {"Pod": pod("x"), "Nodes": {"items": offered}, "NodeNames": None}).json()
    assert (answer["Nodes"]["items"], answer["NodeNames"]) == (offered[:1], None)
    assert set(answer["FailedAndUnresolvableNodes"]) == {"onprem-2", "unseen"}


def test_five_thousand_large_node_objects_fit(demo):
    offered = [node("cloud-3", annotations={"padding": "x" * 20_000})] * 5000
    assert len(demo.post("filter", {"Pod": pod("x"), "Nodes": {"items": offered}}).json()["Nodes"]["items"]) == 1


@pytest.mark.parametrize(
    ("verb", "body", "cause"),
    [
        ("filter", b"", "request body: Input data was truncated"),
        ("filter", b"{nope}", "request body: JSON is malformed"),
        ("filter", b"[]", "Expected object, got array"),
        ("filter", b'{"NodeNames":[]}', "Pod: this key is required"),
        ("filter", b'{"Pod":{}}', "NodeNames or Nodes"),
        ("filter", b'{"Pod":{},"NodeNames":["a",1]}', "NodeNames: expected an array of strings"),
        ("prioritize", b'{"Pod":{"spec":{"volumes":3}},"NodeNames":[]}', "Pod: spec.volumes: expected array"),
        ("prioritize", b'{"Pod":{},"Nodes":{"items":[{}]}}', "Nodes.items[0]: metadata.name"),
        ("prioritize", b'{"Pod":{},"Nodes":[]}', "Nodes: Expected object"),
        pytest.param("filter", b'{"Pod":' + b"[" * 100_000, "nested too deeply", id="deep"),
        ("preempt", b'{"Pod":{},"NodeNameToMetaVictims":{"n":{"Pods":3}}}', "NodeNameToMetaVictims.n: pods"),
        ("bind", b'{"PodName":"p","PodNamespace":"default","Node":"n"}', "PodUID: this key is required"),
    ],
)
def test_a_bad_request_gets_a_400_with_the_cause(demo, verb, body, cause):
    response = HTTP.request("POST", f"{demo.url}/{verb}", body=body)
    assert (response.status, cause in response.json()["Error"]) == (400, True), response.data


def test_too_much_gets_a_413_before_it_is_sent(demo):
    with socket.create_connection(("127.0.0.1", demo.port), timeout=10) as connection:
        connection.sendall(b"POST /filter HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999\r\n\r\n")
        assert b" 413 " in connection.recv(100)
    assert demo.post("filter", {"Pod": {}, "NodeNames": ["n"] * 100_001}).status == 413


@pytest.mark.parametrize(
    ("head", "entry", "mebibytes", "tail"),
    [
        (b'{"NodeNames":[],"Pod":{"spec":{"containers":[', b"{},", 7.9, b"{}]}}}"),
        (b'{"NodeNames":[],"Pod":{"spec":{"containers":[', b'{"ports":[' + b"{}," * 99 + b"{}]},", 7.9, b"{}]}}}"),
        (b'{"Pod":{},"Nodes":{"items":[', b"{},", 12, b"{}]}}"),
        (b'{"Pod":{},"NodeNames":[],"padding":[', b"0,", 12, b"0]}"),
    ],
    ids=["containers", "ports", "items", "padding"],
)
def test_a_request_of_countless_small_values_is_refused_unparsed(demo, head, entry, mebibytes, tail):
    body = head + entry * int(mebibytes * 2**20 / len(entry)) + tail
    response = HTTP.request("POST", f"{demo.url}/filter", body=body)
    assert (response.status, b"more than" in response.data) == (413, True)


def test_the_status_port_has_no_verbs_and_names_no_pod(demo):
    assert HTTP.request("POST", f"{demo.status_url}/bind", json={}).status == 404
    assert b"web-" not in HTTP.request("GET", f"{demo.status_url}/metrics").data


def test_filter_waits_for_a_claim_to_settle_and_a_claim_expires(tmp_path):
    nodes = write_yaml(tmp_path / "nodes.yaml", *pool("a", 2, ips=1), *pool("b", 1))
    rules = write_yaml(tmp_path / "policy.yaml", policy(unit("a"), unit("b")))
    config = {"shortlist": 16, "claims": {"wait": "4s", "expiry": "3s"}}
    with Extender(tmp_path, "--cluster", nodes, rules, config=config) as extender, ThreadPoolExecutor() as threads:

        def passing(name):
            request = {"Pod": pod(name, WEB, meta={"uid": name}), "NodeNames": ["a-0", "a-1", "b-0"]}
            return extender.ready().post("filter", request).json()["NodeNames"]

        def bind(name, where):
            return extender.post(
                "bind", {"PodName": name, "PodNamespace": "default", "PodUID": name, "Node": where}
            ).json()

        assert len(passing("first")) == 2
        second = threads.submit(passing, "second")
        time.sleep(0.3)
        assert bind("first", "a-1") == bind("first", "a-1") == {"Error": ""}
        assert second.result() == ["a-0"]
        assert "already bound to a-1" in bind("first", "a-0")["Error"]
        assert "no pod default/stranger" in bind("stranger", "a-0")["Error"]
        until(lambda: extender.metric("extender_open_claims") == 0)
        assert passing("third") == ["a-0"]
        extender.popen.terminate()
        assert extender.popen.wait(20) == 0
        assert extender.log().endswith("stopped\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--demo", "--listen", "0.0.0.0:1"], "is not loopback"),
        (["--demo", "--listen", "8888"], "--listen: expected HOST:PORT"),
        (["--cluster", "missing.yaml"], "missing.yaml: No such file"),
        (["--kubeconfig", "missing"], "missing: no such file"),
        (["--demo", "--kubeconfig", "x"], "only one of"),
    ],
)
def test_a_mistake_at_start_up_gets_one_line(arguments, message):
    result = extender_command("serve", *arguments, check=False)
    assert (result.returncode, message in result.stderr, result.stderr.count("\n")) == (2, True, 1), result.stderr


def test_a_broken_kubeconfig_does_not_leak_its_token(tmp_path):
    (tmp_path / "config").write_text("users: [{user: {token: s3cret: :}}")
    result = extender_command("serve", "--kubeconfig", tmp_path / "config", check=False)
    assert ("line 1, column 30: not valid YAML" in result.stderr, "s3cret" in result.stderr) == (True, False)


def test_the_verbs_can_require_a_client_certificate(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    cluster = write_yaml(tmp_path / "cluster.yaml", build.node("n"))
    flags = ["--tls-cert-file", tmp_path / "server.pem", "--tls-key-file", tmp_path / "server.pem"]

    def status_with(issuer):
        context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        if issuer:
            issuer.issue_cert("scheduler").configure_cert(context)
        return status_of(
            f"https://127.0.0.1:{extender.port}/filter", urllib3.PoolManager(ssl_context=context, retries=False)
        )

    with Extender(tmp_path, "--cluster", cluster, *flags, "--client-ca-file", tmp_path / "ca.pem") as extender:
        extender.ready()
        assert [status_with(one) for one in (authority, None, trustme.CA())] == [405, None, None]
