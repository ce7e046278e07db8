from tests.support.instruction_trees import base

__all__ = ["base"]
