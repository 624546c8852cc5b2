// Package sandbox gives a benchmark a host of its own for a real host agent: namespaces, a switch's database and members.
package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

const (
	// Directory is a fresh tmpfs, which also hides the host's own /run/netns.
	Directory = "/run"
	// Endpoint is that of the switch's database.
	Endpoint = "unix:" + Directory + "/db.sock"

	isolatedVariable = "OVNLB_BENCH_ISOLATED"
)

// Run starts this program again as the first process of new namespaces, all of which end with it, and calls measure there.
func Run(measure func() error) error {
	if os.Getenv(isolatedVariable) != "" {
		return measure()
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command("unshare", "--net", "--pid", "--mount-proc", "--kill-child", self)
	cmd.Args, cmd.Env = append(cmd.Args, os.Args[1:]...), append(os.Environ(), isolatedVariable+"=1")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}

// Boot mounts Directory, brings loopback up and starts the switch's database, whose client it returns.
func Boot(ctx context.Context) (*ovsdb.Client, error) {
	if os.Getpid() != 1 {
		return nil, fmt.Errorf("not in namespaces of its own: unset %s", isolatedVariable)
	}
	const file = Directory + "/db"
	if err := unix.Mount("tmpfs", Directory, "tmpfs", 0, ""); err != nil {
		return nil, err
	}
	err := cmp.Or(
		netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}),
		os.WriteFile(file+".schema", []byte(ovsdbtest.SwitchSchema), 0o600),
		exec.Command("ovsdb-tool", "create", file, file+".schema").Run(),
		exec.Command("ovsdb-tool", "transact", file,
			`["Open_vSwitch", {"op": "insert", "table": "Bridge", "row": {"name": "br-int"}}]`).Run(),
		exec.CommandContext(ctx, "ovsdb-server", file, "--remote=p"+Endpoint, "--unixctl="+file+".ctl").Start(),
	)
	if err != nil {
		return nil, err
	}
	client := ovsdb.New(ovsdb.Config{Database: "Open_vSwitch", Endpoints: []string{Endpoint}, Timeout: time.Minute})
	go client.Run(ctx)
	return client, nil
}

// Answer stands in for healthy HTTP members, and calls answered after each reply.
func Answer(listener net.Listener, answered func()) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			if _, err := conn.Read(make([]byte, 256)); err == nil {
				fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
				answered()
			}
		}()
	}
}
