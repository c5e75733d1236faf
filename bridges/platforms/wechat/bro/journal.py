"""Reads the daemon's messages.jsonl, the only record of events emitted while the bridge was offline."""

import os
import time
from pathlib import Path

from bridges.platforms.wechat.payload import Payload

MAX_TAIL_BYTES = 16 * 2**20


def get_current_cursor() -> str:
    return f"{time.time_ns() // 1_000_000}:"


def get_frame_cursor(frame: Payload) -> str:
    """Return `timestamp:message id`. Unlike a file offset, it suits live events and survives log rotation."""
    return f"{frame.get_int('ts')}:{frame.get_object('data').get_text('MsgId')}"


def read_frames_after(data_directory: Path, cursor: str) -> list[Payload]:
    """Return the logged frames after `cursor`. Blocks, and raises `OSError` if the log is unreadable."""
    with (data_directory / "messages.jsonl").open("rb") as log_file:
        log_file.seek(max(0, log_file.seek(0, os.SEEK_END) - MAX_TAIL_BYTES))
        # A truncated first or last line fails to parse and is skipped.
        frames = filter(None, map(Payload.parse, log_file))
        start_timestamp = int(cursor.partition(":")[0])
        recent_frames = [frame for frame in frames if frame.get_int("ts") >= start_timestamp]
    cursors = list(map(get_frame_cursor, recent_frames))
    return recent_frames[cursors.index(cursor) + 1 :] if cursor in cursors else recent_frames
