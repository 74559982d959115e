"""What Paddle 3 and Paddle 1.8 saved of small networks, and the scores that they gave."""

import pickle
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
from harness import predicted, scull

HERE = Path(__file__).parent


class Saves:
    """A case is `2.x/NAME`, from paddle_networks.py, or `1.8/NAME`, from paddle_networks_18.py."""

    def __init__(self, folder):
        self.folder = folder
        command = [sys.executable, HERE / "paddle_networks.py", folder / "2.x"]
        subprocess.run(command, check=True, timeout=600)
        with tarfile.open(HERE / "paddle-1.8.5.tar.xz") as archive:
            for member in archive:
                if not member.isfile():
                    continue
                path = folder / "1.8" / member.name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())

    def copy(self, case, to):
        """Returns the ways in which it was saved."""
        shutil.copytree(self.folder / case, to, dirs_exist_ok=True)
        return sorted(path.stem for path in to.glob("*.scores"))


def import_paddle(weights, *overrides, out="model", **options):
    keys = ["-o", *overrides] if overrides else []
    return scull("import-paddle", "-m", "config.yaml", weights, "--out", out, *keys, **options)


def refusal(weights, *overrides):
    """The message of an import that must fail and leave the working directory as it was."""
    before = sorted(Path().rglob("*"))
    message = import_paddle(weights, *overrides, status=2).stderr
    assert sorted(Path().rglob("*")) == before
    return message


def assert_scores_as_paddle(model, kind="eager"):
    expected = np.loadtxt(f"{kind}.scores")
    scores = predicted("data.txt", model=model).ravel()
    np.testing.assert_allclose(scores, expected, 0, 1e-5, err_msg=kind)


def eager_weights():
    return pickle.loads(Path("eager/0/rec.pdparams").read_bytes())


def pickled(value, protocol=4):
    Path("changed.pdparams").write_bytes(pickle.dumps(value, protocol))
    return "changed.pdparams"
