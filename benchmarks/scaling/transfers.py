"""Scaling of the management commands and API calls that process the whole history."""

import time
from functools import partial

from benchmarks.harness import TIMEOUT_SECONDS, create_installation
from benchmarks.instant_model import run_instant_model
from benchmarks.reporting import time_call
from benchmarks.scaling.case import Timings, count_messages_containing, with_sizes
from tests.support.dsh_super_chat import build_message, build_topic, open_store
from tests.support.installation import build_model_entry


@with_sizes(10_000, 100_000, "messages")
def measure_commands(size: int) -> Timings:
    text = "A line of an answer, with **Markdown** and 一些中文. " * 8
    with run_instant_model() as model, create_installation(agents=[build_model_entry(model)]) as installation:
        run_command, directory = partial(installation.run, timeout=TIMEOUT_SECONDS), installation.directory
        topics = [build_topic(f"tp-{index}", f"topic {index}") for index in range(2)]
        rows = (
            build_message(f"m{index}", ("user", "agent")[index % 2], 1, text=text, tags=[f"tp-{index % 2}"])
            for index in range(size)
        )
        open_store(directory / "chat.sqlite", topics, rows).close()

        installation.start("--no-dispatch")
        start_time, send_latencies = time.perf_counter(), []
        import_process = installation.spawn("import_chat", directory / "chat.sqlite")
        while import_process.poll() is None:
            send_latencies.append(time_call(partial(installation.send, "meanwhile")))
            time.sleep(0.1)
        yield "`import_chat`, from `chat.sqlite`", time.perf_counter() - start_time
        yield "API: the slowest send meanwhile", max(send_latencies)
        assert installation.get("health")["messages"] == (total_count := size + len(send_latencies))

        start_time = time.perf_counter()
        assert installation.get("search", q="中文")["messages"]
        yield "API: the first search, which indexes the import", time.perf_counter() - start_time
        yield (
            "API: merge two topics that hold them all",
            time_call(partial(installation.post, "topics/merge", id="tp-0", into="tp-1")),
        )
        assert installation.get("topics")["topics"][0]["messageCount"] == size
        for name in ("all.jsonl", "all.md"):
            yield f"`export_chat {name}`", time_call(partial(run_command, "export_chat", name))
            assert (directory / name).read_text().count(text.strip()) == size
        yield "API: delete that topic", time_call(partial(installation.post, "topics/delete", id="tp-1"))
        assert installation.get("chat")["untaggedCount"] == total_count
        yield "`backup`", time_call(partial(run_command, "backup", "backup"))
        yield "`doctor`", time_call(partial(run_command, "doctor"))
        installation.stop()

        for command, file_name in (("import_chat", "all.jsonl"), ("restore", "backup")):
            with create_installation() as destination:
                load_file = partial(destination.run, command, directory / file_name, timeout=TIMEOUT_SECONDS)
                yield f"`{command} {file_name}`", time_call(load_file)
                assert count_messages_containing(destination, text.strip()) == size
