"""Converts a SmolLM model from safetensors to GGUF. It runs as a script: convert.py FOLDER OUTPUT QUANTIZATION."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy

# By the config's model_type: llama.cpp's architecture, and its name for the rule that splits text before merging.
_FAMILIES = {"llama": (gguf.MODEL_ARCH.LLAMA, "smollm"), "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe")}
_EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0
_ROWS_AT_ONCE = 2048  # so that converting takes less memory than running


@dataclass(frozen=True)
class Tensor:
    """Where one bfloat16 tensor lies in a safetensors file."""

    name: str
    shape: tuple[int, ...]
    path: Path
    offset: int

    def read(self) -> Any:
        """Return its values as the upper halves of float32s."""
        return numpy.fromfile(self.path, "<u2", numpy.prod(self.shape), offset=self.offset).reshape(self.shape)


def tensors_in(path: Path) -> Iterator[Tensor]:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise SystemExit(f"error: {name} is {entry['dtype']}, not BF16")
        yield Tensor(name, tuple(entry["shape"]), path, start + entry["data_offsets"][0])


def as_float32(upper_halves: Any) -> Any:
    return (upper_halves.astype("<u4") << 16).view("<f4")


def kind_for(tensor: Tensor, quantization: str) -> Any:
    """Return how a tensor is stored. Only the feed-forward weights, four fifths of all, may get under eight bits."""
    if len(tensor.shape) == 1:
        return gguf.GGMLQuantizationType.F32
    return gguf.GGMLQuantizationType[quantization.upper()] if ".mlp." in tensor.name else _EIGHT_BIT


def quantized(matrix: Any, kind: Any) -> Any:
    blocks = (matrix[start : start + _ROWS_AT_ONCE] for start in range(0, len(matrix), _ROWS_AT_ONCE))
    return numpy.concatenate([gguf.quants.quantize(as_float32(block), kind) for block in blocks])


def interleave_rotary_halves(weights: Any, heads: int) -> Any:
    """Reorder each head's rows: transformers pairs row i with row i + half, and llama.cpp pairs neighbours."""
    rows, columns = weights.shape
    return weights.reshape(heads, 2, rows // heads // 2, columns).transpose(0, 2, 1, 3).reshape(rows, columns)


def describe_model(writer: Any, config: dict[str, Any], quantization: str) -> None:
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization.upper()}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for add, setting in [
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_bos_token_id, "bos_token_id"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_eos_token_id, "eos_token_id"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_vocab_size, "vocab_size"),
    ]:
        add(config[setting])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def describe_tokenizer(writer: Any, tokenizer: dict[str, Any], splitting_rule: str) -> None:
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(ids, key=ids.__getitem__)
    kinds = {token["content"]: "CONTROL" if token["special"] else "USER_DEFINED" for token in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting_rule)
    writer.add_add_bos_token(False)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType[kinds.get(token, "NORMAL")] for token in tokens])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([" ".join(pair) if isinstance(pair, list) else pair for pair in merges])


def convert(folder: Path, output: str, quantization: str) -> None:
    """Write the GGUF file one tensor at a time."""
    config, tokenizer = (json.loads((folder / name).read_bytes()) for name in ("config.json", "tokenizer.json"))
    architecture, splitting_rule = _FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[architecture])
    describe_model(writer, config, quantization)
    describe_tokenizer(writer, tokenizer, splitting_rule)
    if (template := folder / "chat_template.jinja").exists():
        writer.add_chat_template(template.read_text(encoding="utf-8"))

    tensors = [tensor for path in sorted(folder.glob("*.safetensors")) for tensor in tensors_in(path)]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for tensor in tensors:
        kind = kind_for(tensor, quantization)
        size = int(numpy.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind)))
        renamed = names.get_name(tensor.name, try_suffixes=[".weight"])
        writer.add_tensor_info(renamed, tensor.shape, numpy.dtype("<f4"), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    rotary = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for tensor in tensors:
        weights = tensor.read()
        if heads := rotary.get(tensor.name.split(".")[-2]):
            weights = interleave_rotary_halves(weights, heads)
        kind = kind_for(tensor, quantization)
        writer.write_tensor_data(quantized(weights, kind) if weights.ndim > 1 else as_float32(weights))
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
