"""A client for a test's own server."""

import httpx


def client_of(process, **options):
    return httpx.Client(base_url=process.ready().url, trust_env=False, timeout=30, **options)


def decide(client, experiment="ads", **fields):
    response = client.post("/v1/decide", json={"experiment": experiment, **fields})
    assert response.status_code == 200, response.text
    return response.json()
