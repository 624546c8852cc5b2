package octavia

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
	"ovnlb/messages/httpjson"
)

const (
	maxFrame = 256 << 20
	// exchangeTimeout is for asking whether the driver agent answers at all.
	exchangeTimeout = 60 * time.Second
	// workTimeout is for a status or a copy, which can take a busy Octavia minutes. The driver agent goes on
	// working after we hang up, so asking again would only slow it further, and could collide with the first.
	workTimeout = 10 * time.Minute
	// The driver-agent's backlog is five connections, so a full one is waited for.
	backlogTimeout = 2 * time.Second
	backlogRetry   = 10 * time.Millisecond
)

// exchange sends one message to a socket of the driver-agent and reads the reply.
func exchange(ctx context.Context, path string, timeout time.Duration, request, reply any) error {
	payload, err := json.Marshal(request)
	if err != nil {
		return err
	}
	conn, err := connect(ctx, path)
	if err != nil {
		return fmt.Errorf("%w: is octavia-driver-agent running? %w", messages.ErrNotSent, err)
	}
	deadline := time.Now().Add(timeout)
	defer hangUp(ctx, conn, deadline)
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	// Not cancellable: a frame cut short leaves the agent's child process spinning for ever.
	if _, err := conn.Write(frame(payload)); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	if payload, err = readFrame(conn); err != nil {
		return fmt.Errorf("no reply on %s: %w", path, cmp.Or(ctx.Err(), err))
	}
	return json.Unmarshal(payload, reply, httpjson.Lenient)
}

// hangUp still takes the reply to a cancelled exchange, because the agent logs a traceback if it cannot send that.
func hangUp(ctx context.Context, conn net.Conn, deadline time.Time) {
	if ctx.Err() == nil {
		conn.Close()
		return
	}
	go func() {
		defer conn.Close()
		if conn.SetReadDeadline(deadline) == nil {
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
}

func connect(ctx context.Context, path string) (net.Conn, error) {
	for began := time.Now(); ctx.Err() == nil; time.Sleep(backlogRetry) {
		conn, err := net.Dial("unix", path)
		if !errors.Is(err, syscall.EAGAIN) || time.Since(began) > backlogTimeout {
			return conn, err
		}
	}
	return nil, ctx.Err()
}

// frame is the payload's length in decimal, a newline, and the payload.
func frame(payload []byte) []byte {
	framed := strconv.AppendInt(make([]byte, 0, len(payload)+12), int64(len(payload)), 10)
	return append(append(framed, '\n'), payload...)
}

func readFrame(from io.Reader) ([]byte, error) {
	in := bufio.NewReaderSize(from, 128)
	line, err := in.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	size, err := strconv.Atoi(string(bytes.TrimSpace(line)))
	if err != nil || size < 0 || size > maxFrame {
		return nil, fmt.Errorf("%q is not a frame length of at most %d", line, maxFrame)
	}
	payload, err := io.ReadAll(io.LimitReader(in, int64(size)))
	if err == nil && len(payload) < size {
		err = io.ErrUnexpectedEOF
	}
	return payload, err
}
