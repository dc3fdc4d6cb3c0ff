"""What the output policy refuses to show at all."""

import asyncio

import pytest

from cauce.core.events import ApprovalRequest, FileSent
from cauce.output.fences import MAX_REOPENED_MARKS
from cauce.output.policy import OutputPolicy, Withheld
from cauce.output.scanner import Scanner


async def test_a_command_that_could_close_its_code_block_is_not_put_to_a_person():
    request = ApprovalRequest("1", "bash", "Run this command?", "`" * MAX_REOPENED_MARKS)
    with pytest.raises(Withheld, match="backticks"):
        await OutputPolicy(Scanner()).prompt(request)


async def test_the_hook_can_hold_back_a_file_that_is_not_text():
    async def cancel(text, context):
        return None

    with pytest.raises(Withheld, match="held back by the `on_message_sending` hook"):
        await OutputPolicy(Scanner(), cancel).file(FileSent("a.bin", b"\0"), asyncio.to_thread)
