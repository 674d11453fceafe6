package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// writeNamedFile writes a file that the user has named, atomically wherever it can be replaced.
func writeNamedFile(name string, data []byte) error {
	if target := followLinks(name); isReplaceable(name, target) {
		err := replaceFile(target, data)
		if err == nil {
			return nil
		}
		// A writable file may lie in a directory that is not, or be mounted by itself into a container.
		cannotBeReplaced := errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EBUSY)
		if !cannotBeReplaced {
			if staged, ok := errors.AsType[*fs.PathError](err); ok {
				staged.Path = name // The temporary file's name would mean nothing to the user.
			}
			return err
		}
	}
	return os.WriteFile(name, data, 0o666) //nolint:gosec // It holds no secret, so the umask decides.
}

func replaceFile(name string, data []byte) error {
	defer holdExit()()
	dir, base := filepath.Split(name)
	staging, err := sitefile.NewStaging(dir + ".")
	if err != nil {
		return err
	}
	return errors.Join(staging.Replace(base, data), staging.Close())
}

// followLinks returns the file that a link leads to. Unlike filepath.EvalSymlinks, it does not need that to exist.
func followLinks(name string) string {
	const maxLinks = 40
	for range maxLinks {
		target, err := os.Readlink(name)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.Split(name)
			target = dir + target // Join would cancel a ".." against a directory that may be a link.
		}
		name = target
	}
	return name
}

// isReplaceable reports whether a new file at target would do what a write to name does. It would not for a pipe,
// a device, a read-only file, or a file that takes the program's own output.
func isReplaceable(name, target string) bool {
	old, err := os.Stat(name)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	isOld := func(stat func() (fs.FileInfo, error)) bool {
		info, err := stat()
		return err == nil && os.SameFile(old, info)
	}
	isAtTarget := isOld(func() (fs.FileInfo, error) { return os.Lstat(target) })
	if !old.Mode().IsRegular() || !isAtTarget || isOld(os.Stdout.Stat) || isOld(os.Stderr.Stat) {
		return false
	}
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	return err == nil && file.Close() == nil
}
