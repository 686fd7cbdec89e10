from install.support import installed

__all__ = ["installed"]
