"""The real nginx, on loopback ports with a self-signed certificate, configured from docs/deployment.md."""

import os
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from getpass import getuser
from grp import getgrgid
from ipaddress import ip_address

import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from requests.adapters import HTTPAdapter

from tests.support.installation import ROOT
from tests.support.waiting import TIMEOUT_SECONDS, reserve_port, wait_until

SEARCH_PATH = os.pathsep.join([str(ROOT / ".venv/tools/nginx/sbin"), os.environ["PATH"], "/usr/sbin"])
MAIN_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    include superchat.conf;
}
"""


class Nginx:
    def __init__(self, directory, prefix):
        self.directory, self.prefix = directory, prefix
        self.port, self.plain_port = reserve_port(), reserve_port()
        self.origin = f"https://127.0.0.1:{self.port}"
        self.url = self.origin + prefix
        self.certificate = directory / "fullchain.pem"

    @property
    def tls(self):
        return ssl.create_default_context(cafile=self.certificate)

    def create_client(self, address="127.0.0.1"):
        """Return an HTTPS session with its own cookie jar and the loopback source `address`."""
        session, adapter = requests.Session(), HTTPAdapter()
        adapter.init_poolmanager(1, 1, source_address=(address, 0))
        session.mount("https://", adapter)
        session.trust_env, session.verify = False, str(self.certificate)
        return session

    def build_documented_configuration(self, upstream_port):
        [text] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
        for documented_value, test_value in {
            "listen 80;": f"listen 127.0.0.1:{self.plain_port};",
            "listen 443 ": f"listen 127.0.0.1:{self.port} ",
            "https://chat.example.org": self.origin,
            "chat.example.org": "127.0.0.1",
            "/etc/ssl/superchat": str(self.directory),
            "http://127.0.0.1:8000": f"http://127.0.0.1:{upstream_port}",
            "location / ": f"location {self.prefix}/ ",
        }.items():
            assert documented_value in text
            text = text.replace(documented_value, test_value)
        return text

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def run_behind_nginx(installation, prefix):
    """Start `installation` behind nginx, at the URL path `prefix`."""
    program = shutil.which("nginx", path=SEARCH_PATH)
    assert program, "nginx is missing. `scripts/test --all` installs it."
    (directory := installation.directory / "nginx").mkdir()
    nginx = Nginx(directory, prefix)
    installation.env["SUPERCHAT_PUBLIC_URL"] = nginx.url
    installation.start()
    _write_certificate(nginx.certificate, directory / "privkey.pem")
    (directory / "superchat.conf").write_text(nginx.build_documented_configuration(installation.port))
    (directory / "nginx.conf").write_text(f"user {getuser()} {getgrgid(os.getgid()).gr_name};{MAIN_CONFIG}")
    process = subprocess.Popen([program, "-p", directory, "-c", directory / "nginx.conf", "-e", "stderr"])
    try:
        wait_until(lambda: process.poll() is not None or nginx.is_listening())
        assert process.poll() is None
        yield nginx
    finally:
        process.terminate()
        process.wait(TIMEOUT_SECONDS)


def _write_certificate(path, key_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Superchat tests")
    one_day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - one_day, now + one_day)
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
    )
    pem = serialization.Encoding.PEM
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    key_path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
