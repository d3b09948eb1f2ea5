"""The README's table of headline figures, from the other benchmarks' results."""

from benchmarks.speech.unheard import mean_uar
from benchmarks.tables import Rows, results
from mejaj.evaluation.reports.pages import show


def _link(text: str, page: str) -> str:
    return f"[{text}](docs/results/{page}.md)"


def _scores() -> Rows:
    accuracy = results("accuracy")
    for corpus, title, other in (
        ("ravdess", "RAVDESS, EmoBox's folds", "75.3%, EmoBox's best (Whisper large-v3)"),
        ("banglaser", "BanglaSER, five folds", "20% by chance"),
    ):
        uar = show(accuracy[f"speech/{corpus}"]["scores"]["uar"], "uar")
        yield f"{_link(title, 'accuracy')}, with the default recipe", uar, other
    title, everyday = (
        _link("The built-in `emotion` on unheard corpora", "models"),
        results("unheard")["emotion/everyday"],
    )
    yield f"{title} in English, Amharic and Spanish; four classes", show(mean_uar("emotion"), "uar"), "25% by chance"
    shares = "; ".join(f"{everyday[name]['neutral']:.0%}" for name in ("common_voice", "calls"))
    yield f"{_link('Everyday speech', 'models')} that it calls neutral: 19 unheard locales; bank calls", shares, ""
    traits = results("personality")["speech"]
    model, listener = (f"{traits[key]['pearson']:.2f}" for key in ("scores", "agreement"))
    title = _link("Perceived Big Five on SSPNet", "personality")
    yield f"{title}, mean Pearson", model, f"{listener}, one listener against the other ten"


def _times() -> Rows:
    runs = (results("end_to_end")[name] for name in ("mejaj", "nkululeko"))
    ours, theirs = (f"{show(run['uar'], 'uar')} in {run['seconds']:.0f} s" for run in runs)
    title = _link("BanglaSER from files to report", "speed")
    yield f"{title}, with `speech-fast`", ours, f"{theirs}, nkululeko's eGeMAPS and SVM"

    found = results("predicting")
    ratios = (f"{found['peer'][size]['seconds'] / found['ours'][size]['seconds']:.0f}x" for size in ("one", "many"))
    title = _link("Predicting one file; a thousand", "predicting")
    yield title, f"{'; '.join(ratios)} as fast", "as transformers' pipeline on the same encoder"

    cases = [results("featurizers")["cpu"][name]["workloads"]["clips"] for name in ("mfcc", "lpc", "is09-descriptors")]
    speedups, peers = "; ".join(f"{case['speedup']:.0f}x" for case in cases), [case["against"] for case in cases]
    yield _link("MFCC; LPC; IS09 descriptors", "speed"), f"{speedups} as fast", f"as {'; '.join(peers)}"


def figures() -> Rows:
    yield "", "mejaj", "For comparison"
    yield from _scores()
    yield from _times()
