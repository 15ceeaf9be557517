"""Against asyncua's own server, started here on loopback."""

import asyncio
import csv
import os
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from time import monotonic

import pytest
from commands import PATIENCE, free_port, livegp, messages, started, wait_for_lines, wait_until

asyncua = pytest.importorskip("asyncua", reason="OPC UA tests need: pip install 'livegp[opcua]'")
pytestmark = pytest.mark.usefixtures("in_empty_folder")

from asyncua import ua  # noqa: E402
from asyncua.crypto import cert_gen  # noqa: E402
from asyncua.crypto.permission_rules import User, UserRole  # noqa: E402
from cryptography.x509.oid import ExtendedKeyUsageOID  # noqa: E402

from livegp.connectors import open_source  # noqa: E402
from livegp.connectors.address import with_options  # noqa: E402
from livegp.connectors.protocols import Context  # noqa: E402
from livegp.runtime.runner import Runner  # noqa: E402
from livegp.tables import ReadOptions  # noqa: E402

START = datetime(2024, 1, 1, tzinfo=UTC)


class Plant:
    """Its nodes outlive a restart of the server's network side, and all but ``blind`` have history."""

    def __init__(self):
        self.address, self._loop = f"opc.tcp://127.0.0.1:{free_port()}", asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.nodes, self.password = {}, None
        self.call(self._build())

    def call(self, request):
        return asyncio.run_coroutine_threadsafe(request, self._loop).result()

    def get_user(self, server, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if password == self.password else None

    async def _build(self):
        self.server = server = asyncua.Server(user_manager=self)
        await server.init()
        server.set_endpoint(self.address)
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        await server.register_namespace("urn:plant")
        folder = await server.nodes.objects.add_folder("ns=2;s=Unit", "2:Unit")
        for name in "flow", "purity", "blind", "estimate":
            kind = ua.VariantType.Float if name == "estimate" else ua.VariantType.Double
            self.nodes[name] = await folder.add_variable(f"ns=2;s={name}", f"2:{name}", -1.0, kind)
        await self.nodes["estimate"].set_writable()
        for name in "flow", "purity":
            await self.nodes[name].write_attribute(ua.AttributeIds.Historizing, ua.DataValue(ua.Variant(True)))

    def reset(self):
        storage = self.server.iserver.history_manager.storage
        for name in "flow", "purity":
            storage._datachanges.pop(self.nodes[name].nodeid, None)
            self.call(storage.new_historized_node(self.nodes[name].nodeid, None))
        self.password = None
        self.call(self.nodes["estimate"].write_value(-1.0, ua.VariantType.Float))
        for name in "flow", "purity", "blind":
            self.report(name, 0, 0.0)

    def report(self, name, second, value, status=ua.StatusCodes.Good):
        data = ua.DataValue(ua.Variant(value), ua.StatusCode(status), START + timedelta(seconds=second))
        self.call(self.server.write_attribute_value(self.nodes[name].nodeid, data))
        if name != "blind":
            self.call(self.server.iserver.history_manager.storage.save_node_value(self.nodes[name].nodeid, data))

    def start(self):
        self.call(self.server.start())

    def stop(self):
        self.call(self.server.bserver.stop())


@pytest.fixture(scope="module")
def built():
    return Plant()


@pytest.fixture
def plant(built):
    built.reset()
    built.start()
    yield built
    built.stop()


def values(plant, nodes, saved, said):
    """Yield each value as (second, tag, value, quality), with the cursor stored as a run would."""
    address = with_options(plant.address, {"nodes": nodes})
    source = open_source(address, True, saved, Context(said.append, bool, None, 0, []))
    deadline = monotonic() + PATIENCE

    def tick():
        assert monotonic() < deadline, said

    for table in source.tables(ReadOptions(), [], tick):
        for rows in table:
            saved |= source.cursor
            source.commit()
            for time, *others in zip(*map(rows.cells, range(4)), strict=True):
                yield (datetime.fromisoformat(time) - START).total_seconds(), *others


def stop_after(results, monkeypatch):
    deadline = monotonic() + PATIENCE

    def tick(runner, own=Runner.tick):
        if runner.state.results >= results or monotonic() > deadline:
            runner.stop()
        own(runner)

    monkeypatch.setattr(Runner, "tick", tick)


def test_values_keep_their_times_and_status_and_an_outage_is_filled_from_history(plant, monkeypatch):
    monkeypatch.setattr("livegp.connectors.opcua.source._PAGE_VALUES", 3)
    said = []
    feed = values(plant, "f=nsu=urn:plant;s=flow\nns=2;s=blind", {}, said)
    assert {next(feed), next(feed)} == {(0, "f", "0.0", "Good"), (0, "blind", "0.0", "Good")}
    plant.report("flow", 1, 7.0, ua.StatusCodes.UncertainSensorNotAccurate)
    assert next(feed) == (1, "f", "", "UncertainSensorNotAccurate")
    plant.stop()
    for second in range(2, 10):
        plant.report("flow", second, float(second))
        plant.report("blind", second + 0.5, float(second))
    plant.start()
    assert [next(feed) for _ in range(10)] == [
        (1.000001, "blind", "", "BadNoCommunication"),
        *((second, "f", f"{second}.0", "Good") for second in range(2, 10)),
        (9.5, "blind", "9.0", "Good"),
    ]
    feed.close()
    assert [line.split()[0] for line in said] == ["Listening", "Lost", "Reconnected", "The"]


def test_a_run_survives_a_kill_and_a_restart_and_writes_only_the_named_node(plant, monkeypatch):
    def report(seconds):
        for second in seconds:
            plant.report("flow", second, float(second % 7))
            plant.report("purity", second, 2.0 * (second % 7) + second / 1000)

    command = f"run {plant.address} --node ns=2;s=Unit --target purity --inputs flow --every 1s --state s --out out.csv"
    with started(f"{command} --write mean=ns=2;s=estimate"):
        wait_for_lines("out.csv", 2)
        report(range(1, 20))
        wait_for_lines("out.csv", 21)
        plant.stop()
        report(range(20, 40))
        wait_until(lambda: "Lost" in messages())
        plant.start()
        wait_for_lines("out.csv", 41)
        last = float(Path("out.csv").read_text().splitlines()[-1].split(",")[2])
        wait_until(lambda: plant.call(plant.nodes["estimate"].read_value()) == pytest.approx(last))
    report(range(40, 60))
    stop_after(60, monkeypatch)
    livegp(f"{command} --write mean=ns=2;s=estimate")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [float(row["y"]) for row in rows] == [2.0 * (second % 7) + second / 1000 for second in range(60)]
    assert rows[-1]["time"] == "2024-01-01T00:00:59Z"
    present = {name: plant.call(node.read_value()) for name, node in plant.nodes.items()}
    assert present == {"flow": 3, "purity": 6.059, "blind": 0, "estimate": pytest.approx(float(rows[-1]["mean"]))}


@pytest.mark.parametrize(
    ("command", "header"),
    [
        ("run --key tag --target value --write flow.alarm=ns=2;s=estimate", "time,tag,y,"),
        ("watch --sensors flow,purity --reference 50 --every 1s --write alarm=ns=2;s=estimate", "time,score,"),
    ],
)
def test_each_node_can_have_a_model_or_all_can_be_watched(plant, command, header, monkeypatch):
    stop_after(1, monkeypatch)
    assert livegp(f"{command} {plant.address} --node ns=2;s=Unit").stdout.startswith(header)
    assert plant.call(plant.nodes["estimate"].read_value()) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Name the nodes to read"),
        ("--node ns=2;s=nothing", "has no node"),
        ("--node flow", "has no node"),
        ("--node ns=2;s=flow --write mean=ns=2;s=flow", "both read and written"),
        ("--node ns=2;s=flow --write mean=ns=2;s=blind", "cannot be written"),
        ("--node ns=2;s=flow --write guess=ns=2;s=estimate", "The results are"),
    ],
)
def test_a_mistake_is_named(plant, options, message):
    assert message in livegp(f"run {plant.address} --target flow {options}", fails=True).stderr


def test_a_password_travels_only_encrypted_to_the_trusted_server(plant, monkeypatch):
    for name in "server", "client", "stranger":
        usage = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        files = Path(f"{name}.pem"), Path(f"{name}.der")
        plant.call(cert_gen.setup_self_signed_certificate(*files, f"urn:{name}", "localhost", usage, {}))
    plant.stop()
    plant.call(plant.server.load_certificate("server.der"))
    plant.call(plant.server.load_private_key("server.pem"))
    plant.server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    plant.server._policies.clear()
    plant.password = "correct-horse"
    plant.start()

    def first(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"LIVEGP_OPCUA_{name}", value)
        return next(values(plant, "ns=2;s=flow", {}, []))

    with pytest.raises(ValueError, match="signed and encrypted"):
        first(USERNAME="operator7", PASSWORD="hunter2")
    with pytest.raises(ConnectionError, match="BadUserAccessDenied") as refusal:
        first(CERT_FILE="client.der", KEY_FILE="client.pem", SERVER_CERT_FILE="server.der")
    assert os.environ["LIVEGP_OPCUA_PASSWORD"] not in str(refusal.value)
    assert first(PASSWORD="correct-horse") == (0, "flow", "0.0", "Good")
    monkeypatch.setattr("livegp.connectors.opcua.session._REQUEST_SECONDS", 1)
    with pytest.raises(ConnectionError):
        first(SERVER_CERT_FILE="stranger.der")
