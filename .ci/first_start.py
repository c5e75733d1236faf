"""Installs and starts Superchat from a clean copy, by each documented method. Needs PyPI, so not a test."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.request import urlopen

import requests

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.fakes.model import FakeModel
from tests.support.installation import Installation, build_model_entry
from tests.support.repository import commit_files, run_git

PACKAGES = ("superchat", "chat", "bridges")


def copy_checkout(directory):
    shutil.copytree(ROOT, directory / "superchat", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    env = {
        **os.environ,
        "SUPERCHAT_HOME": str(directory / "home"),
        "DJANGO_SUPERUSER_PASSWORD": "analytical-engine",
    }
    return {"cwd": directory / "superchat", "env": env, "text": True}


@contextmanager
def run_server(command, pattern, process_options):
    """Run the server `command`, and yield the first URL that it prints after `pattern`."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, start_new_session=True, **process_options
    ) as server:
        try:
            yield next(
                match[1] for line in server.stdout if (match := re.search(pattern + r".* (http\S+)", line))
            )
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def fetch_page(url):
    with urlopen(url, timeout=60) as response:
        return response.read().decode()


def check_readme_install(process_options):
    with run_server(["scripts/run", "--port", "0"], "one-time link", process_options) as setup_url:
        assert "Create owner" in fetch_page(setup_url)
    with run_server(["scripts/run", "--demo", "--port", "0"], "Open", process_options) as url:
        assert 'name="password"' in fetch_page(url)


def check_wheel_install(process_options):
    run_pip("wheel", "--no-deps", "--wheel-dir", "../wheels", ".", **process_options)
    with install_package(
        next(process_options["cwd"].parent.glob("wheels/*.whl")), process_options
    ) as installation:
        check_reply(installation)


def check_git_install(process_options):
    run_git(process_options["cwd"], "init", "--quiet")
    commit_files(process_options["cwd"])
    with install_package(f"git+{process_options['cwd'].as_uri()}", process_options) as installation:
        check_reply(installation)


def run_pip(*arguments, **process_options):
    command = [VENV_DIRECTORY / "bin/pip", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **process_options).stdout


@contextmanager
def install_package(source, process_options):
    """Install `source` with pip, delete the checkout, and yield an `Installation` that runs the package."""
    checkout = process_options["cwd"]
    expected_files = {name for package in PACKAGES for name in list_files(checkout / package, package)}
    expected_files |= list_files(checkout / "templates", "superchat/templates")
    run_pip("install", source, **process_options)
    shutil.rmtree(checkout)
    recorded_files = run_pip("show", "--files", "superchat", text=True).partition("Files:")[2].split()
    installed_files = {
        name for name in recorded_files if not re.search(r"\.pyc$|\.dist-info/|bin/superchat$", name)
    }
    assert installed_files == expected_files, installed_files ^ expected_files
    installation = Installation(checkout.parent)
    installation.program = [VENV_DIRECTORY / "bin/superchat"]
    installation.env |= {
        "HOME": str(installation.directory),
        "PI_CODING_AGENT_DIR": str(installation.directory / "pi"),
    }
    with closing(installation):
        yield installation
    run_pip("uninstall", "--yes", "superchat")


def list_files(directory, install_prefix):
    return {
        f"{install_prefix}/{path.relative_to(directory)}" for path in directory.rglob("*") if path.is_file()
    }


def check_reply(installation):
    with FakeModel() as model:
        installation.configure(agents=[build_model_entry(model)])
        installation.start()
        setup_url, browser = re.search(r"one-time link.* (http\S+)", installation.log)[1], requests.Session()
        assert "Create owner" in browser.get(setup_url).text
        form = {
            "username": installation.username,
            "password1": installation.password,
            "password2": installation.password,
        }
        browser.post(setup_url, form | {"csrfmiddlewaretoken": browser.cookies["superchat_csrf"]})
        assert 'id="panel"' in browser.get(installation.url).text
        assert "Back to the panel" in browser.get(f"{installation.url}/admin/").text
        assert browser.get(f"{installation.url}/static/chat/js/main.js").ok
        installation.token = installation.run("api_token", "ci").stdout.split()[-1]
        assert installation.wait_for_reply(installation.send("hello"))["text"] == "echo: hello"
    assert "not part of the package" in installation.run("test", check=False).stderr


def check_django_workflow(process_options):
    run_pip("install", "-r", "requirements.txt", **process_options)
    manage_command = [VENV_DIRECTORY / "bin/python", "manage.py"]
    for command in (
        [*manage_command, "migrate"],
        [*manage_command, "createsuperuser", "--no-input", "--username", "ada", "--email", ""],
    ):
        result = subprocess.run(command, capture_output=True, **process_options)
        assert result.returncode == 0, result.stdout + result.stderr
    with run_server([*manage_command, "runserver", "0"], "running", process_options) as url:
        assert 'name="password"' in fetch_page(url)
        assert fetch_page(url + "static/admin/css/base.css")
    test_result = subprocess.run([*manage_command, "test"], capture_output=True, **process_options)
    assert test_result.stderr == "The tests need more packages. Run: pip install -r requirements-dev.txt\n", (
        test_result
    )


with tempfile.TemporaryDirectory() as venv_path:
    # One venv is shared because installing is slow. The wheel is first, so it must install its dependencies.
    VENV_DIRECTORY = Path(venv_path)
    subprocess.run([sys.executable, "-m", "venv", VENV_DIRECTORY], check=True)
    for check in (check_readme_install, check_wheel_install, check_git_install, check_django_workflow):
        with tempfile.TemporaryDirectory() as work_directory:
            check(copy_checkout(Path(work_directory)))
        print(f"{check.__name__}: ok", flush=True)
