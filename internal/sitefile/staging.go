package sitefile

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
)

// Staging is a temporary directory in which files wait until they are whole, since half a manifest or half a
// list could still be valid. It lies inside their destination, so that they can be renamed into place.
type Staging struct {
	// Root is the directory itself, whose files are moved out by [Staging.Publish].
	*os.Root
	name string
	// destination refuses to be left, even by way of a link that was already there.
	destination *os.Root
}

// NewStaging makes a staging directory in dir, which must exist. The caller must close it.
func NewStaging(dir string) (s *Staging, err error) {
	s = &Staging{name: ".extracting-" + rand.Text()}
	if s.destination, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	if err = s.destination.Mkdir(s.name, 0o700); err == nil {
		s.Root, err = s.destination.OpenRoot(s.name)
	}
	if err != nil {
		return nil, errors.Join(err, s.destination.Close())
	}
	return s, nil
}

// Publish moves a staged file to a path under the destination.
func (s *Staging) Publish(staged, path string) error {
	if err := s.destination.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return s.destination.Rename(filepath.Join(s.name, staged), path)
}

// Replace stages data and publishes it at once. A file that it replaces keeps its mode.
func (s *Staging) Replace(path string, data []byte) error {
	const staged = "file"
	if err := s.WriteFile(staged, data, 0o666); err != nil {
		return err
	}
	if old, err := s.destination.Lstat(path); err == nil && old.Mode().IsRegular() {
		_ = s.Chmod(staged, old.Mode().Perm()) // Some file systems have no modes.
	}
	return s.Publish(staged, path)
}

// Close removes the directory, with all that has not been published.
func (s *Staging) Close() error {
	return errors.Join(s.Root.Close(), s.destination.RemoveAll(s.name), s.destination.Close())
}
