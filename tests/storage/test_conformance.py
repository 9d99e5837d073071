import pytest

from queuety_async.storage.backends import storage_for
from queuety_async.testing.conformance import StorageConformance


class TestOurBackends(StorageConformance):
    @pytest.fixture
    async def storage(self, database):
        storage = storage_for(database.app().settings)
        await storage.migrate()
        yield storage
        await storage.close()
