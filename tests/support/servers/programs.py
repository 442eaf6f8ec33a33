"""Finds the programs that tests need, and fetches what it can into the checkout's .cache/."""

import fcntl
import hashlib
import os
import re
import shutil
import ssl
import subprocess
from functools import cache
from pathlib import Path

from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12
from cryptography.x509 import load_der_x509_certificate

ROOT = Path(__file__).resolve().parents[3]
CACHE = ROOT / ".cache"
POM = Path(__file__).with_name("pom.xml")
JAVA_VERSION = 25

# Program → its conda-forge package. That channel's prometheus comes without promtool.
PACKAGES = {
    "curl": "curl",
    "docker-compose": "docker-compose",
    "java": "openjdk",
    "mvn": "maven",
    "prometheus": "prometheus",
    "redis-server": "redis-server",
    "valkey-server": "valkey-server",
}


class Unavailable(Exception):
    """This machine lacks something; the message names what to install. Under pytest, a skip."""


@cache
def program(name):
    """The path of a program, from PATH or else through micromamba."""
    return shutil.which(name) or from_conda_forge(name)


def from_conda_forge(name):
    if name not in PACKAGES:
        raise Unavailable(f"install {name}")
    conda = PACKAGES[name]
    prefix = CACHE / "conda" / conda
    advice = f"install {name}, or micromamba to have it fetched"
    if not (prefix / "fetched").exists() and not shutil.which("micromamba"):
        raise Unavailable(advice)
    command = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels"]
    # micromamba lists every environment under HOME, and nothing may be written outside the checkout.
    settings = {"MAMBA_ROOT_PREFIX": str(CACHE / "mamba"), "HOME": str(CACHE), "XDG_CACHE_HOME": str(CACHE)}
    _fetch_once(prefix, [*command, "--channel", "conda-forge", conda], advice, settings)
    return str(prefix / "bin" / name)


@cache
def java():
    if found := shutil.which("java"):
        banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
        version = re.search(r'version "(\d+)', banner)
        if version and int(version[1]) >= JAVA_VERSION:
            return found
    try:
        return from_conda_forge("java")
    except Unavailable as error:
        raise Unavailable(f"the tests run Kafka on Java {JAVA_VERSION} or newer: {error}") from None


@cache
def fetched_jars(pom):
    """The directory of the jars that a pom.xml lists."""
    jars = CACHE / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:8]}"
    if not (jars / "fetched").exists():
        command = [program("mvn"), "--batch-mode", "--quiet", "--file", pom, "dependency:copy-dependencies"]
        options = {
            "outputDirectory": jars,
            "markersDirectory": CACHE / "maven-markers",
            "maven.repo.local": CACHE / "maven",
        }
        command += [f"-D{name}={value}" for name, value in options.items()]
        if Path(java()).is_relative_to(CACHE):
            command.append(f"-Djavax.net.ssl.trustStore={_trust_store()}")
        path = f"{Path(java()).parent}{os.pathsep}{os.environ['PATH']}"
        _fetch_once(jars, command, "Maven could not fetch Kafka's jars", {"PATH": path})
    return jars


def _trust_store():
    """The certificates that this machine trusts. A fetched Java brings its own list, which lacks a company's proxy."""
    trusted = map(load_der_x509_certificate, ssl.create_default_context().get_ca_certs(binary_form=True))
    named = [pkcs12.PKCS12Certificate(certificate, b"%d" % number) for number, certificate in enumerate(trusted)]
    path = CACHE / f"trusted-{os.getpid()}.p12"
    path.write_bytes(pkcs12.serialize_java_truststore(named, NoEncryption()))
    return path


def _fetch_once(target, command, advice, settings):
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "fetch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (target / "fetched").exists():
            return
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(f"{advice}:\n{(done.stdout + done.stderr)[-2000:]}")
        (target / "fetched").touch()
