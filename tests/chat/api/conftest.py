import pytest

API_PREFIX = "/super-chat/api/"


@pytest.fixture
def get(admin_client):
    return lambda path, **query: admin_client.get(API_PREFIX + path, query)


@pytest.fixture
def post(admin_client):
    return lambda path, **body: admin_client.post(API_PREFIX + path, body, content_type="application/json")
