package host

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/rs/zerolog"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	isolatedVariable = "OVNLB_TEST_ISOLATED"
	agentVariable    = "OVNLB_TEST_AGENT"
)

// TestMain runs the tests again in network, mount and process namespaces of their own, which take
// everything with them when they end. The same program also serves as the agent.
func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv(agentVariable) != "":
		err = runAgent(os.Getenv(agentVariable))
	case os.Geteuid() != 0:
		os.Exit(m.Run())
	case os.Getenv(isolatedVariable) == "":
		err = isolate()
	default:
		loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}
		// These tests mostly wait.
		err = cmp.Or(unix.Mount("tmpfs", "/run", "tmpfs", 0, ""), netlink.LinkSetUp(loopback),
			flag.Set("test.parallel", "4"))
		if err == nil {
			os.Exit(m.Run())
		}
	}
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// isolate makes a shell the first process, because that collects the proxies of a killed agent when they end.
func isolate() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command("unshare", "--net", "--pid", "--mount-proc", "--kill-child",
		"bash", "-c", `"$@"; exit`, "-", self)
	cmd.Args, cmd.Env = append(cmd.Args, os.Args[1:]...), append(os.Environ(), isolatedVariable+"=1")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}

type agentSettings struct {
	Config Config
	Listen string
}

func runAgent(encoded string) error {
	var settings agentSettings
	if err := json.Unmarshal([]byte(encoded), &settings); err != nil {
		return err
	}
	agent, err := Start(settings.Config, zerolog.New(os.Stderr).With().Timestamp().Logger())
	if err != nil {
		return err
	}
	return http.ListenAndServe(settings.Listen, agent.Routes())
}
