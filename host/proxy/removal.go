package proxy

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ovnlb/host/cgroup"
	"ovnlb/host/proxy/life"
)

func (a *actor) shutDown() {
	a.beginThen(func(ctx context.Context) func() life.Event {
		err := a.host.limitSetup(ctx, func() error {
			found, err := openDirectory(a.host.directoryPath(a.id))
			if err != nil || found == nil {
				return err
			}
			if err := killJails(found); err != nil {
				return err
			}
			return found.removeSecrets()
		})
		return func() life.Event {
			if err == nil {
				a.letGo()
			}
			return life.Finished{Err: err}
		}
	})
}

func killJails(d *directory) error { return errors.Join(killAll(holderUID(d), ""), killAll(d.uid, "")) }

// remove takes the directory last. That frees the user, and until then lets a later run find the rest.
func (a *actor) remove() {
	w, path := a.newWiring(), a.host.directoryPath(a.id)
	a.begin(func(ctx context.Context) life.Event {
		err := errors.Join(a.host.limitSetup(ctx, w.unwire), a.host.cgroup.Child(a.id).Remove(), a.host.cgroup.Child(a.id+holderSuffix).Remove())
		if _, statErr := os.Lstat(path); err == nil && statErr == nil {
			if err = os.RemoveAll(path); err == nil {
				w.trace.Did("removed the proxy")
			}
		}
		return life.Finished{Err: err}
	})
}

// RemoveAll ends every HAProxy of a host whose agent is not running, and removes the proxies' files and keys.
func RemoveAll(config Config, name string) error {
	defer cgroup.RemoveHost(name)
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
		if err := killJails(found); err != nil {
			return errors.Join(err, found.removeSecrets())
		}
	}
	return os.RemoveAll(path)
}
