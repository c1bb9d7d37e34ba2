package cell

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/belay-run/belay/internal/cell/runner/container"
)

// scratchMounts gives a container some folders in its home, which start with what its image has in their place.
// As with Docker's anonymous volumes, they exist even where the image has nothing, and are on a plain file system.
func scratchMounts(ctx context.Context, h home, folders []string, s supplies) ([]container.Mount, error) {
	var mounts []container.Mount
	for i, folder := range folders {
		dir := filepath.Join(h.scratch(), strconv.Itoa(i))
		if err := fillScratch(ctx, dir, folder, s); err != nil {
			return nil, fmt.Errorf("cannot make its scratch folder %s: %w", folder, err)
		}
		mounts = append(mounts, container.Mount{From: dir, To: folder, Writable: true})
	}
	return mounts, nil
}

func fillScratch(ctx context.Context, dir, folder string, s supplies) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	found, err := s.image.CopyFolder(ctx, folder, dir)
	if err == nil && !found {
		err = makeDir(dir, 0o755)
	}
	if err != nil || s.user == nil {
		return err
	}
	return giveTree(dir, int(s.user.UID), int(s.user.GID))
}
