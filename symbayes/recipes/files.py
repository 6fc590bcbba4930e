"""Read and write whole files. Errors name the path."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy from hashlib import sha256

from symbayes.expr import LimitError, SymbayesError

CHECKSUM_LENGTH = 16


@contextmanager
def wrap_os_errors(verb: str, path: Path) -> Iterator[None]:
    """Convert an `OSError` to a `SymbayesError` whose message names `verb` and `path`."""
    try:
        yield
    except OSError as error:
        raise SymbayesError(f"cannot {verb} {path}: {error.strerror}") from error


def read_file(path: Path, max_bytes: int) -> bytes:
    with wrap_os_errors("read", path):
        if path.stat().st_size > max_bytes:
            raise LimitError(f"{path} is larger than {max_bytes // 10**6} MB")
        return path.read_bytes()


def compute_checksum(text: str) -> str:
    """Return the checksum by which generated `text` is later recognized as unedited."""
    return "sha256:" + sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:CHECKSUM_LENGTH]


def check_file_replaceable(path: Path) -> None:
    """Raise `SymbayesError` if `path` is a file that is read-only or has several hard links."""
    with wrap_os_errors("write", path):
        if not path.is_file():
            return
        status = path.stat()
    # `os.access` alone is always true for root.
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
        raise SymbayesError(f"cannot write {path}: the file is read-only")
    if status.st_nlink > 1:
        raise SymbayesError(
            f"cannot write {path}: it has {status.st_nlink} hard links, which replacing it would separate"
        )


def write_file(path: Path, data: bytes) -> None:
    """Write `data` to `path` atomically, keeping symbolic links and the file's metadata.

    A device or a pipe is written directly.
    """
    with wrap_os_errors("write", path):
        is_descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
        if is_descriptor or (path.exists() and not path.is_file()):
            path.write_bytes(data)
            return
        target_path = path.resolve()
        check_file_replaceable(path)
        # In the target's directory, so that the rename is atomic and the file inherits that directory's access rights.
        temporary_path = target_path.with_name(f".symbayes-{os.urandom(8).hex()}")
        try:
            with temporary_path.open("xb") as file:
                if target_path.exists():
                    _copy_metadata(target_path, temporary_path)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary_path, target_path)
        except BaseException:
            with suppress(OSError):
                temporary_path.unlink()
            raise


def rewrite_file(path: Path, data: bytes) -> None:
    """Replace the content of the existing file `path` by `data`, and keep its extended attributes.

    Where Python cannot copy the attributes to a new file, `path` is overwritten in place, and a backup exists until the
    write is complete.
    """
    if hasattr(os, "listxattr"):
        write_file(path, data)
        return
    check_file_replaceable(path)
    with wrap_os_errors("write", path):
        old_data, backup_path = path.read_bytes(), _get_backup_path(path)
        _create_backup(backup_path, old_data)
        try:
            _overwrite_file(path, data)
        except BaseException:
            try:
                if path.read_bytes() != old_data:
                    _overwrite_file(path, old_data)
            except OSError as error:
                raise OSError(error.errno, f"{error.strerror}; its previous text is in {backup_path}") from error
            backup_path.unlink()
            raise
        backup_path.unlink()


def check_no_backup(path: Path) -> None:
    """Raise `SymbayesError` if an interrupted `rewrite_file` of `path` left a backup."""
    if os.path.lexists(backup_path := _get_backup_path(path)):
        raise SymbayesError(
            f"{path} may be incomplete, because a write was interrupted: "
            f"compare it with its previous text in {backup_path}, then delete that file"
        )


def _get_backup_path(path: Path) -> Path:
    return Path(os.path.realpath(path) + ".symbayes-backup")


def _create_backup(backup_path: Path, data: bytes) -> None:
    """Create `backup_path`, readable only by its owner. Raise `FileExistsError` if another process has created the
    file.
    """
    backup_path.touch(0o600, exist_ok=False)
    try:
        _overwrite_file(backup_path, data)
    except BaseException:
        backup_path.unlink()
        raise


def _overwrite_file(path: Path, data: bytes) -> None:
    # Truncating last keeps the old blocks allocated, so that a rollback needs no free space.
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def _copy_metadata(source: Path, destination: Path) -> None:
    """Copy the owner, permissions and extended attributes. Raise `OSError` if an attribute cannot be copied."""
    status = source.stat()
    if hasattr(os, "chown"):
        with suppress(PermissionError):  # Only root may change the owner, and only a member the group.
            os.chown(destination, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
    destination.chmod(stat.S_IMODE(status.st_mode))
    for name, value in _read_extended_attributes(source).items() - _read_extended_attributes(destination).items():
        try:
            os.setxattr(destination, name, value)
        except OSError as error:
            raise OSError(error.errno, f"its extended attribute {name} cannot be kept: {error.strerror}") from error


def _read_extended_attributes(path: Path) -> dict[str, bytes]:
    """Return the extended attributes of `path`. Python exposes them only on Linux."""
    try:
        return {name: os.getxattr(path, name) for name in os.listxattr(path)} if hasattr(os, "listxattr") else {}
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return {}
        raise
