import json
from dataclasses import replace

from benchmarks.featurizers import suite
from benchmarks.featurizers.harness import Peer


def test_the_featurizer_benchmark_gives_data_and_goes_on_past_a_missing_peer(monkeypatch):
    case = suite.CASES["mfcc"]
    missing = Peer("missing", "missing", lambda device: __import__("no_such_peer"), batched=True)
    monkeypatch.setitem(suite.CASES, "mfcc", replace(case, peers=[missing, *case.peers[:2]]))
    results = dict(suite.run(cases=["mfcc"], loads=["clips"], clips=2, seconds=0, as_on_gpu=True))
    entry = json.loads(json.dumps(results))["mfcc"]
    result = entry["workloads"]["clips"]
    assert (entry["audio"], result["against"]) == ("synthetic", "torchaudio")
    assert list(result["peers"]) == ["missing", "torchaudio"]
    assert "no_such_peer" in result["peers"]["missing"]["error"]
    peer = result["peers"]["torchaudio"]
    assert peer["equal"]
    assert result["backward_speedup"] == peer["backward_seconds"] / result["ours"]["backward_seconds"]
