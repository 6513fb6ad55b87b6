from .hybrid import ShapeNet

__all__ = ["ShapeNet"]
