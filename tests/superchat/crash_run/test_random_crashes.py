from contextlib import closing

import pytest

from tests.machines.cluster import Cluster
from tests.superchat.crash_run.layouts import (
    BackendProcess,
    build_four_process_layout,
    build_single_process_layout,
)
from tests.superchat.crash_run.run import KILL_COUNT, RUN_TIMEOUT_SECONDS, execute_crash_run
from tests.support.installation import build_model_entry
from tests.support.real_backends import Postgresql, Redis

pytestmark = pytest.mark.timeout(RUN_TIMEOUT_SECONDS)


@pytest.mark.parametrize("build_layout", [build_single_process_layout, build_four_process_layout])
def test_every_accepted_message_gets_one_outcome_in_order_in_its_own_place(
    stopped_installation, model, build_layout
):
    execute_crash_run([stopped_installation], model, build_layout(stopped_installation), KILL_COUNT)


@pytest.mark.postgresql
def test_every_message_gets_one_outcome_on_two_machines_when_postgresql_and_redis_also_crash(tmp_path, model):
    with (
        Postgresql() as postgresql,
        Redis() as redis,
        closing(Cluster(tmp_path, postgresql, redis)) as cluster,
    ):
        a, b = cluster.create_first_machine(agents=[build_model_entry(model)]), cluster.add_machine("b")
        processes = [
            *build_four_process_layout(a),
            *build_four_process_layout(b, serves_panel=False),
            BackendProcess(postgresql),
            BackendProcess(redis),
        ]
        execute_crash_run([a, b], model, processes, max(KILL_COUNT, len(processes)))
