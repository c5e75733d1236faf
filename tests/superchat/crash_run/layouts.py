"""The process layouts of Superchat, as processes that can be killed and restarted."""

from tests.support.waiting import wait_until


class ServiceProcess:
    def __init__(self, installation, command, served_types=(), ready_text=""):
        """`served_types` are the place types whose messages pass through this process.

        `ready_text` is the log line that shows readiness, for a process that has no port to poll.
        """
        self.served_types = served_types
        self._installation, self._command, self._ready_text = installation, command.split(), ready_text
        self._process = None

    def start(self):
        installation, (command, *flags) = self._installation, self._command
        if command == "serve":
            self._process = installation.start(*flags).server
        else:
            previous_count = installation.log.count(self._ready_text)
            self._process = installation.spawn(command)
            wait_until(lambda: installation.log.count(self._ready_text) > previous_count, 60)

    def kill(self):
        assert self._process.poll() is None, self._installation.log
        self._process.kill()
        self._process.wait()


class BackendProcess:
    """An already running PostgreSQL or Redis server. Its crash must not cause any duplicate post."""

    served_types = ()

    def __init__(self, server):
        self._server, self._is_stopped = server, False

    def start(self):
        if self._is_stopped:
            self._server.start()

    def kill(self):
        self._server.stop(self._server.crash_signal)
        self._is_stopped = True


def build_single_process_layout(installation):
    return [ServiceProcess(installation, "serve", ("panel", "discord", "wechat"))]


def build_four_process_layout(installation, serves_panel=True):
    return [
        ServiceProcess(installation, "serve --no-bridges --no-dispatch", ("panel",) if serves_panel else ()),
        ServiceProcess(installation, "run_dispatch", (), "Dispatching."),
        ServiceProcess(installation, "run_discord", ("discord",), "Running Discord."),
        ServiceProcess(installation, "run_wechat", ("wechat",), "Running WeChat."),
    ]
