"""Pack SmolLM3's safetensors into a 4-bit GGUF file, a few rows at a time. It runs as a child process."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Precision
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from tenuto.models.local.child import Parent
from tenuto.models.local.template import TEMPLATE

_ROWS_AT_ONCE = 256


def pack(source: Path, target: Path, on_progress: Callable[[float], None]) -> None:
    config = json.loads((source / "config.json").read_bytes())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    tensors = {
        str(names.get_name(name, try_suffixes=(".weight",))): tensor
        for shard in sorted(source.glob("*.safetensors"))
        for name, tensor in SafetensorsLocal(shard).tensors.items()
    }
    writer = gguf.GGUFWriter(target, "smollm3")
    _add_sizes(writer, config)
    _add_tokenizer(writer, source)
    for name, tensor in tensors.items():
        precision = _precision(name, tensor)
        size = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, precision)))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=precision)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    done, total = 0, sum(tensor.data_range.size for tensor in tensors.values())
    for name, tensor in tensors.items():
        if tensor.dtype != "BF16":
            raise ValueError(f"{name} is {tensor.dtype}, not BF16")
        weights: NDArray[np.uint16] = np.asarray(tensor.mmap_bytes()).view("<u2").reshape(tensor.shape)
        if count := heads.get(name.split(".")[-2]):
            weights = _interleave_halves(weights, count)
        writer.write_tensor_data(_quantize(weights, _precision(name, tensor)))
        done += tensor.data_range.size
        on_progress(done / total)
    writer.close()
    with target.open("rb") as file:
        os.fsync(file.fileno())


def _precision(name: str, tensor: LocalTensor) -> Precision:
    if len(tensor.shape) == 1:
        return Precision.F32
    return Precision.Q8_0 if name == "token_embd.weight" else Precision.Q4_0


def _interleave_halves(weights: NDArray[np.uint16], heads: int) -> NDArray[np.uint16]:
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _quantize(bfloat16: NDArray[np.uint16], precision: Precision) -> NDArray[Any]:
    pieces = (bfloat16[start : start + _ROWS_AT_ONCE] for start in range(0, len(bfloat16), _ROWS_AT_ONCE))
    # A bfloat16 is the top half of a float32.
    floats = ((piece.astype(np.uint32) << 16).view(np.float32) for piece in pieces)
    return np.concatenate([gguf.quantize(piece, precision) for piece in floats])


def _add_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_name("SmolLM3")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _add_tokenizer(writer: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    tokens = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    texts, kinds = zip(*(tokens[index] for index in range(len(tokens))), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    special = gguf.SpecialVocab(source, load_merges=True)
    special.chat_template = TEMPLATE
    special.add_to_gguf(writer, quiet=True)


def main() -> None:
    parent = Parent()
    source, target = Path(parent.arguments["source"]), Path(parent.arguments["target"])
    pack(source, target, lambda share: parent.report(str(share)))


if __name__ == "__main__":
    main()
