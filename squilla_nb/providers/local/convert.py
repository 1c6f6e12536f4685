"""Converts the tiny model from safetensors to GGUF. It runs as a script: convert.py FOLDER OUTPUT."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy


def tensors(path: Path) -> Iterator[tuple[str, Any]]:
    """Each bfloat16 tensor of a safetensors file, as float32."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] != "BF16":
                raise SystemExit(f"error: {name} is {entry['dtype']}, not BF16")
            begin, end = entry["data_offsets"]
            file.seek(start + begin)
            upper_halves = numpy.frombuffer(file.read(end - begin), "<u2")
            yield name, (upper_halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def interleave_rotary_halves(weights: Any, heads: int) -> Any:
    """Within a head, transformers pairs row i with row i + half, and llama.cpp pairs neighbours."""
    rows, columns = weights.shape
    return weights.reshape(heads, 2, rows // heads // 2, columns).transpose(0, 2, 1, 3).reshape(rows, columns)


def describe(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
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

    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    control = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if token in control else "NORMAL"] for token in tokens])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([" ".join(pair) if isinstance(pair, list) else pair for pair in merges])


def convert(folder: Path, output: str) -> None:
    config, tokenizer = (json.loads((folder / name).read_bytes()) for name in ("config.json", "tokenizer.json"))
    writer = gguf.GGUFWriter(output, "llama")
    describe(writer, config, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    eight_bit = gguf.GGMLQuantizationType.Q8_0
    for name, weights in tensors(folder / "model.safetensors"):
        if heads := rotary.get(name.split(".")[-2]):
            weights = interleave_rotary_halves(weights, heads)
        renamed = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim > 1:
            writer.add_tensor(renamed, gguf.quants.quantize(weights, eight_bit), raw_dtype=eight_bit)
        else:
            writer.add_tensor(renamed, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), sys.argv[2])
