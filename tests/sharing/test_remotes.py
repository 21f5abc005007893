"""Push here; clone and pull, or fetch one file, elsewhere."""

import json

import dvc.api as dvc_api

import offlens
from offlens._util.files import write_text
from study_kit import RESULTS, digests, dvc, run, stages_run

EXPERT = "data/pole/run1/expert.parquet"
EVERYTHING = (*RESULTS, "report")


def publish(study):
    run(study, "git", "add", "--all")
    run(study, "git", "commit", "--quiet", "--message", "Run the study")
    dvc(study, "push")
    run(study.parent, "git", "clone", "--quiet", study, "clone")
    return study.parent / "clone"


def test_a_study_travels_through_a_folder(study, tmp_path):
    expected = digests(study, EVERYTHING)
    dvc(study, "remote", "add", "--default", "shelf", tmp_path / "shelf")
    # What a kill may leave is part of no result.
    write_text(study / "models" / "pole" / ".bc.0.partial" / "half", "")
    assert "evaluate" not in dvc(study, "status")
    clone = publish(study)
    assert digests(clone, EVERYTHING) == {}
    dvc(clone, "pull")
    assert digests(clone, EVERYTHING) == expected
    assert stages_run(dvc(clone, "repro")) == set()
    assert run(clone, "git", "status", "--porcelain") == ""

    original, url = (study / EXPERT).read_bytes(), study.as_uri()
    (study / ".dvc" / "cache").rename(tmp_path / "out-of-reach")
    dvc(tmp_path, "get", url, EXPERT)
    assert (tmp_path / "expert.parquet").read_bytes() == original
    dvc(clone, "import", url, EXPERT)
    assert (clone / "expert.parquet").read_bytes() == original
    assert dvc_api.read(EXPERT, repo=url, mode="rb") == original

    origin = json.loads(run(tmp_path, "offlens", "origin", "expert.parquet"))
    assert origin == offlens.load(tmp_path / "expert.parquet").origin
    assert (origin["env_id"], origin["scheme"]) == ("hazards:Hazardous-v0", "expert")
    plan = json.loads((study / "plans" / "collect" / "pole.json").read_text())
    assert origin["seed"] == plan["collection"]["run_seeds"][1]
    assert set(origin["versions"]) == {"offlens", "gymnasium", "numpy", "torch"}


def test_a_study_travels_through_s3_and_its_credentials_do_not(s3, study):
    address, key, secret = s3
    dvc(study, "remote", "add", "--default", "cloud", "s3://studies/pole")
    dvc(study, "remote", "modify", "cloud", "endpointurl", address)
    dvc(study, "remote", "modify", "--local", "cloud", "access_key_id", key)
    dvc(study, "remote", "modify", "--local", "cloud", "secret_access_key", secret)
    clone = publish(study)
    history = run(clone, "git", "log", "--patch")
    assert address in history
    assert secret not in history
    dvc(clone, "pull", AWS_ACCESS_KEY_ID=key, AWS_SECRET_ACCESS_KEY=secret)
    assert digests(clone, EVERYTHING) == digests(study, EVERYTHING)
    assert stages_run(dvc(clone, "repro")) == set()
