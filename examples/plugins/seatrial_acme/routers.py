import json

from seatrial import Split, WeightedRouter


class WeightsFile(WeightedRouter):
    """A JSON file with each version's percent of the traffic."""

    key = "weights_file"

    path: str

    def route(self, split: Split) -> str:
        return f"weights in {(split.directory / self.path).resolve()}"

    def read(self, split: Split) -> float | None:
        file = split.directory / self.path
        return json.loads(file.read_text()).get(split.candidate) if file.exists() else None

    def write(self, split: Split, weight: int) -> None:
        draft = split.directory / f"{self.path}.new"
        draft.write_text(json.dumps({split.control: 100 - weight, split.candidate: weight}))
        draft.replace(split.directory / self.path)
