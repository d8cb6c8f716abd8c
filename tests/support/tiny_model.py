"""A SmolLM3 of random weights, small enough to download, pack and serve in a test. It talks nonsense."""

import json
from pathlib import Path

import numpy as np

WIDTH, HEADS, KV_HEADS, LAYERS, TRAINED_WINDOW = 64, 2, 1, 1, 8192
SPECIAL = ["<|im_start|>", "<|im_end|>"]
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]


def byte_tokens() -> list[str]:
    """GPT-2's printable stand-in for each byte."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    return [chr(code) for code in printable] + [chr(256 + n) for n in range(256 - len(printable))]


VOCABULARY = [*byte_tokens(), "th", *SPECIAL, *TAGS]


def weights() -> dict[str, np.ndarray]:
    """Each is a float32 that a bfloat16 holds exactly."""
    kv = WIDTH // HEADS * KV_HEADS
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (kv, WIDTH),
        "self_attn.v_proj": (kv, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (96, WIDTH),
        "mlp.up_proj": (96, WIDTH),
        "mlp.down_proj": (WIDTH, 96),
    }
    shapes = {"embed_tokens": (len(VOCABULARY), WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in layer.items()}
    random = np.random.default_rng(0)
    found = {f"model.{name}.weight": random.integers(-64, 65, shape) / 64 for name, shape in shapes.items()}
    # Random bytes are rarely valid UTF-8, so make the last norm pass only what favours plain letters.
    found["model.norm.weight"][:] = [8] + [0] * (WIDTH - 1)
    found["model.embed_tokens.weight"][:, 0] = 0
    found["model.embed_tokens.weight"][[VOCABULARY.index("a"), VOCABULARY.index("b")], 0] = [64, -64]
    return {name: values.astype(np.float32) for name, values in found.items()}


def safetensors(tensors: dict[str, np.ndarray]) -> bytes:
    header, body = {}, b""
    for name, values in tensors.items():
        data = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        span = [len(body), len(body) + len(data)]
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": span}
        body += data
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + body


def published_files() -> dict[str, bytes]:
    config = {
        "num_hidden_layers": LAYERS,
        "hidden_size": WIDTH,
        "intermediate_size": 96,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "max_position_embeddings": TRAINED_WINDOW,
        "rms_norm_eps": 1e-6,
        "rope_theta": 5e6,
        "vocab_size": len(VOCABULARY),
        "bos_token_id": VOCABULARY.index("<|im_start|>"),
    }
    ids = {text: index for index, text in enumerate(VOCABULARY)}
    added = [{"id": ids.pop(text), "content": text, "special": text in SPECIAL} for text in SPECIAL + TAGS]
    tokenizer = {"model": {"vocab": ids, "merges": [["t", "h"]]}, "added_tokens": added}
    tensors = list(weights().items())
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer_config.json": json.dumps({"eos_token": "<|im_end|>"}).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model-00001-of-00002.safetensors": safetensors(dict(tensors[:5])),
        "model-00002-of-00002.safetensors": safetensors(dict(tensors[5:])),
    }


def tiny_gguf(folder: Path) -> Path:
    from tenuto.models.local.pack import pack

    for name, content in published_files().items():
        (folder / name).write_bytes(content)
    pack(folder, folder / "tiny.gguf", lambda _: None)
    return folder / "tiny.gguf"
