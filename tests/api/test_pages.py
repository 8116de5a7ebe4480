"""The pages and their files, as HTTP. tests/playground drives them."""

import pytest

from tests.support.server import refused


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("/", "text/html"),
        ("/docs", "text/html"),
        ("/static/playground.js", "text/javascript"),
        ("/static/swagger-ui.css", "text/css"),
    ],
)
def test_a_page_has_a_strict_policy_and_is_revalidated(server, path, kind):
    response = server.http.get(path)
    assert response.headers["content-type"] == f"{kind}; charset=utf-8"
    policy = response.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    assert server.http.get(path, headers={"If-None-Match": response.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("name", ["gone.js", "index.html", "%2e%2e/routes/pages.py", "%2e%2e/playground/playground.js"])
def test_only_the_pages_own_files_are_served(server, name):
    refused(server.http.get(f"/static/{name}"), 404, "not_found")
