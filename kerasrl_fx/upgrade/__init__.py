"""Rewrites keras-rl scripts and notebooks for today's Keras, gym and NumPy. It reads code, and never runs it."""

from kerasrl_fx.upgrade.files import upgrade
from kerasrl_fx.upgrade.report import Report

__all__ = ["Report", "upgrade"]
