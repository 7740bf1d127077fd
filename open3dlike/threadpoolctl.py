"""Import this module to let threadpoolctl see and limit the thread pool.

The pool appears with "open3dlike" as its `user_api`.
"""

import threadpoolctl

import open3dlike

_MOST_THREADS = 1024


class Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "open3dlike"
    filename_prefixes = ("_open3dlike",)
    check_symbols = ("o3l_limit_num_threads",)

    def get_num_threads(self) -> int:
        return open3dlike.get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # threadpoolctl gives one limit to every library, and none of the others refuses any.
        self.dynlib.o3l_limit_num_threads(min(max(int(num_threads), 1), _MOST_THREADS))

    def get_version(self) -> str:
        return open3dlike.__version__


threadpoolctl.register(Controller)
