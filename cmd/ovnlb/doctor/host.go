package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ovnlb/actors/journal"
	"ovnlb/cmd/ovnlb/daemon"
	"ovnlb/octavia/config"
)

const minFreeSpace = 64 << 20

func checkStateDir(_ context.Context, cfg *config.Config) []Finding {
	const subject = "state directory"
	dir := daemon.StateDir(cfg)
	free, err := freeSpace(dir)
	if err == nil {
		err = writable(filepath.Join(dir, journal.FileName))
	}
	switch {
	case err != nil:
		return []Finding{broken(subject, err,
			"[ovnlb] state_dir must be a directory that Octavia's user can write to, or can make")}
	case free < minFreeSpace:
		return []Finding{broken(subject, fmt.Errorf("%s has only %d KiB free", dir, free>>10),
			"free some space, or move [ovnlb] state_dir: requests are refused when the journal cannot grow")}
	}
	return []Finding{fine(subject, "%s is writable, with %d MiB free", dir, free>>20)}
}

// freeSpace looks at a directory, or at the ancestor in which it would be made.
func freeSpace(dir string) (uint64, error) {
	info, err := os.Stat(dir)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return freeSpace(parent)
	} else if err != nil {
		return 0, err
	} else if !info.IsDir() {
		return 0, fmt.Errorf("%s is not a directory", dir)
	}
	var disk unix.Statfs_t
	err = errors.Join(writable(dir), unix.Statfs(dir, &disk))
	return disk.Bavail * uint64(disk.Bsize), err
}

func writable(path string) error {
	if err := unix.Access(path, unix.R_OK|unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
