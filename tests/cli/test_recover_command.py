import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from scipy import sparse

from sparsirls.io import arrays
from tests.problems import error, highs, l1, planted

A, x, y = planted(20, 40, 3)


def save_v73(path, **variables):
    """Write as MATLAB's -v7.3 does: HDF5 behind a text header, with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if sparse.issparse(value):
                node = file.create_group(name)
                node.update(
                    data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8")
                )
                node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            else:
                parts = np.rec.fromarrays([value.real.T, value.imag.T], names="real,imag")
                node = file.create_dataset(name, data=parts if np.iscomplexobj(value) else value.T)
            node.attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


SAVERS = {
    "p.npz": lambda: np.savez("p.npz", A=A, y=y),
    "A.npy y.npy": lambda: (np.save("A.npy", A), np.save("y.npy", y)),
    "A.npz y.npy": lambda: (sparse.save_npz("A.npz", sparse.csr_array(A)), np.save("y.npy", y)),
    "p.mat": lambda: scipy.io.savemat("p.mat", {"A": sparse.csc_array(A), "b": y, "note": "text"}),
    "complex.mat": lambda: scipy.io.savemat("complex.mat", {"A": 1j * A, "y": 1j * y[:, None]}),
    "v73.mat": lambda: save_v73("v73.mat", A=(1 + 1j) * A, y=(1 + 1j) * y[:, None]),
    "sparse73.mat": lambda: save_v73("sparse73.mat", A=sparse.csc_array(A), b=y[None]),
    "A.mtx y.txt": lambda: (
        scipy.io.mmwrite("A.mtx", sparse.coo_array(A), precision=17),
        np.savetxt("y.txt", y),
    ),
    "A.csv y.csv": lambda: (
        np.savetxt("A.csv", A, delimiter=",", header="my matrix"),
        np.savetxt("y.csv", y[None], delimiter=","),
    ),
    "A.txt y.txt": lambda: (np.savetxt("A.txt", 1j * A), np.savetxt("y.txt", 1j * y)),
}


@pytest.mark.parametrize("files", SAVERS)
def test_every_format(run, files):
    SAVERS[files]()
    assert run(f"recover {files} -o x.npy").exit_code == 0
    assert error(np.load("x.npy"), x) < 1e-12


@pytest.mark.parametrize("files", SAVERS)
def test_truncated_files_are_refused_in_one_line(run, files):
    SAVERS[files]()
    first = Path(files.split()[0])
    first.write_bytes(first.read_bytes()[: first.stat().st_size // 2 + 7])
    outcome = run(f"recover {files} -o x.npy")
    assert (outcome.exit_code, outcome.stderr.count("Error: ")) == (2, 1)
    assert not Path("x.npy").exists()


@pytest.mark.parametrize("name", ["x.csv", "x.txt", "x.mat", "x.npz"])
def test_output_reads_back(run, name):
    SAVERS["p.npz"]()
    run(f"recover p.npz -o {name}")
    assert error(arrays.read(Path(name)).arrays["x"].ravel(), x) < 1e-12


def test_other_names_are_listed_and_can_be_picked(run):
    np.savez("p.npz", sensing=A, counts=y)
    assert "sensing 20x40, counts 20; pick one with --matrix" in run("recover p.npz").stderr
    printed = json.loads(
        run("recover p.npz --matrix sensing --data counts --noise-std auto --json").stdout
    )
    assert printed["support"] == list(np.flatnonzero(x))
    assert printed["x"] == pytest.approx(x)


def test_exit_codes_and_safety(run):
    np.savez("p.npz", A=np.ones((2, 1)), y=[1, 2])
    np.save("pickled.npy", np.array([{}], object))
    before = Path("p.npz").read_bytes()
    assert run("recover p.npz").exit_code == 3
    for line in (
        "p.npz -o p.npz",
        "p.npz -o no/x.npy",
        "absent.npz",
        "p.npz -p 2",
        "p.npz --oops",
        "pickled.npy",
    ):
        outcome = run(f"recover {line}")
        assert (outcome.exit_code, outcome.stderr.count("\n")) == (2, 1)
    assert Path("p.npz").read_bytes() == before


@pytest.mark.parametrize("name", ["LFAT5", "complex", "lp_afiro", "lp_afiro_structure"])
def test_matrix_market_files(run, data, name):
    path = data / f"formats/{name}.mtx"
    M = sparse.coo_array(scipy.io.mmread(path, spmatrix=False)).toarray()
    np.save("y.npy", M.sum(axis=1))
    assert run("recover -o x.npy", path, "y.npy").exit_code == 0
    expected = np.ones(len(M)) if M.shape[0] == M.shape[1] else highs(M, M.sum(axis=1))
    assert l1(np.load("x.npy")) == pytest.approx(l1(expected))


def test_a_real_v73_file(data):
    with h5py.File(data / "formats/shot.mat") as file:
        assert np.array_equal(arrays.read(data / "formats/shot.mat").arrays["D"], file["D"][()].T)
