"""Tables in LaTeX, and the report on a phone and in the dark."""

import base64
import io
import re
import shutil
import subprocess

import matplotlib.image
import numpy as np
import pytest
from sklearn import metrics

import jaxmer
from jaxmer import storage
from jaxmer.experiments import runner
from jaxmer.reports.tables import Table
from tests import STORED
from tests.library.test_pages import browser  # noqa: F401

VALUES = STORED / "2/lyrics-more/values"
AWKWARD = ["[a]_b & 50% #1 {x}", " *~^\\input{x} <|>", '$x$ --y "z" !`', "Bjo\u0308rk\nnext\x1b"]


def cells(latex):
    rows = [line.removesuffix(r" \\").split(" & ") for line in latex.splitlines() if " & " in line]
    assert {len(row) for row in rows} == {len(re.search(r"{tabular}{(\w+)}", latex)[1])}
    return rows


@pytest.mark.parametrize("run", ["3/lyrics", "3/multi-label", "3/fusion", "2/lyrics-more/values"])
def test_latex_has_titles_and_no_empty_column_while_csv_keeps_names_and_columns(run):
    table = jaxmer.compare(STORED / run)
    header, *rows = cells(table.latex())
    stored = runner.stored_rows(STORED / run)
    assert {row[1] for row in rows} == {row.title for row in stored.values()}
    assert all(any(column) for column in zip(*rows, strict=True))
    assert ("SD" in header, "SD" in table.header) == (False, True)
    assert {row[1] for row in table.rows} == stored.keys()


def test_each_metric_that_is_asked_for_is_shown_and_tested_in_its_own_unit(cli):
    stored = runner.stored_rows(VALUES)
    first, *_, last = stored
    code, out, _ = cli("compare", VALUES, "--metrics=rmse,ccc_arousal", f"--against={first}", "--format=latex")  # fmt: skip
    header, *rows = cells(out)
    shown = ["RMSE valence", "RMSE arousal", "CCC arousal"]
    assert (code, header[3:9:2], header[9:15:2]) == (0, shown, [f"{x} gain" for x in shown])
    ours, theirs = (
        metrics.root_mean_squared_error(made.labels[:, 0], made.outputs[:, 0])
        for made in (stored[last].predictions, stored[first].predictions)
    )
    (row,) = (row for row in rows if row[1] == stored[last].title)
    assert (row[3], row[9]) == (f"{ours:.3f}", f"{ours - theirs:+.3f}".replace("-", "$-$"))

    everything = jaxmer.compare(STORED / "3/multi-label", metrics="all").header
    assert everything[3:-1:3] == ["AUC", "PR-AUC", "Macro-F1", "Micro-F1"]
    code, _, error = cli("compare", VALUES, "--metrics=pr_auc")
    assert code == 1
    assert "some of r2, pearson, ccc, rmse" in error  # Other tests register metrics too.
    assert "not 'pr_auc'" in error


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_takes_users_text_and_every_metric_with_no_package(tmp_path):
    own = Table("Two\nlines", ["Name", "R²"], [[name, "-1.0 [-2.0, <0.1]"] for name in AWKWARD])
    body = own.latex() + "\n\n" + jaxmer.compare(VALUES, metrics="all").latex()
    document = f"\\documentclass{{article}}\\begin{{document}}\n{body}\n\\end{{document}}"
    (tmp_path / "a.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout


def test_users_text_is_escaped():
    table = Table("", ["Name", "Score"], [[name, "-1"] for name in AWKWARD[:3]])
    assert table.latex().splitlines()[5:8] == [
        r"{}[a]\_b \& 50\% \#1 \{x\} & $-$1 \\",
        r"{}*\textasciitilde{}\textasciicircum{}\textbackslash{}input\{x\} $<$$|$$>$ & $-$1 \\",
        r"\$x\$ -{}-y \texttt{\char34}z\texttt{\char34} !\`{} & $-$1 \\",
    ]


@pytest.mark.slow
def test_a_report_fits_a_phone_and_its_plots_follow_the_colour_scheme(browser, tmp_path):  # noqa: F811
    jaxmer.evaluate(workdir := shutil.copytree(VALUES, tmp_path / "w"))
    made_with = storage.read_json(workdir / "metrics.json")["provenance"]
    assert made_with["trained"] == [{"jaxmer": storage.read_json(VALUES / "config.json")["jaxmer"]}]
    driver = browser.driver
    phone = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    for scheme in ("light", "dark"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        driver.get((workdir / "report.html").as_uri())
        assert driver.execute_script("return document.documentElement.scrollWidth") == 390
        scales = "return [...document.images].map(each => each.width / each.naturalWidth)"
        assert min(driver.execute_script(scales)) > 0.95  # So their text keeps its size.
        shot = base64.b64decode(driver.find_element("tag name", "img").screenshot_as_base64)
        grey = matplotlib.image.imread(io.BytesIO(shot))[..., :3].mean(2)
        assert (np.median(grey) < 0.5) == (scheme == "dark")
        assert np.ptp(grey[:20]) > 0.7  # The title stands out from the page.
