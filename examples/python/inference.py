"""Batch inference with a class: python inference.py topics.json notices.jsonl OUTPUT_FOLDER

Each worker makes one `Classifier`, so the model is loaded once there, and not for each task. Its
memory counts against the job's limit: where only two copies fit, only two workers run.

The model here is a small table of weights, which was written as an example and not trained. A model
of PyTorch or ONNX is loaded and called in the same two places.
"""

import json
import os
import sys
from typing import Any

import numpy

import plimsoll

weights_file, source, output = sys.argv[1:]
WEIGHTS_FILE = os.path.abspath(weights_file)


class Classifier:
    def __init__(self) -> None:
        with open(WEIGHTS_FILE, encoding="utf-8") as file:
            model = json.load(file)
        self.topics = model["topics"]
        self.rows = {word: row for row, word in enumerate(model["weights"])}
        self.weights = numpy.array(list(model["weights"].values()))

    def __call__(self, documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
        counts = numpy.zeros((len(documents), len(self.rows)))
        for number, document in enumerate(documents):
            for word in document["text"].lower().split():
                if word in self.rows:
                    counts[number, self.rows[word]] += 1
        best = (counts @ self.weights).argmax(axis=1)
        return [
            {"id": document["id"], "topic": self.topics[topic]}
            for document, topic in zip(documents, best, strict=True)
        ]


plimsoll.read_jsonl(source).map_batches(Classifier, 256).write_csv(output)
