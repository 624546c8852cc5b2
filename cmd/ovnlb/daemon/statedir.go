package daemon

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ovnlb/actors/journal"
	"ovnlb/octavia/config"
)

// StateDir returns the directory of the journal. Where [ovnlb] state_dir is not set and this user
// cannot write to its default, as under DevStack, that is a directory in the user's home, or else
// beside Octavia's sockets. A directory that already holds a journal is never passed over.
func StateDir(cfg *config.Config) string {
	if cfg.StateDirSet {
		return cfg.StateDir
	}
	candidates := []string{cfg.StateDir}
	if home, err := os.UserHomeDir(); err == nil {
		candidates = append(candidates, filepath.Join(home, ".local/state/ovnlb"))
	}
	candidates = append(candidates, filepath.Join(filepath.Dir(cfg.Socket), "ovnlb"))
	for _, dir := range candidates {
		if _, err := os.Stat(filepath.Join(dir, journal.FileName)); err == nil {
			return dir
		}
	}
	for _, dir := range candidates {
		if canMake(dir) {
			return dir
		}
	}
	return cfg.StateDir
}

// canMake reports whether a directory is writable, or could be created.
func canMake(dir string) bool {
	err := unix.Access(dir, unix.W_OK|unix.X_OK)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return canMake(parent)
	}
	return err == nil
}
