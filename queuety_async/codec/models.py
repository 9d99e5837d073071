"""The shape of a Pydantic model. Pydantic writes and validates it; we keep what that would lose."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from queuety_async.codec.differences import is_model, parts_of
from queuety_async.codec.encoding import MISFITS, encode
from queuety_async.codec.misfits import Misfit, Unknown, at
from queuety_async.codec.records import UNSET, Record, marked
from queuety_async.codec.shapes import Shape


class Model(Record):
    needs_python = True

    def write(self, value: Any) -> object:
        if type(value) is not self.cls:
            return value
        body = self._dump(value)
        unset = [
            path + name
            for path, model in _models_in(value)
            for name in sorted(type(model).model_fields.keys() - model.model_fields_set)
        ]
        return marked(body, UNSET, unset) if unset else body

    def read(self, stored: Any) -> Any:
        try:
            model = self._validate(self.screen(stored))
        except Unknown:
            if (model := self._in_its_own_format(self._body(stored))) is None:
                raise
        if type(stored) is dict and (unset := {*stored.get(UNSET, ())}):
            models = dict(_models_in(model))
            if renamed := unset - {p + n for p, m in models.items() for n in type(m).model_fields}:
                unset |= self._set_only_by(renamed, stored, models)
            for path, inner in models.items():
                given = inner.model_fields_set
                given -= {name for name in given if path + name in unset}
        return model

    def _set_only_by(self, old: set[str], stored: Any, models: dict[str, Any]) -> set[str]:
        """Return the fields that an `upgrade` or an alias has filled from these old ones."""
        with suppress(Misfit, *MISFITS):
            without = dict(_models_in(self._validate(self.screen(_without(stored, old)))))
            return {
                path + name
                for path in models.keys() & without.keys()
                for name in models[path].model_fields_set - without[path].model_fields_set
            }
        return set()

    def screen(self, stored: Any) -> Any:
        if self._is_root:
            return self.fields["root"].screen(self._body(stored))
        return super().screen(stored)

    @cached_property
    def keys(self) -> Mapping[str, Shape]:
        keys = dict(self.fields)
        for name, field in self.cls.model_fields.items():
            for alias in getattr(field.validation_alias, "choices", [field.validation_alias]):
                if isinstance(alias, str):
                    keys[alias] = self.fields[name]
                elif alias is not None:  # an AliasPath
                    keys.setdefault(alias.path[0], self._resolve(Any))
        return keys

    def _dump(self, value: Any) -> Any:
        # Pydantic would read a record of a union as the first member that fits, so we tag those.
        if self._is_root and self.has_tags:
            return self.fields["root"].write(value.root)
        body = value.model_dump(
            mode="json", by_alias=self._reads_its_aliases, round_trip=True, warnings=False
        )
        for name, shape in self.fields.items() if self.has_tags and type(body) is dict else ():
            alias = self.cls.model_fields[name].serialization_alias
            if shape.has_tags and (key := alias if alias in body else name) in body:
                part = getattr(value, name)
                if (written := at(name, shape.write, part)) is not part:
                    body[key] = written
        return body

    def _validate(self, screened: Any) -> Any:
        options = {"by_name": True} if self._aliases else {}
        if self.has_tags:  # the records of its unions are already built
            with suppress(Exception):  # a validator of the model's may take only JSON
                return self.cls.model_validate(screened, strict=False, **options)
        return self.cls.model_validate_json(encode(screened), **options)

    def _in_its_own_format(self, body: Any) -> Any:
        """A model's serialisers may write keys that are no fields. Then it writes them again."""
        with suppress(*MISFITS):
            if self._dump(model := self._validate(body)) == body:
                return model
        return None

    def _field_types(self) -> dict[str, Any]:
        self.cls.model_rebuild(raise_errors=False)
        return {name: field.annotation for name, field in self.cls.model_fields.items()}

    def _refuse_unknown(self, body: dict[str, Any]) -> None:
        if self.cls.model_config.get("extra") != "allow":
            super()._refuse_unknown(body)

    @cached_property
    def _is_root(self) -> bool:
        return bool(self.cls.__pydantic_root_model__)

    @cached_property
    def _aliases(self) -> list[tuple[object, object]]:
        """The alias that each field is written under and read from, here and in nested models."""
        return [
            (field.serialization_alias, field.validation_alias)
            for shape in self.reachable()
            if isinstance(shape, Model)
            for field in shape.cls.model_fields.values()
            if field.serialization_alias or field.validation_alias
        ]

    @cached_property
    def _reads_its_aliases(self) -> bool:
        return all(written == read for written, read in self._aliases)


def _without(stored: Any, paths: set[str], path: str = "") -> Any:
    if type(stored) is list:
        return [_without(item, paths, f"{path}{n}.") for n, item in enumerate(stored)]
    if type(stored) is not dict:
        return stored
    return {
        k: _without(v, paths, f"{path}{k}.") for k, v in stored.items() if path + k not in paths
    }


def _models_in(value: object, path: str = "") -> Iterator[tuple[str, Any]]:
    if is_model(value):
        yield path, value
    for step, part in parts_of(value, scalars=False).items():
        yield from _models_in(part, f"{path}{step}.")
