// Package master asks a running HAProxy's master process about its workers, and gives them commands.
package master

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ovnlb/host/haproxy"
)

const (
	// Number is the master's process id, as HAProxy sees it in its jail.
	Number = 1
	// maxAnswer has room for the statistics of some 50,000 servers.
	maxAnswer = 32 << 20
)

// Client talks to the HAProxy that runs in a directory, as a user.
type Client struct {
	Directory string
	UID       uint32
	// Working, if not nil, says whether a process whose answer is overdue is still at work on it.
	Working func(process int) bool
}

// Processes lists the workers by their process ids, as HAProxy sees them.
type Processes struct {
	// Current is zero while there is none.
	Current int
	// Old begins with the oldest.
	Old []int
	// Reloads counts the attempts, and Failed says whether the last one failed.
	Reloads int
	Failed  bool
}

func (c Client) Processes(ctx context.Context) (found Processes, err error) {
	answer, err := c.ask(ctx, Number, "show proc")
	if err != nil {
		return found, err
	}
	heading, whole := "", false
	outlived := map[int]int{}
	for line := range strings.Lines(answer) {
		fields := strings.Fields(line)
		if strings.HasPrefix(line, "#") {
			heading = strings.TrimSpace(line)
		}
		if len(fields) < 3 {
			continue
		}
		switch pid, _ := strconv.Atoi(fields[0]); {
		case fields[1] == "master":
			found.Reloads, _ = strconv.Atoi(fields[2])
			found.Failed, whole = !strings.Contains(line, "[failed: 0]"), true
		case fields[1] == "worker" && heading == "# workers":
			found.Current = pid
		case fields[1] == "worker" && len(found.Old) <= 2*haproxy.MaxOldWorkers:
			found.Old = append(found.Old, pid)
			outlived[pid], _ = strconv.Atoi(fields[2])
		}
	}
	if !whole {
		return found, errors.New("the master's list of processes is cut short")
	}
	slices.SortStableFunc(found.Old, func(a, b int) int { return outlived[b] - outlived[a] })
	// HAProxy 3.2 calls the worker old that a failed reload has left serving.
	if last := len(found.Old) - 1; found.Current == 0 && found.Failed && last >= 0 {
		found.Current, found.Old = found.Old[last], found.Old[:last]
	}
	return found, nil
}

// Info is what a worker says about itself.
type Info struct {
	// Digest is that of its configuration.
	Digest string
	// Stopping means that it takes no new connections.
	Stopping bool
}

func (c Client) Info(ctx context.Context, worker int) (info Info, err error) {
	answer, err := c.askWorker(ctx, worker, "show info")
	for line := range strings.Lines(answer) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ": "); name {
		case "description":
			info.Digest = value
		case "Stopping":
			info.Stopping = value != "0"
		}
	}
	if err == nil && info.Digest == "" {
		err = fmt.Errorf("worker %d does not describe itself", worker)
	}
	return info, err
}

// SetHealth marks a server as up or down.
func (c Client) SetHealth(ctx context.Context, worker int, backend, server string, up bool) error {
	health := "down"
	if up {
		health = "up"
	}
	answer, err := c.askWorker(ctx, worker, fmt.Sprintf("set server %s/%s health %s", backend, server, health))
	if answer = strings.TrimSpace(answer); err == nil && answer != "" {
		return fmt.Errorf("setting the health of %s: %.200q", server, answer)
	}
	return err
}

var (
	filledTable = regexp.MustCompile(`(?m)^# table: .* used:[1-9]`)
	peersFlags  = regexp.MustCompile(`id=proxies .*?flags=0x([0-9a-f]+)`)
)

// WouldForget reports whether a reload now would lose what a worker knows of persistence. A worker
// hands its tables on only once it has learned its predecessor's and its peers', or has given up on them.
func (c Client) WouldForget(ctx context.Context, worker int) (bool, error) {
	tables, err := c.askWorker(ctx, worker, "show table")
	if err != nil || !filledTable.MatchString(tables) {
		return false, err
	}
	peers, err := c.askWorker(ctx, worker, "show peers")
	found := peersFlags.FindStringSubmatch(peers)
	if found == nil {
		return false, err
	}
	const learnedFromBoth = 3
	flags, err := strconv.ParseUint(found[1], 16, 64)
	return err == nil && flags&learnedFromBoth != learnedFromBoth, err
}

func (c Client) askWorker(ctx context.Context, worker int, command string) (string, error) {
	return c.ask(ctx, worker, fmt.Sprintf("@!%d %s", worker, command))
}

func (c Client) ask(ctx context.Context, process int, command string) (string, error) {
	conn, err := c.dial(ctx, haproxy.MasterSocket)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, command+"\n"); err != nil {
		return "", err
	}
	if err := conn.CloseWrite(); err != nil {
		return "", err
	}
	var answer strings.Builder
	_, err = io.CopyBuffer(&answer, io.LimitReader(c.awaitAnswer(conn, process), maxAnswer), make([]byte, 4096))
	return answer.String(), err
}

// dial checks who listens, because HAProxy's user could put a link to any other socket in its directory.
// A command always fits into the new socket's buffer, so writing needs no deadline.
func (c Client) dial(ctx context.Context, socket string) (*net.UnixConn, error) {
	directory, err := os.Open(c.Directory)
	if err != nil {
		return nil, err
	}
	defer directory.Close()
	// The directory's own path may be longer than a socket's address can be.
	path := filepath.Join("/proc/self/fd", strconv.Itoa(int(directory.Fd())), socket)
	dialled, err := (&net.Dialer{}).DialContext(ctx, "unix", path)
	if failure, is := errors.AsType[*net.OpError](err); is {
		return nil, fmt.Errorf("%s: %w", socket, failure.Err)
	} else if err != nil {
		return nil, err
	}
	conn := dialled.(*net.UnixConn)
	if err := c.verify(conn); err != nil {
		conn.Close()
		return nil, fmt.Errorf("%s: %w", socket, err)
	}
	return conn, nil
}

func (c Client) verify(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err = errors.Join(controlErr, err); err == nil && peer.Uid != c.UID {
		return fmt.Errorf("it belongs to user %d, and not to the proxy", peer.Uid)
	}
	return err
}
