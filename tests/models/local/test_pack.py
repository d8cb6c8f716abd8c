import gguf
import numpy as np

from tests.support.tiny_model import HEADS, VOCABULARY, WIDTH, weights


def unpacked(path):
    return {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(path).tensors}


def test_packed_weights_are_the_published_ones_to_within_their_precision(tiny):
    packed, published = unpacked(tiny), weights()
    assert len(packed) == len(published)
    assert (packed["blk.0.attn_norm.weight"] == published["model.layers.0.input_layernorm.weight"]).all()
    error = packed["blk.0.ffn_down.weight"] - published["model.layers.0.mlp.down_proj.weight"]
    assert 0 < np.abs(error).max() <= 1 / 8
    error = packed["token_embd.weight"][:10] - published["model.embed_tokens.weight"][:10]
    assert np.abs(error).max() <= 1 / 127


def test_query_and_key_rows_are_interleaved_within_each_head(tiny):
    packed, published = unpacked(tiny), weights()
    size = WIDTH // HEADS
    for name in "qk":
        rows = published[f"model.layers.0.self_attn.{name}_proj.weight"]
        order = [n // size * size + n % size // 2 + n % 2 * size // 2 for n in range(len(rows))]
        assert np.abs(packed[f"blk.0.attn_{name}.weight"] - rows[order]).max() <= 1 / 8


def test_turn_markers_are_control_tokens_and_tool_tags_stay_visible(tiny):
    fields = gguf.GGUFReader(tiny).fields
    kinds = dict(zip(VOCABULARY, fields["tokenizer.ggml.token_type"].contents(), strict=True))
    assert kinds["<|im_end|>"] == gguf.TokenType.CONTROL
    assert kinds["<tool_call>"] == gguf.TokenType.USER_DEFINED
    assert fields["tokenizer.ggml.eos_token_id"].contents() == VOCABULARY.index("<|im_end|>")
