import pytest

from hazard_kit import unbroken_study
from study_kit import copy_study


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    return unbroken_study(tmp_path_factory)


@pytest.fixture
def finished(unbroken, tmp_path):
    return copy_study(unbroken, tmp_path / "study")
