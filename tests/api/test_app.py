"""`create_app()` is an ordinary FastAPI app, which its users can extend, mount and start again."""

from typing import Annotated

import pytest
from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.testclient import TestClient

from tests.support.production import write_words
from tests.support.server import refused, wait_until
from tokserve.api import create_app
from tokserve.api.operation import OperationContext, operation_router
from tokserve.schemas.encoding import EncodeRequest
from tokserve.service import encoding
from tokserve.settings import Settings

RED = {"text": "red"}
LARGE = {"text": "red " * 50_000}


@pytest.fixture
def settings(tmp_path):
    return Settings(config=(str(write_words(tmp_path)),))


def members_only(response: Response, x_member: Annotated[str, Header()] = ""):
    if not x_member:
        raise HTTPException(403, "Members only")
    response.headers["x-member"] = x_member
    return x_member


@pytest.mark.parametrize("status", [400, 403, 404, 405, 418])
def test_a_users_route_keeps_its_http_exception(settings, status):
    app = create_app(settings)

    @app.get("/mine")
    def mine():
        raise HTTPException(status, "Mine", {"X-Why": "because"})

    with TestClient(app) as client:
        answer = client.get("/mine")
        assert (answer.status_code, answer.json(), answer.headers["x-why"]) == (status, {"detail": "Mine"}, "because")
        refused(client.get("/nowhere"), 404, "not_found")
        refused(client.get("/encode"), 405, "method_not_allowed")
    assert type(app) is FastAPI


def test_a_users_handler_for_faults_is_used(settings):
    app = create_app(settings)
    app.get("/mine")(lambda: 1 / 0)
    app.add_exception_handler(Exception, lambda request, error: JSONResponse("Ours", 500))
    with TestClient(app, raise_server_exceptions=False) as client:
        assert client.get("/mine").json() == "Ours"
        refused(client.post("/encode", json={}), 422, "invalid_request")


def test_middleware_may_be_a_function(settings):
    app, paths = create_app(settings), []

    def noting(app):
        async def middleware(scope, receive, send):
            paths.append(scope.get("path"))
            await app(scope, receive, send)

        return middleware

    @app.middleware("http")
    async def marking(request, call_next):
        response = await call_next(request)
        response.headers["x-seen"] = "yes"
        return response

    app.add_middleware(noting)
    with TestClient(app) as client:
        for body in (RED, LARGE):
            answer = client.post("/count", json=body)
            assert (answer.json()["count"], answer.headers["x-seen"]) == (len(body["text"].split()), "yes")
    assert paths.count("/count") == 2


def test_dependencies_run_on_the_built_in_operations(settings):
    app = create_app(settings, dependencies=[Depends(members_only)])
    with TestClient(app) as client:
        for path in ("/encode", "/compat/vllm/tokenize"):
            assert client.post(path, json=RED).status_code == 403
        answer = client.post("/encode", json=RED, headers={"x-member": "ann"})
        assert (answer.json()["input_ids"], answer.headers["x-member"]) == ([1], "ann")
        app.dependency_overrides[members_only] = lambda: "anyone"
        assert client.post("/encode", json=RED).status_code == 200


def test_a_users_operation_gets_its_dependencies(settings):
    router, bodies = operation_router("Mine"), []

    async def reads_the_body(request: Request):
        bodies.append(await request.body())

    @router.post("/mine", response_model=None, dependencies=[Depends(reads_the_body)])
    def mine(request: EncodeRequest, context: OperationContext, member: Annotated[str, Depends(members_only)]):
        return encoding.encode(request, context) | {"member": member}

    app = create_app(settings)
    app.include_router(router)
    with TestClient(app) as client:
        answer = client.post("/mine", content=b'{"text": "blue"}', headers={"x-member": "ann"}).json()
        assert (answer["input_ids"], answer["member"], bodies) == ([3], "ann", [b'{"text": "blue"}'])
        assert client.post("/mine", json=RED).status_code == 403


def test_mounted_it_starts_on_its_first_request(settings):
    outer = FastAPI()
    outer.mount("/tok", create_app(settings))
    with TestClient(outer) as client:
        wait_until(lambda: client.get("/tok/ready").status_code == 200)
        assert client.post("/tok/count", json=LARGE).json()["count"] == 50_000
        assert client.get("/tok/openapi.json").json()["servers"] == [{"url": "/tok"}]


def test_it_serves_in_a_second_lifespan_and_in_none(settings):
    app = create_app(settings)
    for _ in range(2):
        with TestClient(app) as client:
            assert client.post("/count", json=LARGE).json()["count"] == 50_000
            assert client.get("/ready").status_code == 200
    for body in (RED, LARGE, RED):
        assert TestClient(app).post("/count", json=body).status_code == 200
