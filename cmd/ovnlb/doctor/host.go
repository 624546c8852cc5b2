package doctor

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ovnlb/cmd/ovnlb/config"
)

const minFreeSpace = 64 << 20

func checkStateDir(_ context.Context, cfg *config.Config) []Finding {
	const subject = "state directory"
	free, err := freeSpace(cfg.StateDir)
	if err == nil {
		err = writable(filepath.Join(cfg.StateDir, "journal.db"))
	}
	switch {
	case err != nil:
		return []Finding{broken(subject, err, "[ovnlb] state_dir must be a directory that Octavia's user can write to, or can make")}
	case free < minFreeSpace:
		return []Finding{broken(subject, fmt.Errorf("%s has only %d KiB free", cfg.StateDir, free>>10),
			"free some space, or move [ovnlb] state_dir: requests are refused when the journal cannot grow")}
	}
	return []Finding{fine(subject, "%s is writable, with %d MiB free", cfg.StateDir, free>>20)}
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

// checkDaemon only warns of an absent daemon, since the check is also run before the first start.
func checkDaemon(ctx context.Context, cfg *config.Config) []Finding {
	const subject = "daemon"
	conn, err := new(net.Dialer).DialContext(ctx, "unix", cfg.Socket)
	if err == nil {
		conn.Close()
		return []Finding{fine(subject, "listening on %s", cfg.Socket)}
	}
	if err := writable(filepath.Dir(cfg.Socket)); err != nil {
		return []Finding{broken(subject, err, "Octavia's user must be able to make a socket beside [driver_agent] status_socket_path")}
	}
	return []Finding{broken(subject, err, "restart octavia-driver-agent, or with [ovnlb] start_daemon = false start the ovnlb unit").mild()}
}

// listDrivers prints what each installed distribution registers as the driver "ovn".
const listDrivers = `
import importlib.metadata as metadata
for entry in metadata.entry_points(group="octavia.api.drivers", name="ovn") if hasattr(metadata, "EntryPoints") else [
        e for e in metadata.entry_points().get("octavia.api.drivers", ()) if e.name == "ovn"]:
    print(entry.value.partition(".")[0])
`

func checkPackages(ctx context.Context, _ *config.Config) []Finding {
	const subject = "provider package"
	python := octaviasPython()
	output, err := exec.CommandContext(ctx, python, "-c", listDrivers).Output()
	switch drivers := strings.Fields(string(output)); {
	case err != nil:
		return []Finding{broken(subject, fmt.Errorf("%s: %w", python, err), "run this check where Octavia is installed").mild()}
	case slices.Contains(drivers, "ovn_octavia_provider"):
		return []Finding{broken(subject, fmt.Errorf("ovn-octavia-provider is still installed for %s", python),
			"uninstall it: Octavia cannot load two drivers named ovn in [api_settings] enabled_provider_drivers")}
	case !slices.Contains(drivers, "ovnlb_driver"):
		return []Finding{broken(subject, fmt.Errorf("ovnlb-driver is not installed for %s", python),
			"install it there: it is the driver ovn of [api_settings] enabled_provider_drivers")}
	}
	return []Finding{fine(subject, "ovnlb-driver is installed for %s", python)}
}

// octaviasPython reads the first line of Octavia's script, which may point into a virtual environment.
func octaviasPython() string {
	path, _ := exec.LookPath("octavia-driver-agent")
	script, err := os.Open(path)
	if err != nil {
		return "python3"
	}
	defer script.Close()
	line, _ := bufio.NewReader(script).ReadSlice('\n')
	for word := range strings.FieldsSeq(strings.TrimPrefix(string(line), "#!")) {
		if strings.HasPrefix(filepath.Base(word), "python") {
			return word
		}
	}
	return "python3"
}
