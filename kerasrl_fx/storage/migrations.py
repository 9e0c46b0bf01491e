"""What the FX classes of format version 1 store today.

Each function takes an object's old attributes, in which the objects are already today's, and returns its stored
form. A class that is not listed has kept its name, and stores what it did.
"""

from collections.abc import Callable

from kerasrl_fx.storage.kinds import Stored

# A class's name in version 1, with its kind today and the function.
FROM_VERSION_1: dict[str, tuple[str, Callable[[Stored], Stored]]] = {}
