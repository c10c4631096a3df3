"""Reaching the API server as kubectl does: credential plugins, proxies and older authorities."""

import asyncio
import json
import os
import ssl
import time
from base64 import b64encode
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network
from types import SimpleNamespace

import pytest
import trustme
import uvloop
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.base.errors import InputError
from extender.kube import client as client_module
from extender.kube.client import ApiError, connect, load_credentials
from extender.kube.proxies import proxy_for
from extender.kube.resources import PODS
from tests.support.build import stamp
from tests.support.processes import extender_command, free_port, write_yaml

pytestmark = pytest.mark.slow

VERSION = "client.authentication.k8s.io/v1"
PROXY = "http://127.0.0.1:1"


def kubeconfig(folder, server, user=None, **cluster):
    config = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": server} | cluster}],
        "users": [{"name": "it", "user": user or {"token": "written"}}],
    }
    return write_yaml(folder / "kubeconfig", config)


@asynccontextmanager
async def serving(tls=None):
    """Notes each call's token, and rejects those in `revoked`."""
    port = free_port()
    server = SimpleNamespace(url=f"{'https' if tls else 'http'}://127.0.0.1:{port}", tokens=[], revoked=set())

    async def handler(request):
        server.tokens.append(request.headers.get("Authorization", "").removeprefix("Bearer "))
        return web.json_response({}, status=401 if server.tokens[-1] in server.revoked else 200)

    runner = web.ServerRunner(web.Server(handler))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
    try:
        yield server
    finally:
        await runner.cleanup()


async def read_and_write(client):
    await client.get(PODS.at("a", "b"), dict)
    await client.send("create", PODS.at("a"), {})


class ExecPlugin:
    """A script beside the kubeconfig, which notes what it is told at each run."""

    def __init__(self, folder):
        self._file, self._log = folder / "plugin", folder / "runs"

    def does(self, script):
        self._file.write_text(f'#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> {self._log}\n{script}\n')
        self._file.chmod(0o700)

    def issues(self, token="", first="", **status):
        answer = {"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": token} | status}
        self.does(f"{first}\nprintf %s '{json.dumps(answer)}'")

    def user(self, **more):
        return {"exec": {"apiVersion": VERSION, "command": str(self._file), "interactiveMode": "Never"} | more}

    def runs(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return ExecPlugin(tmp_path)


@pytest.fixture
def clock(monkeypatch):
    """The client's, which a test puts `ahead`."""
    clock = SimpleNamespace(ahead=0)
    clock.time, clock.monotonic = lambda: time.time() + clock.ahead, lambda: time.monotonic() + clock.ahead
    monkeypatch.setattr(client_module, "time", clock)
    return clock


@pytest.mark.parametrize("end", ["expires", "is rejected"])
def test_a_plugin_runs_again_only_when_its_token_ends(tmp_path, plugin, clock, end):
    async def run():
        plugin.issues("first", **({"expirationTimestamp": stamp(time.time() + 900)} if end == "expires" else {}))
        async with serving() as server, connect(kubeconfig(tmp_path, server.url, plugin.user())) as client:
            plugin.issues("second")
            clock.ahead = 800
            await read_and_write(client)
            assert server.tokens == ["first"] * 2
            clock.ahead, server.revoked = 1000, {"first"}
            await asyncio.gather(read_and_write(client), read_and_write(client))
            assert (server.tokens[-2:], len(plugin.runs())) == (["second"] * 2, 2)
            assert ("first" in server.tokens[2:]) == (end == "is rejected")

    asyncio.run(run())


def test_a_plugin_that_fails_on_reload_fails_the_calls_and_none_is_anonymous(tmp_path, plugin, clock):
    async def run():
        plugin.issues("first", expirationTimestamp=stamp(time.time() + 30))
        async with serving() as server, connect(kubeconfig(tmp_path, server.url, plugin.user())) as client:
            plugin.does("exit 3")
            clock.ahead = 100
            for _ in range(5):
                with pytest.raises(ApiError, match="failed with exit code 3"):
                    await client.get(PODS.at("a", "b"), dict)
                with pytest.raises(ApiError, match="failed with exit code 3") as raised:
                    await client.send("create", PODS.at("a"), {})
            assert raised.value.is_definite and not server.tokens and len(plugin.runs()) < 5
            plugin.issues("second")
            clock.ahead += 2
            await read_and_write(client)
            assert server.tokens == ["second"] * 2

    asyncio.run(run())


def test_a_login_shows_its_prompt_and_outlasts_the_call_that_began_it(tmp_path, plugin, clock, capfd):
    async def run():
        plugin.issues("first", expirationTimestamp=stamp(time.time() + 30))
        async with serving() as server, connect(kubeconfig(tmp_path, server.url, plugin.user())) as client:
            wait = f"for _ in $(seq 200); do [ -e {tmp_path}/done ] && break; sleep 0.05; done"
            plugin.issues("second", first=f"echo Enter the code 1234 >&2; {wait}")
            clock.ahead = 100
            async with asyncio.timeout(8):
                while "Enter the code 1234" not in capfd.readouterr().err:
                    with pytest.raises(ApiError, match="Timeout"):
                        await client.send("create", PODS.at("a"), {}, timeout=0.05)
            (tmp_path / "done").touch()
            await read_and_write(client)
            assert (server.tokens, len(plugin.runs())) == (["second"] * 2, 2)

    uvloop.run(run())  # as the commands do, and it starts processes in its own way


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("exit 1", {}, "failed with exit code 1"),
        ("echo secret", {}, "did not print an ExecCredential"),
        (f"""echo '{{"apiVersion": "{VERSION}", "status": {{}}}}'""", {}, "neither a token nor a certificate"),
        ("""echo '{"apiVersion": "v0", "status": {"token": "secret"}}'""", {}, f"did not answer in {VERSION}"),
        ("", {"command": "./absent", "installHint": "Install it first"}, "cannot be run: .* Install it first"),
        ("", {"interactiveMode": "Always"}, "needs a terminal"),
    ],
)
def test_a_plugin_that_fails_at_the_start_is_named(tmp_path, plugin, monkeypatch, script, options, message):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    plugin.does(script)
    with pytest.raises(InputError, match=message) as raised:
        asyncio.run(load_credentials(kubeconfig(tmp_path, PROXY, plugin.user(**options))))
    assert "secret" not in str(raised.value)


def test_nulls_and_gos_zero_time_count_as_unset(tmp_path, plugin):
    plugin.issues("issued", clientKeyData=None, expirationTimestamp="0001-01-01T00:00:00Z")
    found = asyncio.run(
        load_credentials(kubeconfig(tmp_path, PROXY, plugin.user(installHint=None, interactiveMode="")))
    )
    assert (found.headers, found.expires) == ({"Authorization": "Bearer issued"}, float("inf"))


def test_a_token_in_the_file_comes_before_a_plugin(tmp_path, plugin):
    plugin.issues("issued")
    file = kubeconfig(tmp_path, PROXY, plugin.user() | {"token": "written"})
    assert asyncio.run(load_credentials(file)).headers == {"Authorization": "Bearer written"}


def test_a_plugin_beside_the_kubeconfig_is_told_the_cluster_and_may_issue_a_certificate(tmp_path, plugin):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode, ours = ssl.CERT_REQUIRED, authority.issue_cert("client")
    certificate, key = ours.cert_chain_pems[0].bytes().decode(), ours.private_key_pem.bytes().decode()
    plugin.issues(first='[ "$PROFILE" = prod ] || exit 1', clientCertificateData=certificate, clientKeyData=key)
    user = plugin.user(command="./plugin", provideClusterInfo=True, env=[{"name": "PROFILE", "value": "prod"}])
    trust = {"certificate-authority-data": b64encode(authority.cert_pem.bytes()).decode()}

    async def run():
        async with serving(tls) as server, connect(kubeconfig(tmp_path, server.url, user, **trust)) as client:
            await read_and_write(client)
            assert plugin.runs()[0]["spec"] == {"interactive": False, "cluster": {"server": server.url} | trust}

    uvloop.run(run())


def old_certificate(file):
    """Writes a server's, and returns its authority. Both lack the key identifiers that strict checks want."""
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    names = [x509.Name.from_rfc4514_string(f"CN={name}") for name in ("kubernetes", "kube-apiserver")]
    uses = x509.BasicConstraints(True, None), x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    start, end, pem = datetime.now(UTC) - timedelta(1), datetime.now(UTC) + timedelta(1), serialization.Encoding.PEM
    authority, leaf = (
        x509.CertificateBuilder(names[0], name, key.public_key(), x509.random_serial_number(), start, end)
        .add_extension(use, critical=False)
        .sign(keys[0], hashes.SHA256())
        .public_bytes(pem)
        for name, key, use in zip(names, keys, uses, strict=True)
    )
    file.write_bytes(leaf + keys[1].private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return authority


def test_an_older_authority_is_trusted_under_the_strict_default_of_python_3_13(tmp_path, monkeypatch):
    def strict(*arguments, create=ssl.create_default_context, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    authority, tls = old_certificate(tmp_path / "server.pem"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem")

    async def run(trusted):
        trust = {"certificate-authority-data": b64encode(trusted).decode()}
        async with serving(tls) as server, connect(kubeconfig(tmp_path, server.url, **trust)) as client:
            await read_and_write(client)

    asyncio.run(run(authority))
    with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
        asyncio.run(run(old_certificate(tmp_path / "other.pem")))


@pytest.fixture
def environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    return monkeypatch


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_direct"),
    [
        ("10.96.0.1:443", "example.test, 10.96.0.0/12", True),
        ("10.96.0.1:443", "10.0.0.0/12,nonsense/8", False),
        ("[fd00::1]:443", "10.0.0.0/8,fd00::/108", True),
        ("[fd00::1]", "[fd00::1]:443", True),
        ("10.96.0.1:6443", "10.96.0.1:6443", True),
        ("10.96.0.1:6443", "10.96.0.1:443", False),
        ("10.96.0.1", "other.test,*", True),
        ("api.example.test", "EXAMPLE.test", True),
        ("api.example.test", "*.example.test:443", True),
        ("example.test", ".example.test", False),
        ("notexample.test", "example.test,10.0.0.0/8", False),
    ],
)
def test_no_proxy_is_read_as_by_kubectl(tmp_path, environment, server, no_proxy, is_direct):
    """Nothing is sent."""
    environment.setenv("NO_PROXY", no_proxy)
    file = kubeconfig(tmp_path, f"https://{server}")
    assert asyncio.run(load_credentials(file)).request_options["proxy"] == (None if is_direct else PROXY)


@settings(max_examples=60)
@given(st.integers(0, 255), st.integers(0, 255), st.integers(24, 32), st.text("ab./:[], ", max_size=12))
def test_a_cidr_covers_exactly_its_addresses_whatever_stands_beside_it(environment, host, base, bits, junk):
    network = ip_network(f"10.0.0.{base}/{bits}", strict=False)
    environment.setenv("NO_PROXY", f"{junk},{network},{junk}")
    assert proxy_for(f"https://10.0.0.{host}") == (None if host >> 32 - bits == base >> 32 - bits else PROXY)


@pytest.mark.parametrize("is_in_the_kubeconfig", [False, True])
def test_loopback_is_reached_directly_unless_the_kubeconfig_names_a_proxy(tmp_path, environment, is_in_the_kubeconfig):
    async def run():
        async with serving() as server, serving() as proxy:
            environment.setenv("HTTP_PROXY", proxy.url)
            named = {"proxy-url": proxy.url} if is_in_the_kubeconfig else {}
            async with connect(kubeconfig(tmp_path, server.url, **named)) as client:
                await read_and_write(client)
            assert (len(server.tokens), len(proxy.tokens)) == ((0, 2) if is_in_the_kubeconfig else (2, 0))

    asyncio.run(run())


def with_contexts(folder, current, **servers):
    config = {
        "current-context": current,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}} for name in servers],
        "clusters": [{"name": name, "cluster": {"server": server}} for name, server in servers.items()],
        "users": [{"name": name, "user": {"token": name}} for name in servers],
    }
    return write_yaml(folder / "kubeconfig", config)


def test_a_context_comes_before_the_current_one_and_the_pods_account(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(with_contexts(tmp_path, "test", test=PROXY, prod=f"{PROXY}/prod")))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    found = asyncio.run(load_credentials(None, "prod"))
    assert (found.host, found.headers) == (f"{PROXY}/prod", {"Authorization": "Bearer prod"})


@pytest.mark.parametrize("command", ["serve", "clean-up", "explain p", "snapshot", "doctor"])
def test_each_command_lists_the_contexts_for_an_unknown_one(tmp_path, command):
    file = with_contexts(tmp_path, "test", test=PROXY, prod=PROXY)
    result = extender_command(*command.split(), "--kubeconfig", file, "--context=prd", check=False)
    assert result.returncode == 2
    assert "it has no context 'prd'; pass --context with one of: prod, test" in result.stderr


def test_a_file_with_no_current_context_or_with_a_tab_says_so(tmp_path):
    with pytest.raises(InputError, match="no current context; pass --context with one of: test"):
        asyncio.run(load_credentials(file := with_contexts(tmp_path, "", test=PROXY)))
    file.write_text("users:\n\t- token: hush\n")
    with pytest.raises(InputError, match=r"line 2.*tab") as raised:
        asyncio.run(load_credentials(file))
    assert "hush" not in str(raised.value)


def test_a_running_command_does_not_follow_kubectl_to_another_cluster(tmp_path, clock):
    async def run():
        async with serving() as test, serving() as prod:
            async with connect(with_contexts(tmp_path, "test", test=test.url, prod=prod.url)) as client:
                with_contexts(tmp_path, "prod", test=test.url, prod=prod.url)
                clock.ahead = 3600
                await read_and_write(client)
            return test.tokens, prod.tokens

    assert asyncio.run(run()) == (["test", "test"], [])
