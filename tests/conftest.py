import pytest
import torch


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MEJAJ_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def tiny_whisper(tmp_path_factory):
    """A Whisper checkpoint with four small layers of random weights."""
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    sizes = {"d_model": 32, "encoder_ffn_dim": 64, "decoder_ffn_dim": 8, "encoder_layers": 4, "decoder_layers": 1}
    config = WhisperConfig(**sizes, encoder_attention_heads=2, decoder_attention_heads=2, init_std=0.1)
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("whisper")
    WhisperForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def make_wav2vec2(tmp_path_factory):
    """Writes a small random checkpoint of the wav2vec2 family."""
    from transformers import AutoConfig, AutoModel

    def make(model_type, **settings):
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4, "num_attention_heads": 2}
        config = AutoConfig.for_model(model_type, **sizes, conv_dim=[16] * 7, num_conv_pos_embeddings=16, **settings)
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp(model_type)
        AutoModel.from_config(config).save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def tiny_wav2vec2(make_wav2vec2):
    return make_wav2vec2("wav2vec2")
