package proxy

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// RemoveAll ends every HAProxy of a host whose agent is not running, and removes the proxies' files and keys.
func RemoveAll(config Config, name string) error {
	entries, err := os.ReadDir(config.Directory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	h := &Host{name: name}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), h.directoryName("")) {
			err = errors.Join(err, removeDirectory(filepath.Join(config.Directory, entry.Name())))
		}
	}
	return err
}

// removeDirectory takes only the secrets if HAProxy does not end, since a later attempt finds it by its directory.
func removeDirectory(path string) error {
	found, err := openDirectory(path)
	if err != nil {
		return err
	}
	if found != nil {
		if err := killAll(found.uid, ""); err != nil {
			return errors.Join(err, found.removeSecrets())
		}
	}
	return os.RemoveAll(path)
}
