"""A folder that transformers saved, as a user's command meets it."""

import pytest
from helpers import cli


@pytest.mark.slow
def test_its_shards_load_and_nothing_else_is_printed(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes))
    model.save_pretrained(tmp_path / "mine", max_shard_size="200KB")
    assert (tmp_path / "mine/model.safetensors.index.json").exists()
    done = cli("count", "hf:mine", "-r", 32, "--weights", "mine", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "") and "weights mine" in done.stdout
