"""A seeded run of overlapping faults against real processes, after which every closed window is accounted for."""

import random
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tests.faults import Cable, small_disk
from tests.rig import unix
from tests.waiting import wait_for

NODES = ("a", "b", "c")
CLOCK_ERRORS = (-50 * 365 * 86400, -86400, -3600, 3600, 400 * 86400)


class Account(NamedTuple):
    faults: Counter
    closed: int
    stored: int
    lost: set  # closed or seen on the broker, and not in the store
    repeated: list
    gaps: set  # numbers that a run skipped
    mistimed: set
    crashes: list
    seconds: float


class Campaign:
    def __init__(self, rig, seed):
        self.rig, self.random = rig, random.Random(seed)
        self.crashes = []
        self.broker = rig.broker()
        self.listener = rig.listener("entrofuse/+/node/+/summary")
        names = (*NODES, "gateway")
        self.cables = {name: rig.enter_context(Cable(rig.port)) for name in names}
        self.disks = {name: rig.enter_context(small_disk(rig.folder / f"state-{name}", 64)) for name in names}
        self.gateway = rig.gateway(broker=self.cables["gateway"].url)
        self.nodes = {name: rig.node(name, clock_error=0, broker=self.cables[name].url) for name in NODES}
        self.services = self.nodes | {"gateway": self.gateway, "broker": self.broker}

    def choices(self):
        """For each fault: its kind, what it occupies, its weight, and how to begin and end it."""
        for name, service in self.services.items():
            yield (
                f"SIGKILL of {name if name not in NODES else 'a node'}",
                service,
                2,
                partial(self.kill, name),
                service.start,
            )
        for name, cable in self.cables.items():
            for state in ("cut", "stalled"):
                begin, end = partial(setattr, cable, "state", state), partial(setattr, cable, "state", "whole")
                yield f"{state} connection", cable, 0.6, begin, end
            if disk := self.disks[name]:
                yield "full disk", disk, 1, disk.fill, disk.empty
        for node in self.nodes.values():
            yield "unplugged sensor", node.sensors[0], 1.5, node.sensors[0].unplug, node.sensors[0].plug
            jump = partial(node.set_clock_error, self.random.choice(CLOCK_ERRORS))
            yield "clock jump", node.clock_file, 1.5, jump, partial(node.set_clock_error, 0)

    def kill(self, name):
        self.notice_crash(name)
        self.services[name].kill()

    def notice_crash(self, name):
        """A gateway that cannot open its store on a full disk says so and exits, to be started again."""
        service = self.services[name]
        if not service.alive and not (name == "gateway" and "gateway.sqlite" in service.log.splitlines()[-1]):
            self.crashes.append((name, service.log[-500:]))

    def inject(self, faults, pause):
        done, active = Counter(), {}
        clock = 0.0  # the schedule's own time, so that a seed fixes the order of events on any machine
        while done.total() < faults or active:
            time.sleep(wait := self.random.expovariate(1 / pause))
            clock += wait
            for target in [target for target, (ends, _) in active.items() if ends <= clock]:
                active.pop(target)[1]()
            if self.gateway not in active and not self.gateway.alive:
                self.notice_crash("gateway")
                self.gateway.start()
            free = [choice for choice in self.choices() if choice[1] not in active]
            if done.total() < faults:
                kind, target, _, begin, end = self.random.choices(free, [choice[2] for choice in free])[0]
                begin()
                active[target] = clock + self.random.expovariate(1 / (2 * pause)), end
                done[kind] += 1
        return done

    def run(self, faults, pause):
        started = time.time()
        for node in self.nodes.values():
            node.wait_to_close(2)
        done = self.inject(faults, pause)
        for name, service in self.services.items():
            if not service.alive:
                self.notice_crash(name)
                service.start()
        for node in self.nodes.values():
            node.wait_to_close(2)
        closed = {(name, *key) for name, node in self.nodes.items() for key in node.closed}
        seen = {(s["node"], s["boot"], w["seq"]) for s in self.listener.on("summary") for w in s["windows"]}
        with suppress(AssertionError):  # what has not come by then is reported as lost
            wait_for(lambda: closed | seen <= set(self.stored_keys()), 100)
        keys = self.stored_keys()
        rows = self.rig.export()
        return Account(
            faults=done,
            closed=len(closed | seen),
            stored=len((closed | seen) & set(keys)),
            lost=(closed | seen) - set(keys),
            repeated=[key for key, times in Counter(keys).items() if times > 1],
            gaps={(node, boot, seq - 1) for node, boot, seq in closed if seq} - set(keys),
            mistimed={(r["node"], r["time"]) for r in rows if not started - 2 < unix(r["time"]) < time.time()},
            crashes=self.crashes,
            seconds=time.time() - started,
        )

    def stored_keys(self):
        return [(row["node"], row["boot"], int(row["seq"])) for row in self.rig.export()]
