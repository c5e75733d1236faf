import subprocess


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(["git", "-C", directory, *identity, *arguments], text=True).strip()


def commit_files(directory, **files):
    for name, text in files.items():
        (directory / name).write_text(text)
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--quiet", "-m", "A change")


def make_repository(directory):
    run_git(directory, "init", "--quiet", "--initial-branch=main")
    commit_files(directory, header="Helo\n", footer="Bye\n")
    return directory
