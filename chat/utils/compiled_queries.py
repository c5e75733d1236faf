"""Queries that are compiled once. Building a query costs Django several times what running it costs SQLite.

Use only on the hot path of a message. Write the query as usual, in a function of its arguments.
The function runs once, on placeholders, so it cannot branch on them.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache, wraps
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import (
    BooleanField,
    CharField,
    Expression,
    Field,
    ForeignKey,
    IntegerField,
    Model,
    QuerySet,
    TextField,
)
from django.db.models.base import ModelState
from django.db.models.query import FlatValuesListIterable, ModelIterable, ValuesIterable
from django.db.models.sql import UpdateQuery

# The rows to update, filtered without a join, and their new values.
UpdateSpec = tuple[QuerySet[Any], Mapping[str, Any]]

LIST_PARAMETER_SQL = {
    "sqlite": "(SELECT value FROM json_each(%s))",
    "postgresql": "(SELECT unnest(%s::bigint[]))",
}
# Values of these types in these fields need no conversion, so `get_db_prep_save` is skipped.
PLAIN_VALUES = (str, int, bool)
PLAIN_FIELDS = (CharField, TextField, IntegerField, BooleanField, ForeignKey)


class _Placeholder(Expression):
    def __init__(self, index: int, is_list: bool) -> None:
        super().__init__(output_field=Field())
        self.index, self.is_list = index, is_list

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return LIST_PARAMETER_SQL[connection.vendor] if self.is_list else "%s", [self]


def compiled_query[**P, Row](query: Callable[P, QuerySet[Any, Row]]) -> Callable[P, list[Row]]:
    """The decorated function returns the queryset's rows as a list. A list argument is for `__in`."""

    @cache
    def compile_sql(vendor: str, list_flags: tuple[bool, ...]) -> tuple[str, list[Any], Callable[[Any], Row]]:
        queryset = _call_with_placeholders(query, list_flags)
        compiler = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        return *_inline_constants(*compiler.as_sql()), _build_row_reader(queryset, compiler)

    @wraps(query)
    def execute_sql(*arguments: P.args, **_: P.kwargs) -> list[Row]:
        database = connections[DEFAULT_DB_ALIAS]
        sql, indexes, read_row = compile_sql(database.vendor, _get_list_flags(arguments))
        with database.cursor() as cursor:
            cursor.execute(sql, _bind_arguments(indexes, arguments))
            return list(map(read_row, cursor.fetchall()))

    return execute_sql


def compiled_update[**P](update: Callable[P, UpdateSpec]) -> Callable[P, int]:
    """The decorated function returns the number of updated rows."""

    @cache
    def compile_sql(vendor: str, list_flags: tuple[bool, ...]) -> Any:
        queryset, values = _call_with_placeholders(update, list_flags)
        query = queryset.query.chain(UpdateQuery)
        query.add_update_values(values)
        return _inline_constants(*query.get_compiler(DEFAULT_DB_ALIAS).as_sql())

    @wraps(update)
    def execute_sql(*arguments: P.args, **_: P.kwargs) -> int:
        database = connections[DEFAULT_DB_ALIAS]
        sql, indexes = compile_sql(database.vendor, _get_list_flags(arguments))
        with database.cursor() as cursor:
            cursor.execute(sql, _bind_arguments(indexes, arguments))
            return int(cursor.rowcount)

    return execute_sql


def get_first[Row](rows: list[Row]) -> Row | None:
    return rows[0] if rows else None


def _get_list_flags(arguments: Iterable[object]) -> tuple[bool, ...]:
    return tuple(isinstance(argument, list) for argument in arguments)


def _call_with_placeholders(function: Callable[..., Any], list_flags: tuple[bool, ...]) -> Any:
    return function(*(_Placeholder(index, is_list) for index, is_list in enumerate(list_flags)))


def _inline_constants(sql: str, parameters: Sequence[Any]) -> tuple[str, list[int]]:
    """Return the SQL with its constants inlined, and the indexes of the arguments that it takes.

    SQLite replans a statement on every run if a bound value determines whether a partial index applies.
    """
    quote = connection.schema_editor().quote_value
    sql_fragments = (
        "%s" if isinstance(parameter, _Placeholder) else quote(parameter).replace("%", "%%")
        for parameter in parameters
    )
    indexes = [parameter.index for parameter in parameters if isinstance(parameter, _Placeholder)]
    return sql.replace("%%", "%%%%") % tuple(sql_fragments), indexes


def _bind_arguments(indexes: Iterable[int], arguments: tuple[object, ...]) -> list[Any]:
    return [_adapt_value(arguments[index]) for index in indexes]


def _adapt_value(value: object) -> object:
    if isinstance(value, list) and connection.vendor == "sqlite":
        return json.dumps(value)
    if isinstance(value, datetime):
        return connection.ops.adapt_datetimefield_value(value)
    return value.hex if isinstance(value, UUID) else value


def _build_row_reader(queryset: Any, compiler: Any) -> Callable[[Any], Any]:
    converters = compiler.get_converters([column for column, _sql, _alias in compiler.select])

    def convert_row(row: Any) -> list[Any]:
        values = list(row[: compiler.col_count])
        for index, (functions, column) in converters.items():
            for convert in functions:
                values[index] = convert(values[index], column, compiler.connection)
        return values

    if queryset._iterable_class is FlatValuesListIterable:
        return lambda row: convert_row(row)[0]
    if queryset._iterable_class is ValuesIterable:
        names = [alias for _column, _sql, alias in compiler.select]
        return lambda row: dict(zip(names, convert_row(row), strict=True))
    if queryset._iterable_class is not ModelIterable:
        return lambda row: tuple(convert_row(row))

    read_instance = _build_instance_reader(compiler.klass_info, compiler.select)
    return lambda row: read_instance(convert_row(row))


def _build_instance_reader(klass_info: Any, columns: Any) -> Callable[[list[Any]], Any]:
    """Populate instances as unpickling does, because `Model.__init__` costs more than the query."""
    model = klass_info["model"]
    indexes = {columns[index][0].target.attname: index for index in klass_info["select_fields"]}
    pk_index = indexes[model._meta.pk.attname]
    relations = [
        (related_info, _build_instance_reader(related_info, columns))
        for related_info in klass_info.get("related_klass_infos", ())
    ]

    def read_instance(values: list[Any]) -> Any:
        if values[pk_index] is None:
            return None
        model_instance = model.__new__(model)
        vars(model_instance).update({name: values[index] for name, index in indexes.items()})
        model_instance._state = ModelState()
        model_instance._state.adding, model_instance._state.db = False, DEFAULT_DB_ALIAS
        for relation, read_related in relations:
            relation["local_setter"](model_instance, related := read_related(values))
            if related:
                relation["remote_setter"](related, model_instance)
        return model_instance

    return read_instance


def insert_row[Row: Model](row: Row) -> Row:
    """Like `save` for a new row with an automatic id, but without signals."""
    database = connections[DEFAULT_DB_ALIAS]
    sql, fields = _compile_insert(type(row), database.vendor)
    with database.cursor() as cursor:
        cursor.execute(sql, _get_column_values(row, fields, database))
        row.pk = cursor.fetchone()[0] if cursor.description else cursor.lastrowid
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def update_row(row: Model, **values: object) -> None:
    """Set the fields in `values` to plain values or related rows, and save only those fields."""
    database = connections[DEFAULT_DB_ALIAS]
    sql, fields = _compile_update(type(row), tuple(values))
    for name, value in values.items():
        setattr(row, name, value)
    with database.cursor() as cursor:
        cursor.execute(sql, [*_get_column_values(row, fields, database), row.pk])


def _get_column_values(
    row: Model, fields: Iterable[Field[Any, Any]], database: BaseDatabaseWrapper
) -> list[Any]:
    values = ((field, getattr(row, field.attname)) for field in fields)
    return [
        value
        if value is None or (type(value) in PLAIN_VALUES and isinstance(field, PLAIN_FIELDS))
        else field.get_db_prep_save(value, database)
        for field, value in values
    ]


@cache
def _compile_insert(model: type[Model], vendor: str) -> tuple[str, list[Field[Any, Any]]]:
    fields = [field for field in model._meta.fields if not field.primary_key]
    table, pk_column = _quote_table_and_key(model)
    columns, placeholders = ", ".join(_quote_columns(fields)), ", ".join(["%s"] * len(fields))
    sql = f"INSERT INTO {table} ({columns}) VALUES ({placeholders})"
    return sql if vendor == "sqlite" else f"{sql} RETURNING {pk_column}", fields


@cache
def _compile_update(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[Field[Any, Any]]]:
    fields_by_name = {field.name: field for field in model._meta.fields}
    fields = [fields_by_name[name] for name in names]
    table, pk_column = _quote_table_and_key(model)
    assignments = ", ".join(f"{column} = %s" for column in _quote_columns(fields))
    return f"UPDATE {table} SET {assignments} WHERE {pk_column} = %s", fields


def _quote_table_and_key(model: type[Model]) -> tuple[str, str]:
    return connection.ops.quote_name(model._meta.db_table), _quote_columns([model._meta.pk])[0]


def _quote_columns(fields: Iterable[Field[Any, Any]]) -> list[str]:
    return [connection.ops.quote_name(str(field.column)) for field in fields]
