from entrofuse_gateway.parts import Part
from entrofuse_wire.reports import RolloutReport


class Rollouts(Part):
    def progress(self) -> list[RolloutReport]:
        return []
