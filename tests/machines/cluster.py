"""A cluster as in docs/machines.md. Each machine has its own name, `SUPERCHAT_HOME` and `HOME`."""

from contextlib import ExitStack

from tests.support.installation import Installation
from tests.support.real_backends import execute_sql
from tests.support.waiting import wait_until

SECRET_KEY = "~a-key-for-these-tests-which-every-machine-is-given-alike"
WEB_ONLY_FLAGS = ("--no-dispatch", "--no-bridges")


def is_connected(machine):
    return [channel["ok"] for channel in machine.get("channels")["channels"]] == [True]


class Cluster:
    def __init__(self, directory, postgresql, redis, **env):
        self.directory, self.postgresql, self.redis = directory, postgresql, redis
        self.storage = directory / "shared-files"
        self.storage.mkdir()
        execute_sql(f"{postgresql.url}/postgres", "CREATE DATABASE chat")
        self.env = {
            "SUPERCHAT_DATABASE_URL": f"{postgresql.url}/chat",
            "SUPERCHAT_REDIS_URL": redis.url,
            "SUPERCHAT_STORAGE": str(self.storage),
            "SUPERCHAT_SECRET_KEY": SECRET_KEY,
            **env,
        }
        self._machines = []

    def add_machine(self, name, **env):
        (directory := self.directory / name).mkdir()
        machine = Installation(directory, own_database=False)
        machine.env |= {**self.env, "HOME": str(directory), "SUPERCHAT_MACHINE": name, **env}
        self._machines.append(machine)
        return machine

    def create_first_machine(self, name="a", **sections):
        """Add a machine, and create the owner, the API token and the configuration `sections` through it."""
        machine = self.add_machine(name)
        machine.add_owner()
        machine.configure(**sections)
        return machine

    def start_dispatcher(self, machine):
        def get_holders():
            subquery = f"SELECT id FROM chat_machine WHERE name = '{machine.env['SUPERCHAT_MACHINE']}'"
            return set(
                machine.query(
                    f"SELECT holder FROM chat_heartbeat WHERE is_dispatcher AND machine_id IN ({subquery})"
                )
            )

        previous_holders, process = get_holders(), machine.spawn("run_dispatch")
        wait_until(lambda: process.poll() is not None or get_holders() - previous_holders, 60)
        assert process.poll() is None, machine.log
        return process

    def close(self):
        with ExitStack() as stack:
            for machine in self._machines:
                stack.callback(machine.close)
