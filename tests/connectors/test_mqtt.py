"""Against a real broker, started here on loopback."""

import getpass
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from commands import free_port, livegp, log_lines, messages, started, wait_for_lines, wait_until, write
from machines import linear_plant

from livegp import load
from livegp.connectors import open_source
from livegp.connectors.protocols import Context
from livegp.tables import ReadOptions

paho = pytest.importorskip("paho.mqtt.client", reason="MQTT tests need: pip install 'livegp[mqtt]'")
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
pytestmark = [
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.skipif(not MOSQUITTO, reason="MQTT tests need a broker: apt install mosquitto"),
]
LINES = log_lines(90)
PAYLOADS = [json.dumps({"t": t, "x": float(x), "y": float(y)}) for t, x, y in (line.split(",") for line in LINES[1:])]


class Broker:
    def __init__(self):
        self.port = free_port()
        self.address = f"mqtt://127.0.0.1:{self.port}"
        self.process, self.clients = None, []

    def start(self, settings="allow_anonymous true"):
        common = f"user {getpass.getuser()}\npersistence true\npersistence_location {Path.cwd()}/\n"
        write("broker.conf", f"{common}listener {self.port} 127.0.0.1\n{settings}\n")
        with open("broker.log", "wb") as log:
            self.process = subprocess.Popen([MOSQUITTO, "-c", "broker.conf"], stderr=log)
        wait_until(lambda: "running" in Path("broker.log").read_text())

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def client(self, name="", prepare=None):
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, clean_session=not name)
        if prepare:
            prepare(client)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self.clients.append(client)
        return client

    def publish(self, payloads, topic="plant/pump", prepare=None):
        client = self.client(prepare=prepare)
        for receipt in [client.publish(topic, payload, qos=1) for payload in payloads]:
            receipt.wait_for_publish(30)
        client.disconnect()

    def collect(self, topic):
        received, granted, client = [], [], self.client("collector")
        client.on_message = lambda client, data, message: received.append(json.loads(message.payload))
        client.on_subscribe = lambda *details: granted.append(True)
        client.subscribe(topic, qos=1)
        wait_until(lambda: granted)
        return received


@pytest.fixture
def broker(in_empty_folder):
    broker = Broker()
    write("stderr.txt", "")
    yield broker
    for client in broker.clients:
        client.disconnect()
        client.loop_stop()
    if broker.process:
        broker.stop()


def listening():
    wait_until(lambda: "Listening" in messages())


def unbroken(lines=LINES):
    return livegp(f"run {write('whole.csv', lines)} --time t --target y").stdout


def test_source_and_sink_survive_a_broker_restart(broker):
    broker.start()
    received = broker.collect("results")
    with started(f"run {broker.address}/plant/# --time t --target y --out {broker.address}/results") as process:
        listening()
        broker.publish([*PAYLOADS[:30], "not JSON"])
        wait_until(lambda: len(received) >= 10)
        broker.stop()
        wait_until(lambda: "Lost" in messages())
        broker.start()
        broker.publish(PAYLOADS[30:])
        wait_until(lambda: len({row["t"] for row in received}) == 90)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    means = {row["t"]: row["mean"] for row in received}  # a result may be delivered twice
    assert means == {line.split(",")[0]: float(line.split(",")[2]) for line in unbroken().splitlines()[1:]}
    assert "91 read: 90 learned, 1 bad and skipped" in messages()
    assert "Reconnected" in messages()


def test_messages_sent_while_killed_are_not_lost(broker):
    broker.start()
    command = f"run {broker.address}/plant/pump --time t --target y --state s --out o.csv"
    with started(command):
        listening()
        broker.publish(PAYLOADS[:40])
        wait_for_lines("o.csv", 20)
    broker.publish(PAYLOADS[40:])
    with started(command) as process:
        wait_for_lines("o.csv", 91)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert Path("o.csv").read_text() == unbroken()


def test_readings_that_repeat_the_last_runs_are_new(broker):
    broker.start()
    for count in 31, 61:
        with started(f"run {broker.address}/plant/a --target value --state s --out o.csv") as process:
            listening()
            broker.publish(map(str, range(30)), "plant/a")
            wait_for_lines("o.csv", count)
            process.send_signal(signal.SIGTERM)
            assert process.wait() == 0
        assert "30 read: " in messages()
        assert "already" not in messages()


def test_bare_numbers_on_one_topic_per_sensor(broker):
    broker.start()
    with started(f"run {broker.address}/plant/+ --key topic --target value --out o.csv"):
        listening()
        broker.publish(["1.5", "1.6"], "plant/a")
        broker.publish(["900"], "plant/b")
        wait_for_lines("o.csv", 4)
    rows = [line.split(",")[:2] for line in Path("o.csv").read_text().splitlines()]
    assert rows == [["topic", "y"], ["plant/a", "1.5"], ["plant/a", "1.6"], ["plant/b", "900.0"]]


@pytest.mark.skipif(not shutil.which("openssl"), reason="the TLS test needs openssl")
def test_tls_and_credentials_from_the_environment(broker, monkeypatch):
    certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -days 2 -subj /CN=127.0.0.1"
    subprocess.run(["openssl", *certificate.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", "passwords", "operator7", "correct-horse"], check=True)
    broker.start("certfile ca.pem\nkeyfile key.pem\npassword_file passwords")
    command = (
        f"run mqtts://127.0.0.1:{broker.port}/plant/pump --time t --target y --state s --out o.csv --report r.html"
    )
    assert "LIVEGP_MQTT_CA_FILE" in livegp(command, fails=True).stderr
    monkeypatch.setenv("LIVEGP_MQTT_CA_FILE", "ca.pem")
    monkeypatch.setenv("LIVEGP_MQTT_USERNAME", "operator7")
    monkeypatch.setenv("LIVEGP_MQTT_PASSWORD", "wrong-horse")
    refusal = livegp(command, fails=True).stderr
    assert "refused the connection" in refusal
    monkeypatch.setenv("LIVEGP_MQTT_PASSWORD", "correct-horse")

    def log_in(client):
        client.tls_set("ca.pem")
        client.username_pw_set("operator7", "correct-horse")

    with started(command) as process:
        listening()
        broker.publish(PAYLOADS[:10], prepare=log_in)
        wait_for_lines("o.csv", 11)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    written = refusal.encode() + b"".join(Path(name).read_bytes() for name in ("stderr.txt", "s", "o.csv", "r.html"))
    assert b"horse" not in written
    assert b"operator7" not in written


def test_mistakes_are_named(broker):
    broker.start()
    loop = livegp(f"run {broker.address}/# --target y --out {broker.address}/results", fails=True)
    assert "they would come back" in loop.stderr
    shared = livegp(f"run {broker.address}/$share/g/a/+ --target y --out {broker.address}/a/results", fails=True)
    assert "they would come back" in shared.stderr
    assert "not an MQTT topic" in livegp(f"run {broker.address}/a#b --target y", fails=True).stderr
    broker.stop()
    assert "Cannot connect" in livegp(f"run {broker.address}/a --target y", fails=True).stderr


def test_a_kill_during_a_backlog_repeats_nothing_and_the_host_may_change(broker):
    broker.start()
    command = f"run {broker.address}/plant/a --target value --state s --out o.csv"
    with started(command):
        listening()
    os.rename("s", "moved")  # the first client id comes from the host's name and this path
    command = command.replace("--state s", "--state moved")
    broker.publish(map(str, range(900)), "plant/a")
    with started(command):
        wait_for_lines("o.csv", 2)
    broker.publish(["900"], "plant/a")
    with started(command):
        wait_until(lambda: "\n900.0," in Path("o.csv").read_text())
    assert [float(line.partition(",")[0]) for line in Path("o.csv").read_text().splitlines()[1:]] == list(range(901))


def test_a_backlog_waits_in_the_run_and_not_in_the_brokers_short_queue(broker):
    broker.start("allow_anonymous true\nmax_queued_messages 10")
    with started(f"run {broker.address}/plant/a --target value --out o.csv") as process:
        listening()
        process.send_signal(signal.SIGSTOP)
        broker.publish(map(str, range(500)), "plant/a")
        process.send_signal(signal.SIGCONT)
        wait_for_lines("o.csv", 501)
    assert Path("o.csv").read_text().splitlines()[-1].startswith("499.0,")


def test_each_device_has_its_own_inputs_and_an_unclear_number_is_a_bad_row(broker):
    broker.start()
    with started(f"run {broker.address}/plant/+ --key topic --target value --state s --out o.csv") as process:
        listening()
        broker.publish(['{"speed": 1, "value": 2}', "1,234"], "plant/pump")
        wait_until(lambda: "Skipped line 2" in messages())
        broker.publish(['{"load": [3], "value": 4}'], "plant/fan")
        wait_for_lines("o.csv", 3)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    models = load("s")
    models["plant/pump"].predict_one({"speed": 1})
    models["plant/fan"].predict_one({"load.0": 1})
    with pytest.raises(ValueError, match="load"):
        models["plant/fan"].predict_one({"speed": 1})


def test_a_refused_result_is_not_delivered(broker):
    write("acl", "topic read #\n")
    broker.start("allow_anonymous true\nacl_file acl")
    command = f"run {write('log.csv', LINES)} --time t --target y --state s --out {broker.address}/results"
    assert "refused a result" in livegp(command, fails=True).stderr
    assert not load("s").scores().rows


@pytest.mark.parametrize(("state", "expiry"), [(None, 300), ("s", 0xFFFFFFFF)])
def test_only_a_state_keeps_a_session_for_ever_and_its_id_can_be_set(broker, state, expiry, monkeypatch):
    broker.start()
    monkeypatch.setenv("LIVEGP_MQTT_CLIENT_ID", "line-3")
    asked, connect = [], paho.Client.connect
    monkeypatch.setattr(paho.Client, "connect", lambda *a, **k: asked.append(k["properties"]) or connect(*a, **k))
    source = open_source(f"{broker.address}/a", False, {}, Context(print, bool, state, 0, ()))
    with pytest.raises(ZeroDivisionError):
        next(source.tables(ReadOptions(), [], lambda: 1 / 0))
    assert asked[0].SessionExpiryInterval == expiry
    assert "as line-3" in Path("broker.log").read_text()


def test_a_watch_that_is_killed_goes_on_with_the_same_verdicts(broker):
    payloads = [json.dumps(dict(zip("abcd", row, strict=True))) for row in linear_plant(0, 90).round(3).tolist()]
    whole = livegp(f"watch {write('whole.jsonl', [text + chr(10) for text in payloads])} --reference 60").stdout
    broker.start()
    for part in slice(0, 70), slice(70, 90):
        with started(f"watch {broker.address}/plant/pump --reference 60 --state s --out o.csv"):
            listening()
            broker.publish(payloads[part])
            wait_for_lines("o.csv", 1 + part.stop)
    assert Path("o.csv").read_text() == whole


def test_one_topic_per_tag_and_one_for_the_lab_survive_a_kill(broker):
    broker.start()
    feeds = f"{broker.address}/plant/+ --lab {broker.address}/lab"
    command = f"run {feeds} --time t --tag topic --value value --every 1 --inputs plant/a,plant/b --target y"
    client = broker.client()

    def send(times):
        for t in times:
            for topic, at in ("plant/a", t - 0.5), ("plant/b", t - 0.25):
                client.publish(topic, json.dumps({"t": at, "value": t % 7}), qos=1).wait_for_publish(30)

    with started(f"{command} --state s --out o.csv"):
        listening()
        send(range(20))
        wait_until(lambda: messages().count("Listening") == 2)
        wait_for_lines("o.csv", 19)
    broker.publish([json.dumps({"t": t, "value": 2 * (t % 7)}) for t in range(15)], "lab")
    send(range(20, 30))
    with started(f"{command} --state s --out o.csv") as process:
        wait_for_lines("o.csv", 1 + 28 + 15)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0, messages()
    rows = [line.split(",") for line in Path("o.csv").read_text().splitlines()[1:]]
    assert [int(row[0]) for row in rows if not row[1]] == list(range(28))
    assert [int(row[0]) for row in rows if row[1]] == list(range(15))
    assert load("s").predict_one({"plant/a": 3, "plant/b": 3}).mean == pytest.approx(6, abs=0.5)


def test_bare_numbers_on_one_topic_per_tag_take_the_time_of_their_arrival(broker):
    broker.start()
    client = broker.client()

    def has_results():
        for topic in "plant/a", "plant/y":
            client.publish(topic, "1.5", qos=1).wait_for_publish(30)
        return Path("o.csv").exists() and "Z,1.5," in Path("o.csv").read_text()

    with started(f"run {broker.address}/plant/+ --tag topic --value value --every 50ms --target plant/y --out o.csv"):
        listening()
        wait_until(has_results)
    assert "Making a row every 0.05s from 'plant/a'" in messages()
