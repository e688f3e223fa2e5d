import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import dunsup as du
from dunsup.engine import settings
from dunsup.estimator.pictures import Axis, Gallery, Line, Plot
from dunsup.estimator.saving import public_estimators
from dunsup.wording import number

MARKUP = """<img src=x onerror="document.title='run'"></td></svg>&amp;{{7*7}}"""
RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.poisson(3 * np.eye(3).repeat(20, axis=0).repeat(2, axis=1) + 0.3).astype(float)


def text_of(path, section=None):
    page = Path(path).read_text("utf-8")
    if section:
        page = re.search(f'<section id="{section}">(.*?)</section>', page, re.S)[1]
    return " ".join(
        html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S)).split()
    )


def page(model, X, tmp_path, section=None):
    du.report(model, X, tmp_path / "report.html", overwrite=True)
    return text_of(tmp_path / "report.html", section)


@pytest.fixture
def hostile(dunsup, people):
    """Reports on a table and on text in which every name and document is markup."""
    people.rename(columns={"income": MARKUP}).to_csv("<b>&.csv", index=False)
    dunsup("fit kmeans '<b>&.csv' --standardize --pca 3 --n-clusters 3 -o m.zarr")
    dunsup("report m.zarr '<b>&.csv' -o table.html --title '</title><script>'")
    texts = [f"{MARKUP} cat dog {i}" if i % 2 else f"bond stock\x00 日本語 {i}" for i in range(40)]
    Path("a.jsonl").write_text("\n".join(json.dumps({MARKUP: MARKUP, "text": t}) for t in texts))
    dunsup("fit plsa a.jsonl --n-components 2 --max-df 1.0 --text --report text.html")


def test_users_text_stays_text(hostile):
    for name in "table.html", "text.html":
        assert not re.search(r"<img|<script|<b>&|\x00", Path(name).read_text("utf-8"))
        assert MARKUP in text_of(name)


@pytest.mark.system
@pytest.mark.parametrize("width", [1200, 390])
def test_a_browser_shows_the_pages_and_fetches_nothing(hostile, width):
    from playwright.sync_api import sync_playwright

    flags = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--no-first-run", *(f"--disable-{flag}" for flag in flags)],
        )
        for name, title, n_cards in [
            ("table", "</title><script>", 6),
            ("text", "Topics of a.jsonl", 2),
        ]:
            tab, events = browser.new_page(viewport={"width": width, "height": 800}), []
            tab.on("request", lambda request, events=events: events.append(request.url))
            tab.on("console", lambda message, events=events: events.append(message.text))
            tab.goto(address := Path(f"{name}.html").absolute().as_uri())
            assert events == [address]
            assert tab.title() == tab.inner_text("h1") == title
            assert MARKUP in tab.text_content("main") and not tab.locator("img, script").count()
            assert tab.locator(".card").count() == n_cards
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            assert tab.locator("#map path[stroke-linecap]").first.bounding_box()["width"] > 0
            # No text of a plot is cut off at its edge.
            assert tab.evaluate("""[...document.querySelectorAll("svg text")].every(text => {
                const [own, all] = [text, text.closest("svg")].map(e => e.getBoundingClientRect());
                return own.left >= all.left - 1 && own.right <= all.right + 1;
            })""")
            tab.click("nav >> text=How it was made")
            assert tab.locator("#making").bounding_box()["y"] < 800
        browser.close()


def test_sizes_and_means_are_those_of_all_rows_in_their_own_units(dunsup, people):
    with settings.override(block_size=4000):
        steps = "--weights w --standardize --pca 2 --n-clusters 3"
        dunsup(f"fit kmeans people.csv {steps} -o m.zarr --write labels.csv --report same.html")
        dunsup("report m.zarr people.csv -o report.html")
    clusters = text_of("report.html", "clusters")
    assert clusters == text_of("same.html", "clusters")
    for label, rows in people.groupby(pd.read_csv("labels.csv")["label"]):
        size, names = rows["w"].sum(), ["age", "income", "rate"]
        means = pd.Series(np.average(rows[names], 0, rows["w"]), names)
        name = ((means - people[names].mean()) / people[names].std()).idxmax()
        share = size / people["w"].sum()
        assert f"Cluster {label} {size} · {share:.1%} {name} {number(means[name])}" in clusters
    assert all(part in text_of("report.html") for part in ("Variance explained", "Convergence"))
    assert re.search(r"Fitted on people.csv .* standardize True", text_of("report.html", "making"))


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for n_rows in 3000, 300_000:
        X, _ = du.make_blobs(n_rows, 4, centers=3, random_state=0)
        page(du.KMeans(3, random_state=0).fit(X), X, tmp_path)
        sizes.append((tmp_path / "report.html").stat().st_size)
    assert sizes[1] == pytest.approx(sizes[0], rel=0.02) and sizes[1] < 100_000


@pytest.mark.parametrize(
    ("last", "typical"),
    [
        (du.PLSA(2, random_state=0), {17, 44}),
        (du.KMeans(2, metric="cosine", random_state=0), {0, 1}),
    ],
    ids=["the purest of a topic", "the most usual of a cluster"],
)
def test_typical_documents_are_quoted(last, typical, tmp_path):
    texts = ["cat dog cat bond", "bond stock bond cat"] * 30
    texts[17], texts[44] = "cat dog mouse dog cat", "bond stock yield stock bond"
    with settings.override(block_size=1000):
        model = make_pipeline(du.CountVectorizer(), du.TfidfTransformer(), last).fit(texts)
        cards = re.split(r"(?:Topic|Cluster) \d", page(model, texts, tmp_path))[1:3]
    firsts = [int(re.search(r"document (\d+)", card)[1]) for card in cards]
    assert set(firsts) == typical
    for first, card in zip(firsts, cards, strict=True):
        assert f"{texts[first]} document {first}" in card
        assert ("dog" in card.replace("30 ·", "").split()[:3]) == ("dog" in texts[first])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", public_estimators())
def test_every_estimator_has_a_report(name, tmp_path):
    model = du.SparseCoder(np.eye(6)) if name == "SparseCoder" else public_estimators()[name]()
    y = {0: "a", 1: "b"} if hasattr(model, "least_classes") else None
    sizes = {"n_clusters": 3, "n_components": 3, "max_iter": 3, "eps": 3.0, "weights": np.ones(6)}
    model.set_params(**{key: sizes[key] for key in sizes.keys() & model.get_params()})
    X = ["cat dog", "bond stock cat"] * 30 if name == "CountVectorizer" else COUNTS
    assert re.search(r"(rows|documents) 60 ", page(model.fit(X, y), X, tmp_path))
    du.save(model, tmp_path / "model.zarr")
    assert model.method in page(tmp_path / "model.zarr", X, tmp_path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "X",
    [COUNTS[:, :1], COUNTS[:, :2], np.ones((9, 3)), COUNTS[:2], scipy.sparse.csr_array(COUNTS)],
    ids=["one column", "two columns", "all alike", "two rows", "sparse"],
)
@pytest.mark.parametrize("model", [du.KMeans(2, random_state=0), du.PCA(1)], ids=["kmeans", "pca"])
def test_odd_rows_give_finite_figures(model, X, tmp_path):
    page(clone(model).fit(X), X, tmp_path)
    assert not re.search(r"\b(nan|inf)\b", (tmp_path / "report.html").read_text("utf-8"))


def test_of_many_clusters_the_largest_are_shown(tmp_path):
    X = RANDOM.normal(size=(2000, 2))
    shown = page(du.KMeans(100, random_state=0).fit(X), X, tmp_path)
    assert "the largest 60 of 100" in shown and "Cluster sizes" in shown


def test_a_family_adds_its_own_pictures(tmp_path):
    class Drawn(du.PCA):
        def pictures(self, data, sample):
            yield Plot(
                "Own", Axis(), Axis(), [Line([0, 1], [0, 1])], f"{data.n_rows} {sample.shape}"
            )
            yield Gallery("Faces", self.components_.reshape(-1, 2, 3), ["first", "second"])

    assert re.search(
        r"Own .* 60 \(60, 6\) Faces first second", page(Drawn(2).fit(COUNTS), COUNTS, tmp_path)
    )
    images = COUNTS.reshape(-1, 2, 3)
    page(du.PCA(2).fit(images), images, tmp_path)
    assert (tmp_path / "report.html").read_text("utf-8").count("data:image/png") == 2


def test_a_cluster_gives_the_same_report_and_sweep(on_cluster, tmp_path):
    def found():
        with settings.override(block_size=1000):
            swept = du.sweep(du.KMeans(random_state=0), COUNTS, {"n_clusters": [2, 3]}, fit_rows=40)
            return swept.table.to_dict(), page(swept.best, COUNTS, tmp_path)

    expected = found()
    with on_cluster():
        assert found() == expected


def test_mistakes_leave_no_file(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        page(du.KMeans(), COUNTS, tmp_path)
    with pytest.raises(ValueError, match="expecting 6 features"):
        page(du.KMeans(2).fit(COUNTS), COUNTS[:, :3], tmp_path)
    assert not list(tmp_path.iterdir())
