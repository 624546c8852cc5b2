package logs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"ovnlb/messages"
)

const (
	// patience bounds a connection attempt, and the write of one batch.
	patience = 5 * time.Second
	// returnAfter is how long a later target is used before the earlier ones are tried again.
	returnAfter = 30 * time.Second
	// refusalTime is how long a host gets to say that nothing listens at a UDP port.
	refusalTime = 100 * time.Millisecond
)

// collectors is the connection to the first target that takes lines.
type collectors struct {
	targets []string
	tcp     bool

	// conn leads to the target at index, unless it is nil. proven means that it has taken a line without complaint.
	conn   net.Conn
	index  int
	since  time.Time
	proven bool
}

// delivery says how many lines have left, how many of those or of earlier ones came back, and why the rest are still here.
type delivery struct {
	sent    int
	refused uint64
	err     error
}

func (c *collectors) hangUp() {
	if c.conn != nil {
		c.conn.Close()
	}
	c.conn, c.index, c.proven = nil, 0, false
}

// send goes through the targets once at most.
func (c *collectors) send(ctx context.Context, settings messages.RequestLogs, lines [][]byte) (result delivery) {
	if !slices.Equal(c.targets, settings.Targets) || c.tcp != settings.TCP || c.index > 0 && time.Since(c.since) > returnAfter {
		c.hangUp()
		c.targets, c.tcp = settings.Targets, settings.TCP
	}
	if c.conn != nil {
		if c.write(ctx, lines, &result); result.err == nil {
			return result
		}
	}
	for i, target := range c.targets {
		c.hangUp()
		if result.err = c.dial(ctx, i, target); result.err == nil {
			if c.write(ctx, lines, &result); result.err == nil {
				return result
			}
		}
	}
	c.hangUp()
	return result
}

func (c *collectors) dial(ctx context.Context, index int, target string) error {
	network := map[bool]string{false: "udp", true: "tcp"}[c.tcp]
	conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, network, target)
	if err != nil {
		return err
	}
	if c.conn, c.index, c.since = conn, index, time.Now(); c.tcp {
		go func() { // The first write after a collector has hung up would succeed, and its lines would be lost unnoticed.
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}()
	}
	return nil
}

// write sends the lines that the result does not count as sent yet.
func (c *collectors) write(ctx context.Context, lines [][]byte, result *delivery) {
	conn := c.conn
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if result.err = conn.SetWriteDeadline(time.Now().Add(patience)); result.err != nil {
		return
	}
	if c.tcp {
		text := bytes.Join(lines[result.sent:], nil)
		written, err := conn.Write(text)
		result.sent, result.err = result.sent+bytes.Count(text[:written], []byte("\n")), err
		return
	}
	for result.err == nil && result.sent < len(lines) {
		if _, result.err = conn.Write(lines[result.sent]); result.err == nil {
			result.sent++
		}
		if result.err == nil && !c.proven {
			if result.err = c.awaitRefusal(); result.err != nil {
				result.sent-- // It is this very line that came back, so the next target can have it.
				return
			}
		}
	}
	if errors.Is(result.err, syscall.ECONNREFUSED) {
		result.refused++
	}
}

func (c *collectors) awaitRefusal() error {
	err := c.conn.SetReadDeadline(time.Now().Add(refusalTime))
	if err == nil {
		_, err = c.conn.Read(make([]byte, 1))
	}
	if c.proven = err == nil || errors.Is(err, os.ErrDeadlineExceeded); c.proven {
		return nil
	}
	return err
}
