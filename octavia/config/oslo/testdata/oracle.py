"""Reads each configuration that differential_test.go sends with the real oslo.config."""

import json
import os
import sys

from oslo_config import cfg

KINDS = {
    "text": cfg.StrOpt,
    "list": cfg.ListOpt,
    "bool": cfg.BoolOpt,
    "int": cfg.IntOpt,
    "float": cfg.FloatOpt,
}


def read(options, case):
    conf = cfg.ConfigOpts()
    for option in options:
        declared = KINDS[option["Kind"]](
            option["Name"], default=option["Default"], deprecated_name=option["Deprecated"] or None
        )
        section = option["Section"]
        conf.register_opt(declared, group=None if section == "DEFAULT" else section)
    os.environ.clear()
    os.environ.update(case["Environment"])
    arguments = [
        f"--config-{'dir' if source['Dir'] else 'file'}={source['Path']}"
        for source in case["Sources"] or []
    ]
    try:
        conf(arguments, project="sample", prog="sample-agent")
    except (cfg.Error, UnicodeDecodeError):
        return None
    return {f"{o['Section']}.{o['Name']}": value(conf, o["Section"], o["Name"]) for o in options}


def value(conf, section, name):
    try:
        result = conf[name] if section == "DEFAULT" else conf[section][name]
    except (cfg.Error, RecursionError):
        return "refused"
    return {"value": None if result == [] else result}


request = json.load(sys.stdin)
json.dump([read(request["Options"], case) for case in request["Cases"]], sys.stdout)
