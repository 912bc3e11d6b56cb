import pytest
from loopback import message, response


@pytest.fixture
def plain_model(server):
    """Makes the model answer every request with text."""
    server.respond = lambda received: response(1, [message("Done")])
