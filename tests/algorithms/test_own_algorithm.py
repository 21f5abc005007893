import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs" / "algorithms.md"
SCRIPT = """
import numpy as np, torch, offlens

# One state that loops with reward 0, so Q = discount x (Q + temperature x log 2).
data = offlens.Dataset.from_arrays(
    np.zeros((2, 1)), [0, 1], [0, 0], timeouts=[1, 1], next_observations=np.zeros((2, 1))
)
options = {"temperature": [0.5, 1], "learning_rate": 0.003}
offlens.train(
    data, "soft_q", discount=0.5, hidden=[], updates=800, evaluations=1, options=options, out="out"
)
for setting in "temperature=0.5", "temperature=1":
    q = offlens.load_policy("out", setting=setting).stack.actor().networks["q"]
    print(q(torch.zeros(1, 1, 1)).mean().item())
"""


def test_the_example_in_the_docs_learns_its_soft_values(tmp_path):
    example = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[-1]
    (tmp_path / "algorithms").mkdir()
    (tmp_path / "algorithms" / "soft_q.py").write_text(example)
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert list(map(float, done.stdout.split())) == pytest.approx([0.3466, 0.6931], abs=0.02)
