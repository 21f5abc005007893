"""Install offlens from a wheel, an sdist and a git URL, each outside the checkout, and use it.

Run it with the Python of .venv/. Arguments choose among the routes: wheel, sdist and git.
"""

import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sysconfig.get_path("scripts"))
sys.path.append(str(ROOT / "tests"))

from study_kit import stages_run, write_params  # noqa: E402

# One target folder for all three builds, so that the Rust dependencies compile once.
os.environ.setdefault("CARGO_TARGET_DIR", str(ROOT / "measures_rs" / "target" / "installs"))
os.environ.update(DVC_NO_ANALYTICS="1", OFFLENS_WORKERS="1")
for name in ("PYTHONPATH", "VIRTUAL_ENV"):
    os.environ.pop(name, None)


def call(folder, *command, status=0):
    # Only the program's own folder comes first, so nothing of the checkout can stand in for it.
    path = os.pathsep.join([str(Path(command[0]).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def check_contents(wheel):
    """Every tracked file of the package, the Rust core, and nothing else."""
    listing = subprocess.check_output(["git", "ls-files"], cwd=ROOT / "pipeline", text=True)
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    [core] = [name for name in held if name.endswith((".so", ".pyd"))]
    difference = (held - {core}) ^ set(listing.splitlines())
    assert not difference, f"the wheel and git disagree about {sorted(difference)}"


def check_route(home, source, upgrade):
    home.mkdir()
    scripts = home / "venv" / TOOLS.name
    install = TOOLS / "uv", "pip", "install", "--python", "venv", "-c", ROOT / "constraints.txt"
    call(home, TOOLS / "uv", "venv", "--python", sys.executable, "venv")

    call(home, *install, f"offlens @ {source}")
    call(home, scripts / "offlens", "--help")
    call(home, scripts / "offlens", "measure", ROOT / "tests" / "fixtures" / "dataset-v1.parquet")
    assert "'study' extra" in call(home, scripts / "offlens", "new", "study", status=2)

    call(home, *install, f"offlens[study] @ {source}")
    call(home, scripts / "offlens", "new", "study")
    study = home / "study"
    write_params(study, algorithms={"bc": {}, "mce": {}})
    call(study, scripts / "dvc", "repro")
    assert (study / "report" / "index.html").is_file()
    assert "'ray' extra" in call(study, scripts / "offlens", "ray", status=2)

    if upgrade:
        # A release that changes one algorithm. A new file, as the old is linked to uv's cache.
        [module] = (home / "venv").rglob("offlens/algorithms/mce.py")
        newer = module.read_bytes() + b"\nRELEASE = 2\n"
        module.unlink()
        module.write_bytes(newer)
        ran = stages_run(call(study, scripts / "dvc", "repro"))
        assert ran - {"report"} == {"train@cartpole-mce", "evaluate@cartpole"}, ran


def main(routes):
    with TemporaryDirectory() as name:
        home = Path(name)
        call(ROOT, TOOLS / "maturin", "build", "--release", "--locked", "--out", home)
        call(ROOT, TOOLS / "maturin", "sdist", "--out", home)
        [wheel], [sdist] = home.glob("*.whl"), home.glob("*.tar.gz")
        check_contents(wheel)
        sources = {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git": f"git+{ROOT.as_uri()}"}
        for route in routes or sources:
            check_route(home / route, sources[route], upgrade=route == "wheel")
            print(f"installed from the {route} and ran a study", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
