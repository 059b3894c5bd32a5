"""An S3 server on loopback."""

from contextlib import contextmanager

import fsspec
import pytest


@contextmanager
def served():
    """Serve s3://bucket during the block, by fsspec's settings in this process alone."""
    pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        server.start()
        settings = {
            "key": "testing",
            "secret": "testing",
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "client_kwargs": {"region_name": "eu-west-1"},
        }
        patch.setitem(fsspec.config.conf, "s3", settings)
        # Not the instance that gpmr gets, whose listings must not go stale.
        system = fsspec.filesystem("s3", skip_instance_cache=True)
        system.mkdir("bucket")
        yield system
        system.rm("bucket", recursive=True)
        server.stop()
