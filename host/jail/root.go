package jail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// innerRoot is below the root of the mount namespace. The kernel lets a process that is confined in
	// this way make no user namespace, in which it would have capabilities again.
	innerRoot = "/jail"
	// WorkingDirectory is where a program sees its Directory.
	WorkingDirectory = "/proxy"
)

// visible lists what HAProxy and keepalived need, on Debian and on its like.
// The host's sockets, which no network namespace would hide, are all elsewhere.
var visible = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib64", "/dev/null", "/dev/urandom",
	"/etc/ld.so.cache", "/etc/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies",
	"/etc/keepalived/keepalived.config-opts",
}

// changeRoot must run in a mount namespace of its own. It leaves none of the host's other mounts there.
func changeRoot(directory, run string, programs ...string) error {
	if err := unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	// The new root is mounted over the directory, which stays in reach as the current one.
	if err := unix.Chdir(directory); err != nil {
		return os.NewSyscallError("chdir", err)
	}
	if err := unix.Mount("tmpfs", directory, "tmpfs", unix.MS_NOSUID, "size=64k,mode=755"); err != nil {
		return os.NewSyscallError("mount", err)
	}
	unix.Umask(0o022) // This thread has its own, since it left the mount namespace.
	root := directory + innerRoot
	if err := bind(".", root+WorkingDirectory, 0); err != nil {
		return err
	}
	if run != "" {
		if err := errors.Join(bind(run, root+"/run", 0), bind(run, root+"/var/run", 0)); err != nil {
			return err
		}
	}
	for _, path := range slices.Concat(visible, programs) {
		if _, err := os.Stat(root + path); err == nil {
			continue
		}
		if err := bind(path, root+path, unix.MS_REC); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := errors.Join(unix.Chdir(directory), unix.PivotRoot(".", ".")); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

func bind(source, target string, flags uintptr) error {
	status, err := os.Stat(source)
	if err != nil {
		return err
	}
	if status.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), unix.Mknod(target, unix.S_IFREG, 0))
	}
	if err == nil {
		err = unix.Mount(source, target, "", unix.MS_BIND|flags, "")
	}
	if err != nil {
		return fmt.Errorf("binding %s: %w", source, err)
	}
	return nil
}
