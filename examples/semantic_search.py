"""Embeds sentences with all-MiniLM-L6-v2 through fastgemm.torch, and searches them with topk.

pip install ".[examples,torch]"
python examples/semantic_search.py "how do I bake bread?" [--file sentences.txt]
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import fastgemm as fg
from fastgemm.torch import quantize_dynamic

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "Knead the dough and let it rise for an hour.",
    "The train to the coast leaves from platform four.",
    "A small computer can run a neural network on a battery.",
    "Our cat sleeps on the warm radiator all winter.",
    "Interest rates rose again this quarter.",
    "Preheat the oven before the loaf goes in.",
    "The goalkeeper saved a penalty in the last minute.",
    "Heavy rain is expected over the hills tonight.",
]


@torch.inference_mode()
def embed(model, tokenizer, sentences, batch=32):
    """The mean of each sentence's token vectors, at unit length."""
    pieces = []
    for first in range(0, len(sentences), batch):
        tokens = tokenizer(
            sentences[first : first + batch],
            padding=True,
            truncation=True,
            max_length=256,
            return_tensors="pt",
        )
        total = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1)
        pieces.append(torch.nn.functional.normalize(total))
    return torch.cat(pieces).numpy()


def search(queries, stored, k):
    """Cosines and indices of the k nearest stored vectors, computed in int8."""
    vectors, scales, _ = fg.quantize(stored, axis=0)
    q, q_scales, _ = fg.quantize(queries, axis=0)
    return fg.topk(q, vectors.T, min(k, len(stored)), fg.GemmParams(a_scale=q_scales, b_scale=scales))


def read_sentences(path):
    data = path.read_bytes()
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    return [line.strip() for line in text.splitlines() if line.strip()]


def main():
    from transformers import AutoModel, AutoTokenizer

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("query", nargs="?", default="how do I bake bread?")
    parser.add_argument("--file", type=Path, help="UTF-8 text with one sentence on each line")
    parser.add_argument("--model", default=MODEL, help="a Hugging Face name, or a folder")
    arguments = parser.parse_args()
    try:
        sentences = read_sentences(arguments.file) if arguments.file else SENTENCES
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {arguments.file} as UTF-8 text: {error}")
    if not sentences:
        parser.error(f"{arguments.file} holds no sentences")
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = quantize_dynamic(AutoModel.from_pretrained(arguments.model).eval())
    cosines, indices = search(
        embed(model, tokenizer, [arguments.query]), embed(model, tokenizer, sentences), 3
    )
    for cosine, index in zip(np.ravel(cosines), np.ravel(indices), strict=True):
        print(f"{cosine:5.2f}  {sentences[index]}")


if __name__ == "__main__":
    main()
