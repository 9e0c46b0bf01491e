"""Reads format version 1, in which a file was one agent and every object was its class's name and `vars()`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerasrl_fx.storage import kinds
from kerasrl_fx.storage.codec import ADDED, Decoder, Node
from kerasrl_fx.storage.kinds import Stored
from kerasrl_fx.storage.migrations import FROM_VERSION_1


def _agent(old: Stored) -> Stored:
    state = dict(old["state"])
    attachments = state.pop("attachments")
    if "trader" in attachments:
        attachments["trader"]["episode"] = _episode(attachments["trader"]["episode"])
    return {
        "arguments": old["arguments"],
        "optimizers": old["compile"]["optimizers"],
        "metrics": old["compile"]["metrics"],
        "jit_compile": old["compile"]["jit"],
        "undecayed": [],
        "example": old["example"],
        "variables": old["variables"],  # a list: version 1 knew them by position
        "rng": state.pop("private_rng"),
        "action_bounds": state.pop("action_bounds"),
        "progress": state.pop("progress"),
        "attachments": attachments,
        ADDED: state,
    }


def _actor(player: Stored) -> dict[str, np.ndarray]:
    current, *memories = player["limits"]
    arrays = {name: player[name] for name in ("state", "allowed", "age", "total", "number", "over")}
    arrays |= {f"notes/{name}": each for name, each in player["notes"].items()}
    arrays |= {"limits/current": current} | {f"limits/{i}": each for i, each in enumerate(memories)}
    return {name: each for name, each in arrays.items() if each is not None}


def _episode(old: Stored | None) -> dict[str, np.ndarray]:
    if not old or old["decided"] is None:
        return {}
    return _actor(old["player"]) | {"proposal": old["decided"][0], "action": old["decided"][1]}


def _progress(old: Stored) -> Stored:
    episodes = old["episodes"]
    return old | {"episodes": episodes and {"actor": _actor(episodes["player"]), "env": episodes["env"]}}


def _prioritized(old: Stored) -> Stored:
    return old | {"priorities": old["tree"][old["limit"] :]}


def _without(*names: str) -> Callable[[Stored], Stored]:
    return lambda old: {name: each for name, each in old.items() if name not in names}


_AGENT_SIDE: dict[str, tuple[str, Callable[[Stored], Stored]]] = {
    "DQNAgent": ("dqn-agent", _agent),
    "BootstrappedDQNAgent": ("bootstrapped-dqn-agent", _agent),
    "SARSAAgent": ("sarsa-agent", _agent),
    "DDPGAgent": ("ddpg-agent", _agent),
    "TD3Agent": ("td3-agent", _agent),
    "ReinforceAgent": ("reinforce-agent", _agent),
    "A2CAgent": ("a2c-agent", _agent),
    "A3CAgent": ("a3c-agent", _agent),
    "QACAgent": ("qac-agent", _agent),
    "Progress": ("progress", _progress),
    "Transitions": ("transitions", dict),
    "ReplayMemory": ("replay-memory", dict),
    "NStepMemory": ("n-step-memory", dict),
    "PrioritizedMemory": ("prioritized-memory", _prioritized),
    "_Frame": ("frame", dict),
    "Limit": ("limit", _without("agent", "_alone")),
    "ActionChangeLimitedPolicy": ("change-limit", _without("agent", "_alone")),
    "ActionStepLimitedPolicy": ("step-limit", _without("agent", "_alone")),
    "EpsGreedyCustomQPolicy": ("thresholded-policy", _without("agent", "share_above")),
}


class Version1Decoder(Decoder):
    """Rewrites each node as it is met, so that it needs no other reader than today's."""

    def root(self, manifest: Node) -> Any:
        parts = ("arguments", "compile", "example", "variables", "state")
        node = self._as_kind(manifest["class"], {part: manifest[part] for part in parts})
        return self(node | {"id": 0})

    def __call__(self, node: Any) -> Any:
        if isinstance(node, dict):
            if "object" in node and self._base(node["object"]):
                node = self._as_kind(node["object"], node["attributes"]) | {"id": node["id"]}
            elif "record" in node and (base := self._base(node["record"])):
                node = node | {"record": kinds.KINDS[base]}
            elif "array" in node and "type" in node:
                view = self._as_kind(node["type"]["name"], dict(node["attributes"]["dict"]))
                node = node | {"view": view["kind"], "stored": view["stored"]}
        return super().__call__(node)

    def _base(self, name: str) -> type | None:
        """The storable class that an old name stands for, or that the user's class of that name extends."""
        if name in self.custom_objects:
            return kinds.storable_base(self.custom_objects[name])
        if migration := (_AGENT_SIDE | FROM_VERSION_1).get(name):
            return kinds.CLASSES[migration[0]]
        return next((cls for cls in kinds.KINDS if cls.__name__ == name), None)

    def _as_kind(self, name: str, attributes: Node) -> Node:
        base = self._base(name)
        if base is None:
            raise KeyError(name)
        kind = kinds.KINDS[base]
        migrations = _AGENT_SIDE | FROM_VERSION_1
        _, migrate = migrations.get(name) or (kind, dict(migrations.values()).get(kind, dict))
        node = {"kind": kind, "stored": attributes, "migrate": migrate}
        return node if self.custom_objects.get(name, base) is base else node | {"subclass": name}

    def _stored(self, node: Node) -> Stored:
        old = super()._stored(node)
        stored: Stored = node.get("migrate", dict)(old)
        return {ADDED: old} | stored if "subclass" in node else stored
