"""What the containers that a function creates have in common."""

from __future__ import annotations

from gpmr.compiler.core.access_log import Use
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.type_impls import TypeImpl
from gpmr.compiler.core.values import Unsupported, Value


class ScratchImpl(TypeImpl):
    """The containers of one allocation site. The C++ of each points to a struct with `given`.

    A pair holds a copy of a container, where in CPython it would see later changes. So a change to
    one that has been given hands the record back.
    """

    words, logs_changes = 1, True
    is_given = False
    """Whether any of them is given anywhere."""

    def give(self, e: Emitter, value: Value) -> None:
        """Emit the mark that a container has been copied to where CPython would share it."""
        e.sites.changed |= not self.is_given
        self.is_given = True
        e.emit(f"{value.code}->given = true;")

    def record_change(self, e: Emitter, value: Value, *, is_plain: bool = False) -> None:
        """Log a change to a container, and emit the check that it has not been given."""
        e.access(Use.WRITE, self, is_plain=is_plain)
        if self.is_given:
            e.require(f"!{value.code}->given", f"a {self} is changed after it was given in a pair")


def refused_change(class_name: str) -> Unsupported:
    """Return the refusal of a change to a container that the function did not create."""
    what = f"changing a {class_name} that the function did not make"
    return Unsupported(what, advice=f"copy it first with {class_name}()")
