import pytest


@pytest.fixture(autouse=True)
def with_standard_json(monkeypatch):
    """Give jobs the protocols that they have if no other library for JSON is installed."""
    job, protocol = map(pytest.importorskip, ("mrjob.job", "mrjob.protocol"))
    for name in ("INTERNAL_PROTOCOL", "OUTPUT_PROTOCOL"):
        monkeypatch.setattr(job.MRJob, name, protocol.StandardJSONProtocol)
