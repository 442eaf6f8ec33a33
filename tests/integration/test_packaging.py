"""An installed copy runs outside the checkout."""

import json
import site
import subprocess
import sys
import venv

import pytest

from tests.support.servers.programs import ROOT


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from(source, tmp_path):
    venv.create(tmp_path / "env")
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    # Lends this environment's dependencies. A directory added this way brings no editable install with it.
    (packages / "lent.pth").write_text(site.getsitepackages()[0])
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (wanted,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        wanted = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    pip = sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"
    run(*pip, "install", "--no-deps", "--ignore-installed", wanted, cwd=tmp_path)
    assert str(packages) in run("env/bin/python", "-c", "import optimizer; print(optimizer.__file__)", cwd=tmp_path)
    report = json.loads(run("env/bin/adbandit", "demo", "--json", "--html", "page.html", cwd=tmp_path))
    assert report["impressions"] == 10_000
    assert report["best_arm"] in (tmp_path / "page.html").read_text(encoding="utf-8")
