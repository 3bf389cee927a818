"""Package metadata, read from settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read_string(Path(__file__).with_name("settings.ini").read_text(encoding="utf-8"))
settings = parser["DEFAULT"]

# Folders of the checkout that an installed package carries inside itself.
carried = {"argnb.data": "data", "argnb.papers": "nbs/papers"}

setup(
    description=settings["description"],
    python_requires=f">={settings['min_python']}",
    packages=[*find_packages(include=["argnb", "argnb.*"]), *carried],
    package_dir={"argnb": "argnb", **carried},
    package_data={"argnb": ["py.typed"], "argnb.data": ["**/*"], "argnb.papers": ["*.ipynb"]},
    include_package_data=False,
    install_requires=settings["requirements"].split(),
    extras_require={
        extra: settings[f"{extra}_requirements"].split()
        for extra in ("neural", "notebooks", "convert", "ray", "dev", "benchmark")
    },
    entry_points={
        "console_scripts": settings["console_scripts"].split(),
        "nbdev": ["argnb = argnb._modidx:d"],
    },
)
