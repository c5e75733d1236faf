from tests.support.tickets import repository  # noqa: F401
