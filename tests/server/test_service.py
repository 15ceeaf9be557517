"""The service, over real connections on loopback."""

import json
import re
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from commands import PATIENCE, free_port, livegp, log_lines, messages, started, wait_until, write

from livegp import StreamGP, load
from livegp.cli import main
from livegp.runtime.recording import Recording
from livegp.runtime.runner import Runner
from livegp.runtime.state import State, StateFile

pytest.importorskip("fastapi_offline", reason="the service's tests need: pip install 'livegp[serve]'")
httpx = pytest.importorskip("httpx")
pytestmark = pytest.mark.usefixtures("in_empty_folder")

LINES = log_lines(400)
ROWS = [{"t": t, "x": float(x), "y": float(y)} for t, x, y in (line.split(",") for line in LINES[1:])]
SPIKE = ROWS[390] | {"y": 30.0}
SERVE = "serve --state s --time t --target y"
TOKEN = "correct-horse-battery"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
EXAMPLES = Path(__file__).parents[2] / "examples" / "service"


def connected(port, **options):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False, **options)


@contextmanager
def served(command, **options):
    """Run a command in a thread of this process, and give a client of it."""
    port, runners, failures = free_port(), [], []

    def run():
        try:
            main([*command.split(), "--serve", str(port)], standalone_mode=False)
        except BaseException as error:
            failures.append(error)

    def is_up():
        assert not failures
        with suppress(httpx.ConnectError):
            return client.get("/health")

    with pytest.MonkeyPatch.context() as patch, connected(port, **options) as client:
        patch.setattr("signal.signal", lambda *details: None)  # which only the main thread may call
        patch.setattr(Runner, "keep_history", lambda self, own=Runner.keep_history: (runners.append(self), own(self)))
        (thread := threading.Thread(target=run, daemon=True)).start()
        try:
            wait_until(is_up)
            yield client
        finally:
            for runner in runners:
                runner.stop()
            thread.join()
    assert not failures


def post(client, path, rows, status=200, **options):
    answer = client.post(f"/api/{path}", json=rows, **options)
    assert answer.status_code == status, answer.text
    return answer.json()


def metrics(client):
    lines = [line.rpartition(" ") for line in client.get("/metrics").text.splitlines() if line[0] != "#"]
    return {name: float(value) for name, _, value in lines}


def test_posted_rows_survive_a_kill_and_are_safe_to_post_again():
    with started(f"{SERVE} --serve {(port := free_port())} --out out.csv"), connected(port) as client:
        wait_until(lambda: "Serving" in messages())
        answers = [post(client, "rows", ROWS[:30]), *(post(client, "rows", row) for row in ROWS[30:40])]
        assert post(client, "rows", ROWS[:40]) == {"taken": 0, "repeated": 40, "unused": [], "results": []}
    with served("serve --state s --out out.csv") as client:
        assert client.get("/api/latest").json()[0]["t"] == ROWS[39]["t"]
        answers.append(post(client, "rows", ROWS[20:60]))
    means = [result["mean"] for answer in answers for result in answer["results"]]
    assert Path("out.csv").read_text() == livegp("run --time t --target y", write("log.csv", LINES[:61])).stdout
    t, x, y = zip(*map(dict.values, ROWS[:60]), strict=True)
    assert means == StreamGP().learn_many({"x": x}, y, np.array(t, "datetime64[us]")).mean.tolist()


def test_the_api_answers_as_the_model_does():
    with served(SERVE) as client:
        last = post(client, "rows", [*ROWS[:390], SPIKE, *ROWS[391:399], ROWS[399] | {"y": None}])["results"][-1]
        (event,) = client.get("/api/events").json()
        assert (event["kind"], event["start"], event["sensors"]) == ("spike", SPIKE["t"], ["y"])
        lab = {"t": ROWS[399]["t"], "y": ROWS[399]["y"]}
        assert [post(client, "labs", lab)["taken"] for _ in range(2)] == [1, 0]
        assert post(client, "labs", {"t": ROWS[300]["t"], "y": ROWS[300]["y"] + 0.05})["taken"] == 1
        (latest,) = client.get("/api/latest").json()
        assert latest["t"] == last["t"]
        found = metrics(client)
        assert found['livegp_estimate{key="",sensor="y"}'] == latest["mean"]
        assert found['livegp_events_total{key=""}'] == 1 and 0.9 < found['livegp_coverage_ratio{key=""}'] < 1
        cases = post(client, "predict", [{"x": 0.7}, {"x": -0.7}, {"x": None}])
        ahead = client.get("/api/forecast", params={"steps": 3, "above": 0}).json()
        assert "/api/rows" in client.get("/openapi.json").json()["paths"]
    model = load("s")
    assert [case["mean"] for case in cases] == model.predict_many({"x": [0.7, -0.7, ROWS[399]["x"]]}).mean.tolist()
    assert [step["mean"] for step in ahead] == model.forecast(3).mean.tolist()
    assert [step["p_above"] for step in ahead] == model.crossing_probability(0, 3).tolist()


def test_a_bad_request_is_refused_whole_and_changes_nothing(monkeypatch):
    monkeypatch.setattr("livegp.runtime.models.MOST_KEYS", 2)
    rows = [row | {"pump": "a"} for row in ROWS[:10]]
    with served(f"{SERVE} --key pump --out out.csv") as client:
        assert client.get("/api/forecast").status_code == 503 and client.get("/").status_code == 200
        post(client, "rows", {"t": "soon", "pump": "a", "other": 1, "y": 1}, 422)
        post(client, "rows", rows[:5])
        for bad, status, message in [
            ([rows[5] | {"new": 1}, rows[6] | {"y": "high"}], 422, "Row 2: in column 'y'"),
            ([rows[5], 7], 422, "not a JSON object"),
            ([], 422, "Send one JSON object"),
            ({"t": rows[5]["t"], "pump": "a", "yy": "on"}, 422, "none of"),
            (rows[5] | {"t": rows[5]["t"] + "Z"}, 422, "have a zone"),
            (rows[5] | {"t": "9999-12-31T23:59:59"}, 422, "stands for no date"),
            (rows[5] | {"t": 5}, 422, "were dates"),
            ([rows[5] | {"pump": name} for name in "bc"], 422, "more than 2 values"),
            ([{"y": 1}] * 10_001, 413, "10,000 rows"),
        ]:
            assert message in post(client, "rows", bad, status)["detail"]
        assert "cannot be set" in post(client, "predict?key=a", {"z": 1}, 422)["detail"]
        assert client.get("/api/forecast?key=b").status_code == 404
        assert client.post("/api/rows", content=json.dumps(rows[5])).status_code == 415
        assert client.post("/api/rows", json=[" " * (5 << 20)]).status_code == 413
        assert post(client, "rows", [row | {"note": "ok"} for row in rows[5:]])["unused"] == ["note"]
    plain = livegp("run --time t --target y", write("log.csv", LINES[:11])).stdout
    assert Path("out.csv").read_text().replace(",pump,", ",").replace(",a,", ",") == plain


def test_rows_without_times_are_known_by_the_key_of_their_request():
    with served("serve --state s --target y") as client:
        assert "Idempotency-Key" in post(client, "rows", {"y": 1}, 422)["detail"]
        assert [post(client, "rows", {"y": 1}, headers={"Idempotency-Key": k})["taken"] for k in "aba"] == [1, 1, 0]


def test_a_watch_is_served_beside_its_source_and_then_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(130, 1)) * [1, 2, -1] + 0.05 * rng.normal(size=(130, 3))
    write("log.csv", ["t,a,b,c\n", *(f"{t},{a},{b},{c}\n" for t, (a, b, c) in enumerate(X))])
    with served("watch log.csv --time t --reference 100 --state s --out out.csv") as client:
        wait_until(lambda: client.get("/health").json()["results"] == 130)
        assert post(client, "predict", {"a": 1, "b": 2, "c": 9})[0]["first"] == "c"
        assert client.get("/api/forecast").status_code == 409
        assert "no target" in post(client, "labs", {"t": 5, "a": 1}, 409)["detail"]
    with served("serve --state s") as client:
        assert client.get("/api/latest").json()[0]["t"] == "129"
        post(client, "rows", [{"t": t, "a": 1, "b": 2, "c": 9 + t / 100} for t in range(130, 140)])
        found = metrics(client)
        assert found['livegp_alarm{key=""}'] == 1 and abs(found['livegp_estimate{key="",sensor="c"}'] + 1) < 0.3
        assert client.get("/api/events").json()[0]["sensors"][0] == "c"
        assert "nothing to show" not in client.get("/").text


@pytest.mark.parametrize(("earlier", "most"), [("", 40), ("--report r.html", 110)])
def test_the_history_of_the_page_is_bounded_unless_a_report_wants_it_all(earlier, most, monkeypatch):
    monkeypatch.setattr("livegp.runtime.recording._LATEST_ROWS", 20)
    livegp(f"run --time t --target y --state s {earlier}", write("log.csv", LINES[:11]))
    with served(SERVE) as client:
        for start in range(10, 110, 10):
            post(client, "rows", ROWS[start : start + 10])
        assert "nothing to show" not in client.get("/").text
    assert most - 20 <= Path("s.history").stat().st_size / Recording.DTYPE.itemsize <= most


def test_a_failure_while_learning_ends_the_run_and_keeps_what_was_acknowledged(monkeypatch):
    with pytest.raises(AssertionError, match="No space"), monkeypatch.context() as patch, served(SERVE) as client:
        post(client, "rows", ROWS[:5])
        patch.setattr(StateFile, "record", Mock(side_effect=OSError("No space left")))
        post(client, "rows", ROWS[5:10], 503)
    with served(SERVE) as client:
        assert post(client, "rows", ROWS[:10])["repeated"] == 5


def test_posted_tags_become_steps():
    values = [{"t": t, "tag": tag, "value": t % 5} for t in range(20) for tag in ("x", "y")]
    with served(f"{SERVE} --tag tag --value value --every 1") as client:
        answers = [post(client, "rows", value) for value in values + values[:2]]
    assert [result["y"] for answer in answers for result in answer["results"]] == [t % 5 for t in range(20)]


def test_health_fails_while_the_feed_is_silent_and_a_slow_client_holds_nothing_up():
    write("log.csv", LINES[:10])
    with (
        served("run log.csv --follow --time t --target y --out out.csv --silent-after 1s") as client,
        socket.create_connection(("127.0.0.1", client.base_url.port)) as slow,
    ):
        slow.sendall(b"POST /api/rows HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n")
        slow.sendall(b"Content-Length: 99\r\n\r\n{")
        wait_until(lambda: client.get("/health").status_code == 503)
        assert metrics(client)["livegp_feed_silent"] == 1
        write("log.csv", LINES[:20])
        wait_until(lambda: (found := client.get("/health")).status_code == 200 and found.json()["results"] == 19)
        assert "--state" in post(client, "rows", ROWS[30], 409)["detail"]


def test_rows_that_come_in_batches_show_their_own_pace():
    with served(SERVE) as client:
        for start in 0, 100, 200:
            post(client, "rows", ROWS[start : start + 100])
        assert client.get("/health").json()["silent_after_seconds"] == 10 * 600


def test_idle_connections_make_room_for_a_client_that_asks(monkeypatch):
    monkeypatch.setattr("livegp.server.serving._MOST_CONNECTIONS", 8)
    unfinished = b"POST /api/rows HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with served(SERVE) as client, ExitStack() as stack:
        for sent in b"", unfinished, unfinished + b"Content-Length: 99\r\n\r\n{":
            for _ in range(12):
                stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port))).sendall(sent)
            with connected(client.base_url.port) as other:
                wait_until(lambda: other.get("/api/latest").status_code == 200)


def test_rows_are_learned_while_the_page_is_drawn(monkeypatch):
    monkeypatch.setattr("livegp.runtime.recording._LATEST_ROWS", 20)
    counts, write_page = [], Recording._write_page

    def write_meanwhile(self, *arguments):
        counts.extend([sum(map(len, self)), post(client, "rows", ROWS[30:90])["taken"], sum(map(len, self))])
        write_page(self, *arguments)

    monkeypatch.setattr(Recording, "_write_page", write_meanwhile)
    with served(SERVE) as client:
        post(client, "rows", ROWS[:30])
        wait_until(lambda: "nothing to show" not in client.get("/").text)
    assert counts[:3] == [30, 60, 30]


def test_other_origins_and_names_are_refused_and_so_is_too_high_a_rate(monkeypatch):
    with served(SERVE) as client:
        for headers in {"Origin": "http://localhost:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
            post(client, "rows", ROWS[0], 403, headers=headers)
            assert client.get("/api/latest", headers=headers).status_code == 403
        assert client.get("/", headers={"Host": "localhost.example"}).status_code == 403
        link = client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
        assert link.status_code == 200 and link.headers["X-Frame-Options"] == "DENY"
        assert post(client, "rows", ROWS[0], headers={"Origin": str(client.base_url)})["taken"] == 1
        monkeypatch.setattr("livegp.server.guard.MOST_REQUESTS", 2)
        wait_until(lambda: client.get("/health").status_code == 429)
        wait_until(lambda: client.get("/health").status_code == 200)


def test_a_token_is_needed_off_loopback_and_then_for_everything(monkeypatch):
    for token in "", "short":
        monkeypatch.setenv("LIVEGP_TOKEN", token)
        assert "LIVEGP_TOKEN" in livegp(f"{SERVE} --serve 0.0.0.0:0", fails=True).stderr
    monkeypatch.setenv("LIVEGP_TOKEN", TOKEN)
    with served(SERVE) as client:
        for path in "/", "/health", "/metrics", "/docs", "/api/latest":
            assert client.get(path).status_code == client.get(path, auth=("me", "wrong")).status_code == 401
            assert TOKEN not in client.get(path, auth=("me", TOKEN)).raise_for_status().text
        post(client, "rows", ROWS[0], 401)
        post(client, "rows", ROWS[0], headers={"Authorization": f"Bearer {TOKEN}", "Host": "plant.example"})
    assert not any(TOKEN.encode() in path.read_bytes() for path in Path().iterdir())


def test_each_event_is_posted_until_it_is_taken_even_by_a_later_run(monkeypatch):
    statuses, received = [], []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((self.path, self.headers["Authorization"], event["id"], event["kind"], event["start"]))
            self.send_response(statuses.pop(0) if statuses else 302)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *details):
            pass

    monkeypatch.setenv("LIVEGP_NOTIFY_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("livegp.connectors.webhook._FIRST_RETRY_SECONDS", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        notify = f"--notify http://127.0.0.1:{receiver.server_port}/hunter2"
        with served(f"{SERVE} {notify}") as client:
            post(client, "rows", [*ROWS[:390], SPIKE])
            wait_until(lambda: len(received) > 1)
        statuses += [503, 204]
        said = livegp(f"run --state s {notify}", write("log.csv", [LINES[0], *LINES[392:]])).stderr
        receiver.shutdown()
    assert not statuses and not State.read("s").sinks["notify"]["waiting"]
    assert {(*sent[:2], *sent[3:]) for sent in received} == {("/hunter2", f"Bearer {TOKEN}", "spike", SPIKE["t"])}
    assert len(set(received)) == 1 and "Trying again" in said and "hunter2" not in said
    assert b"hunter2" not in Path("s").read_bytes()


@pytest.mark.skipif(not shutil.which("prometheus"), reason="this needs: apt install prometheus")
def test_prometheus_scrapes_it_and_answers_the_dashboards_queries(monkeypatch):
    monkeypatch.setenv("LIVEGP_TOKEN", TOKEN)
    port, key = free_port(), 'pump "7" \\ é'
    with served(f"{SERVE} --key pump", auth=("", TOKEN)) as client, connected(port) as asker:
        mean = post(client, "rows", [row | {"pump": key} for row in ROWS[:50]])["results"][-1]["mean"]
        assert subprocess.run(["promtool", "check", "metrics"], input=client.get("/metrics").content).returncode == 0
        config = (EXAMPLES / "prometheus.yml").read_text().replace("8000", str(client.base_url.port))
        write("prometheus.yml", config.replace("15s", "200ms").replace("/etc/prometheus/livegp-token", "token"))
        write("token", TOKEN)

        def ask(query):
            with suppress(httpx.HTTPError):
                return asker.get("/api/v1/query", params={"query": query}).raise_for_status().json()["data"]["result"]

        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{port}"]) as prometheus:
            try:
                wait_until(lambda: ask("increase(livegp_events_total[1m])"))
                (found,) = ask("livegp_estimate")
                assert found["metric"]["key"] == key and float(found["value"][1]) == mean
                panels = json.loads((EXAMPLES / "grafana.json").read_text())["panels"]
                for query in (target["expr"] for panel in panels for target in panel["targets"]):
                    assert ask(re.sub(r"\$\w+", ".*", query)), query
            finally:
                prometheus.kill()


@pytest.mark.skipif(not CHROMIUM, reason="this needs a browser: apt install chromium")
def test_in_a_browser_the_page_is_live_and_the_api_page_needs_no_internet():
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        page, foreign, errors = driver.chromium.launch(executable_path=CHROMIUM).new_page(), [], []
        page.route(
            lambda url: "//127.0.0.1:" not in url, lambda route: (foreign.append(route.request.url), route.abort())
        )
        page.on("pageerror", lambda error: errors.append(error))
        page.set_default_timeout(1000 * PATIENCE)
        with served(SERVE) as client:
            page.goto(f"{client.base_url}/docs")
            page.get_by_text("/api/labs").first.wait_for()
            page.goto(str(client.base_url))
            post(client, "rows", ROWS[:50])
            page.locator("h1").wait_for()
            page.get_by_text("Live", exact=True).wait_for()
        page.get_by_text("does not answer").wait_for()
    assert not foreign and not errors
