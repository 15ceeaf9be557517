"""``--config FILE.yaml``: any option of a command, and options of its model."""

import re
from typing import Any

import click

from livegp.core.spelling import nearest

MODEL_SETTINGS = "livegp.model_settings"  # a key of click's Context.meta
CONFIG_PATH = "livegp.config_path"

_MOST_BYTES = 1 << 20


def parse_yaml(text: str | bytes) -> Any:
    """Read YAML as plain data, with the numbers of YAML 1.2: ``1e-3`` is one, and ``12:30`` and ``no`` are text."""
    import yaml

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

        def compose_node(self, parent: Any, index: Any) -> Any:
            if self.check_event(yaml.AliasEvent):  # nested aliases expand without bound
                raise yaml.YAMLError("aliases (*name) are not supported")
            return super().compose_node(parent, index)

    for tag, pattern in {
        "null": r"~|null|Null|NULL|",
        "bool": r"true|True|TRUE|false|False|FALSE",
        "int": r"[-+]?(0|[1-9]\d*)",
        "float": r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?|[-+]?\.inf",
    }.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"), None)
    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"This is not valid YAML: {' '.join(str(error).split())}") from None


def option_names(command: click.Command) -> dict[str, click.Parameter]:
    """The command's parameters by the keys that a file uses for them."""
    return {
        flag.lstrip("-").replace("-", "_"): parameter
        for parameter in command.params
        for flag in parameter.opts
        if len(flag) > 2 and flag not in ("--config", "--set")
    }


def read_config(context: click.Context, parameter: click.Parameter, path: str | None) -> None:
    """Make the file's options the command's defaults, and set its other keys aside for the model."""
    if path is None:
        return
    with open(path, "rb") as file:
        try:
            config = parse_yaml(file.read(_MOST_BYTES)) or {}
        except ValueError as error:
            raise click.BadParameter(f"{path}: {error}") from None
    if not isinstance(config, dict) or not isinstance(config.get("model", {}), dict | str | None):
        raise click.BadParameter(f"{path} must hold lines such as 'target: pressure'.")
    options = option_names(context.command)
    takes_settings = any("--set" in parameter.opts for parameter in context.command.params)
    settings = config.pop("model") if takes_settings and isinstance(config.get("model"), dict) else {}
    defaults = {}
    for key, value in config.items():
        name = str(key).lstrip("-").replace("-", "_")
        if name not in options and not takes_settings:
            raise click.BadParameter(f"Unknown option {key!r} in {path}. {nearest(name, options)}")
        if name not in options:
            settings[name] = value
        elif value is not None:
            texts = [str(item) for item in value] if isinstance(value, list) else [str(value)]
            defaults[str(options[name].name)] = texts if options[name].multiple else ",".join(texts)
    context.default_map = defaults
    context.meta[MODEL_SETTINGS] = {str(name).replace("-", "_"): value for name, value in settings.items()}
    context.meta[CONFIG_PATH] = path
