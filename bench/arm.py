"""Trains and exports xDeepFM with an emulated program, whose command is the arguments.

The native program and ONNX Runtime must get the same scores from what it saves.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from bench.program import ROOT, SCULL, generate, work_folder
from bench.twins.common import read_slots

CONFIG = ROOT / "examples" / "xdeepfm" / "config.yaml"
ROWS = 300


def run(program: list[str], *arguments: object) -> str:
    command = [*program, *map(str, arguments), "--threads", "2"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def predict(program: list[str], model: Path, data: Path) -> NDArray[np.float64]:
    return np.array(run(program, "predict", model, data).split()[1:], float)


def run_export(file: Path, data: Path) -> NDArray[np.float64]:
    onnx.checker.check_model(file, full_check=True)
    rows = read_slots(data)
    inputs = {f"sparse_inputs_{n}": rows.ids[:, [n]] for n in range(rows.ids.shape[1])}
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    scores = session.run(["score"], {**inputs, "dense_inputs": rows.numbers})[0]
    return np.array(scores, float).ravel()


def main() -> None:
    arm, native = sys.argv[1:], [str(SCULL)]
    with work_folder() as folder:
        data = generate(folder / "data", ROWS)
        for program, out in ((arm, "arm"), (native, "native")):
            keys = [f"runner.train_data_dir={data}", f"runner.model_save_path={folder / out}"]
            run(program, "train", "-m", CONFIG, "-o", *keys, "runner.train_batch_size=50")
        run(arm, "export", folder / "arm", "--onnx", folder / "arm.onnx")
        scores = predict(arm, folder / "arm", data)
        # Adam magnifies rounding where a gradient is near 0, so two trainings differ by more.
        judges = {
            "its model, scored natively": (predict(native, folder / "arm", data), 1e-5),
            "its export, in ONNX Runtime": (run_export(folder / "arm.onnx", data), 1e-5),
            "the same training, run natively": (predict(native, folder / "native", data), 1e-3),
        }
    for judge, (expected, tolerance) in judges.items():
        difference = np.abs(scores - expected).max()
        print(f"Arm's scores differ by up to {difference:.1e} from {judge}")
        if not difference <= tolerance:
            sys.exit(f"that is above {tolerance}")


if __name__ == "__main__":
    main()
