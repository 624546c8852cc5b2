package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"ovnlb/host/namespace"
	"ovnlb/host/proxy"
	"ovnlb/host/vswitch"
	"ovnlb/messages"
)

// Remove ends the proxies of a host whose agent is stopped, and removes their keys and all the agent's
// namespaces and switch ports. It goes on past a failure, and can be run again. It returns how many namespaces it found.
func Remove(ctx context.Context, config Config, host string) (int, error) {
	if !messages.ValidHost(host) {
		return 0, fmt.Errorf("%.80q is not a host name", host)
	}
	lock, err := lockHost(host, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return 0, fmt.Errorf("the agent of %s is running, and would make everything again: stop it first", host)
	} else if err != nil {
		return 0, err
	}
	defer lock.Close()
	err = errors.Join(proxy.RemoveAll(config.Proxies, host), unplugAll(ctx, config.OVSDB, host), os.RemoveAll(string(termFileOf(host))))
	// The names of the proxies' namespaces begin as those of the probers' do.
	names, listErr := namespace.List(namespaceName(host, ""))
	for _, name := range names {
		err = errors.Join(err, namespace.Remove(namespaceName(host, name)))
	}
	return len(names), errors.Join(err, listErr)
}

// lockHost tells Remove whether an agent runs. Agents share the lock, and Remove needs it for itself.
func lockHost(host string, how int) (*os.File, error) {
	file, err := os.OpenFile("/run/ovnlb-"+host+".lock", os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err != nil {
		file.Close()
		return nil, os.NewSyscallError("flock", err)
	}
	return file, nil
}

func unplugAll(ctx context.Context, endpoint, host string) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	// The first change is the end of the first attempt to connect.
	attempted, noteAttempt := context.WithCancel(ctx)
	defer noteAttempt()
	local := vswitch.New(endpoint, host, noteAttempt)
	running.Go(func() { local.Run(ctx) })
	<-attempted.Done()
	interfaces, err := local.Interfaces()
	for device := range interfaces {
		err = errors.Join(err, local.Unplug(device), namespace.RemoveDevice(device))
	}
	return err
}
