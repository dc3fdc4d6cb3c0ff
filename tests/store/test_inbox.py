from cauce.core.incoming import Address, Incoming
from cauce.store.database import Database
from cauce.store.inbox import StoredInbox
from tests.support.full_disk import full_disk


async def test_on_a_full_disk_a_message_that_comes_again_is_still_taken_once(tmp_path):
    stored, held = (Incoming(id=id_, address=Address("a"), sender="me", text="Go") for id_ in "12")
    async with Database(tmp_path) as db:
        inbox = StoredInbox(db, "channel")
        assert await inbox.add(stored)
        async with full_disk(db):
            assert await inbox.add(held)
            assert await inbox.add(held) is None
            assert await inbox.add(stored) is None
