package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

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
	// generation is that of the record which was last loaded or saved.
	generation int
	// writing guards the one draft, since a check writes its files while the actor goes on.
	writing sync.Mutex
}

// openDirectory returns nil if there is none, or if an earlier run ended before it had chosen the user.
func openDirectory(path string) (*directory, error) {
	var status unix.Stat_t
	err := unix.Lstat(path, &status)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (status.Gid < firstUID || status.Gid >= firstUID+uidCount) {
		return nil, nil
	}
	return &directory{path: path, uid: status.Gid}, os.NewSyscallError("stat", err)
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
		if err != nil {
			return err
		}
		return d.restore()
	})
}

// restore makes the directory and the one for the sockets, unless they are there.
func (d *directory) restore() error {
	sockets := filepath.Join(d.path, haproxy.SocketDirectory)
	if err := os.MkdirAll(sockets, 0o700); err != nil {
		return err
	}
	return cmp.Or(d.share(sockets, 0o770), d.share(d.path, 0o750))
}

func (d *directory) share(path string, mode fs.FileMode) error {
	if err := os.Chmod(path, mode); err != nil {
		return err
	}
	return os.Chown(path, -1, int(d.uid))
}

const (
	forJail  fs.FileMode = 0o640
	forAgent fs.FileMode = 0o600

	draftFile = "draft"
)

// write replaces a file in one step. On a full tmpfs it overwrites the file where it is, if that has room.
func (d *directory) write(name, text string, mode fs.FileMode) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	if d.holds(name, text, mode) {
		return nil
	}
	draft, path := filepath.Join(d.path, draftFile), filepath.Join(d.path, name)
	err := cmp.Or(os.WriteFile(draft, []byte(text), forAgent), d.share(draft, mode))
	if err == nil {
		return os.Rename(draft, path)
	}
	_ = os.Remove(draft) // There may be none.
	if errors.Is(err, unix.ENOSPC) && overwrite(path, text) == nil {
		return d.share(path, mode)
	}
	return fmt.Errorf("writing %s: %w", name, err)
}

// overwrite reserves the room first, so that a text which does not fit leaves the file as it was.
func overwrite(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, int64(len(text))); err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return cmp.Or(err, file.Truncate(int64(len(text))))
}

func (d *directory) read(name string) (string, error) {
	text, err := os.ReadFile(filepath.Join(d.path, name))
	return string(text), err
}

// holds reports whether a file is as write would leave it.
func (d *directory) holds(name, text string, mode fs.FileMode) bool {
	status, err := os.Lstat(filepath.Join(d.path, name))
	if err != nil || status.Mode() != mode || status.Sys().(*syscall.Stat_t).Gid != d.uid {
		return false
	}
	found, err := d.read(name)
	return err == nil && found == text
}

// has reports whether a file that is named after its content is there, and is whole.
func (d *directory) has(name string) bool {
	content, err := d.read(name)
	return err == nil && namedAfter(name, content)
}

func (d *directory) save(name string, value any) error {
	text, err := encode(value)
	if err != nil {
		return err
	}
	return d.write(name, text, forAgent)
}

func (d *directory) saveSealed(name string, value any) error {
	text, err := encode(value)
	if err != nil {
		return err
	}
	return d.write(name, seal(text), forAgent)
}

// load leaves the value alone if there is no such file.
func (d *directory) load(name string, value any) error {
	text, err := d.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		_, err = unseal(text, value)
	}
	if err != nil {
		return fmt.Errorf("%s in %s is not used: %w", name, d.path, err)
	}
	return nil
}

// generationPrefix begins the name of an empty file, which ends in the record's generation. A name
// needs no room on a full tmpfs, and does not go back when a file's content does.
const generationPrefix = "generation."

// generations lists what such files say.
func (d *directory) generations() (all []int) {
	entries, _ := os.ReadDir(d.path) // The record cannot be read either then.
	for _, entry := range entries {
		if text, is := strings.CutPrefix(entry.Name(), generationPrefix); is {
			if number, err := strconv.Atoi(text); err == nil {
				all = append(all, number)
			}
		}
	}
	return all
}

func (d *directory) notedGeneration() int { return slices.Max(append(d.generations(), 0)) }

func (d *directory) noteGeneration(generation int) (err error) {
	path := func(number int) string { return filepath.Join(d.path, generationPrefix+strconv.Itoa(number)) }
	noted := d.generations()
	if len(noted) == 0 {
		return os.WriteFile(path(generation), nil, forAgent)
	}
	for _, number := range noted {
		if number != generation {
			err = errors.Join(err, os.Rename(path(number), path(generation)))
		}
	}
	return err
}

// removeSecrets takes the record too, which holds the peers' key.
func (d *directory) removeSecrets() error {
	remove := func(name string) error { return os.RemoveAll(filepath.Join(d.path, name)) }
	return errors.Join(d.prune(nil), remove(recordFile), remove(draftFile))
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
