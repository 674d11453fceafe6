package main

import (
	"context"

	"github.com/releasemeta/releasemeta/disk"
)

// openDisk opens the paths of --from, which can take long on a slow drive. disk.Open cannot be
// cancelled, so an interrupt returns at once and leaves it running until the process exits.
func openDisk(ctx context.Context, paths []string) (*disk.Provider, error) {
	var images *disk.Provider
	opened := make(chan error, 1)
	go func() {
		var err error
		images, err = disk.Open(paths...)
		opened <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-opened:
		if err != nil {
			return nil, badInput("--from: %w", err)
		}
		return images, nil
	}
}
