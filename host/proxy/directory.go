package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sys/unix"

	"ovnlb/host/haproxy"
)

// Proxies' users come from a range that neither distributions, systemd nor container tools give out.
const firstUID, uidCount = 0x7000_0001, 1 << 24

// keepInMemory makes sure that nothing in the directory reaches a disk.
func keepInMemory(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return locked(path, func() error {
		var mounted unix.Statfs_t
		if err := unix.Statfs(path, &mounted); err != nil || mounted.Type == unix.TMPFS_MAGIC {
			return err
		}
		if entries, err := os.ReadDir(path); err != nil || len(entries) > 0 {
			return cmp.Or(err, fmt.Errorf("%s is not on a tmpfs, and is not empty", path))
		}
		const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
		err := unix.Mount("tmpfs", path, "tmpfs", flags, "mode=700,noswap")
		if errors.Is(err, unix.EINVAL) { // Linux knows noswap since 6.4.
			err = unix.Mount("tmpfs", path, "tmpfs", flags, "mode=700")
		}
		if err != nil {
			return fmt.Errorf("%s is not on a tmpfs, and mounting one failed: %w", path, err)
		}
		return nil
	})
}

// locked keeps out the other proxies, and other agents that share the directory.
func locked(path string, work func() error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return os.NewSyscallError("flock", err)
	}
	return work()
}

// directory holds one proxy's files. They belong to root, and its group is the proxy's user, who may
// read what HAProxy needs. That group is also the only record of which users are taken.
type directory struct {
	path string
	uid  uint32
}

// openDirectory returns nil if there is none, or if an earlier run ended before it had chosen the user.
func openDirectory(path string) (*directory, error) {
	var status unix.Stat_t
	err := unix.Lstat(path, &status)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (status.Gid < firstUID || status.Gid >= firstUID+uidCount) {
		return nil, nil
	}
	return &directory{path, status.Gid}, os.NewSyscallError("stat", err)
}

func makeDirectory(path string) (*directory, error) {
	d := &directory{path: path}
	return d, locked(filepath.Dir(path), func() error {
		entries, err := os.ReadDir(filepath.Dir(path))
		taken := map[uint32]bool{}
		for _, entry := range entries {
			if status, err := entry.Info(); err == nil {
				taken[status.Sys().(*syscall.Stat_t).Gid] = true
			}
		}
		// Starting from a digest also keeps apart agents that do not share the directory.
		offset := crc32.ChecksumIEEE([]byte(path))
		for taken[firstUID+offset%uidCount] {
			offset++
		}
		d.uid = firstUID + offset%uidCount
		sockets := filepath.Join(path, haproxy.SocketDirectory)
		if err := cmp.Or(err, os.MkdirAll(sockets, 0o700)); err != nil {
			return err
		}
		return cmp.Or(d.share(sockets, 0o770), d.share(path, 0o750))
	})
}

func (d *directory) share(path string, mode fs.FileMode) error {
	if err := os.Chmod(path, mode); err != nil {
		return err
	}
	return os.Chown(path, -1, int(d.uid))
}

const (
	forHAProxy fs.FileMode = 0o640
	forAgent   fs.FileMode = 0o600
)

// write replaces a file in one step.
func (d *directory) write(name, text string, mode fs.FileMode) error {
	draft := filepath.Join(d.path, "draft")
	if err := cmp.Or(os.WriteFile(draft, []byte(text), forAgent), d.share(draft, mode)); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(d.path, name))
}

func (d *directory) has(name string) bool {
	_, err := os.Lstat(filepath.Join(d.path, name))
	return err == nil
}

func (d *directory) save(name string, value any) error {
	text, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return d.write(name, string(text), forAgent)
}

// load leaves the value alone if there is no such file.
func (d *directory) load(name string, value any) error {
	text, err := os.ReadFile(filepath.Join(d.path, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if json.Unmarshal(text, value) != nil { // That error could quote a secret.
		return fmt.Errorf("%s in %s is malformed", name, d.path)
	}
	return nil
}

// prune removes the secrets and the lists of certificates that are not to be kept.
func (d *directory) prune(keep map[string]bool) error {
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		extension := filepath.Ext(entry.Name())
		if !keep[entry.Name()] && (extension == ".pem" || extension == ".list") {
			err = errors.Join(err, os.Remove(filepath.Join(d.path, entry.Name())))
		}
	}
	return err
}
