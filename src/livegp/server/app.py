"""The routes, and their description for OpenAPI."""

import asyncio
import time
from importlib.metadata import version
from typing import Annotated, Any

import orjson
from fastapi import Depends, FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from livegp.runtime.batch import POSTED, POSTED_LAB
from livegp.runtime.runner import Runner
from livegp.server import asking
from livegp.server.board import Board
from livegp.server.metrics import Metrics
from livegp.server.page import POLICY, LivePage
from livegp.server.posting import Intake, posted_table, unavailable
from livegp.tables.options import quoted

MOST_BYTES = 4 << 20  # of a request: its most rows, with a dozen fields each
_BODY_SECONDS = 60  # the largest request, over a slow mobile link

Row = dict[str, Any]
Key = Annotated[str | None, Query(description="A value of the run's --key column.")]
Limit = Annotated[int, Query(ge=1, le=10_000)]
RequestKey = Annotated[
    str | None,
    Header(description="Any text that is the same only when a request is sent again. Needed without --time."),
]


class Receipt(BaseModel):
    """What became of posted rows."""

    taken: int = Field(description="New rows, which are now on disk.")
    repeated: int = Field(description="Rows that the run has had before.")
    unused: list[str] = Field(description="Fields that the run does not use.")
    results: list[Row] = Field(description="The results that these rows gave.")


async def _body(request: Request) -> bytes:
    """Read in the event loop, where a slow client holds neither a thread nor the run."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send 'Content-Type: application/json'.")  # which no form of another origin can
    try:
        return await asyncio.wait_for(request.body(), _BODY_SECONDS)
    except (ClientDisconnect, TimeoutError, asyncio.CancelledError):  # the last, when the run stops
        raise unavailable("The request did not arrive whole.") from None


Body = Annotated[bytes, Depends(_body)]


def _rows(example: Row) -> dict[str, Any]:
    """Describe a body of rows. It is read as any table is, and not by pydantic."""
    row = {"type": "object", "additionalProperties": True}
    content = {"schema": {"oneOf": [row, {"type": "array", "items": row}]}, "example": [example]}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def _json(value: Any, status: int = 200) -> Response:
    """NaN becomes null."""
    return Response(orjson.dumps(value), status, media_type="application/json")


def make_app(runner: Runner, board: Board, intake: Intake, has_token: bool) -> FastAPI:
    """The service of one run."""
    page, metrics = LivePage(runner, board), Metrics(runner, board)
    app: FastAPI = FastAPIOffline(
        title="livegp",
        version=version("livegp"),
        redoc_url=None,
        max_body_size=MOST_BYTES,
        swagger_ui_parameters={"validatorUrl": None},  # its default is a site on the internet
        dependencies=[Depends(HTTPBearer(auto_error=False))] if has_token else [],  # for the page's Authorize button
    )
    app.add_exception_handler(ValueError, lambda request, error: _json({"detail": str(error)}, 422))

    @app.get("/", include_in_schema=False)
    def report() -> Response:
        return HTMLResponse(page.html(), headers={"Content-Security-Policy": POLICY})

    @app.get("/health", responses={503: {"description": "The feed is silent."}})
    async def health() -> Response:
        """Fails when no row has come for longer than is usual, or than --silent-after."""
        age, patience = time.time() - board.heard, board.patience()
        facts = {"last_row_age_seconds": age, "silent_after_seconds": patience, "results": runner.state.results}
        facts["revision"] = board.revision
        if age > patience:
            return _json({"status": "silent", "detail": f"No row has come for {age:,.0f} s."} | facts, 503)
        return _json({"status": "ok"} | facts)

    @app.get("/metrics", response_class=Response)
    def prometheus_metrics() -> Response:
        """Estimates, bands, alarms, coverage and the age of the last row."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/api/latest", response_model=list[Row])
    def latest(key: Key = None, limit: Limit = 10_000, offset: Annotated[int, Query(ge=0)] = 0) -> Response:
        """Each key's present result, with the seconds since it came. A late label does not replace it."""
        entries, now = board.entries.copy(), time.time()
        if key is not None and key not in entries:
            raise HTTPException(404, f"There is no result for the key {quoted(key)}.")
        chosen = list(entries.values())[offset : offset + limit] if key is None else [entries[key]]
        return _json([entry.result | {"age_seconds": now - entry.received} for entry in chosen if entry.result])

    @app.get("/api/events", response_model=list[Row])
    def events(key: Key = None, limit: Limit = 100) -> Response:
        """Recent events, newest first. One that is not over has no end."""
        return _json([event for event in reversed(board.events.copy()) if key in (None, event["key"])][:limit])

    @app.get("/api/forecast", response_model=list[Row])
    def forecast(
        key: Key = None,
        steps: Annotated[int, Query(ge=1, le=asking.MOST_STEPS)] = 10,
        above: Annotated[float | None, Query(description="Add the probability of having risen above this.")] = None,
        below: Annotated[float | None, Query(description="Add the probability of having fallen below this.")] = None,
    ) -> Response:
        """The steps after the latest row, with 95% bands."""
        levels = {name: level for name, level in (("above", above), ("below", below)) if level is not None}
        return _json(asking.forecast(runner, key, steps, levels))

    @app.post("/api/predict", response_model=list[Row], openapi_extra=_rows({"temperature": 85.0}))
    def what_if(body: Body, key: Key = None) -> Response:
        """The result of each row, were it the next. Inputs left out keep their latest values. Nothing is learned."""
        return _json(asking.what_if(runner, board, key, posted_table(body, intake.options(), asking.MOST_CASES)))

    @app.post("/api/rows", response_model=Receipt, openapi_extra=_rows({"t": "2026-03-13T09:00", "temperature": 81.5}))
    def post_rows(body: Body, idempotency_key: RequestKey = None) -> Response:
        """Predict and learn rows. They are on disk before the answer, and are safe to post again."""
        return _json(intake.take(body, POSTED, idempotency_key))

    @app.post("/api/labs", response_model=Receipt, openapi_extra=_rows({"t": "2026-03-13T05:00", "purity": 4.21}))
    def post_lab_results(body: Body) -> Response:
        """Learn the target at the time of each sample. As for rows, they are durable and safe to post again."""
        return _json(intake.take(body, POSTED_LAB, None))

    return app
