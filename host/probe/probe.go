// Package probe asks one member one question, and counts the answers. Whatever a member sends, a
// probe ends at its deadline and reads a bounded amount.
package probe

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"ovnlb/messages"
)

// Network opens sockets in a tenant's subnet.
type Network interface {
	Socket(family, kind, protocol int) (*os.File, error)
}

// Outcome is the result of one probe. It has no state if the probe says nothing about the member.
type Outcome struct {
	State  messages.ProbeState
	Detail string
}

func passed(detail string) Outcome { return Outcome{messages.ProbePassing, detail} }
func failed(detail string) Outcome { return Outcome{messages.ProbeFailing, detail} }

// Prober probes the members of one subnet.
type Prober struct {
	Network Network
	// Subnet holds every address that may be dialled.
	Subnet netip.Prefix
}

// stallLimit is how late the agent may be before a timeout counts as its own fault, and not the member's.
const stallLimit = 500 * time.Millisecond

// Probe carries out a check once.
func (p Prober) Probe(ctx context.Context, check messages.Check, target netip.AddrPort, timeout time.Duration) Outcome {
	if !messages.Probeable(target.Addr()) || !p.Subnet.Contains(target.Addr()) {
		return failed("not probed, because the address is outside " + p.Subnet.String())
	}
	return carryOut(ctx, p.Network, check, target, timeout)
}

func carryOut(ctx context.Context, in Network, check messages.Check, to netip.AddrPort, timeout time.Duration) Outcome {
	socket, err := open(in, check.Type, to.Addr())
	if err != nil {
		return Outcome{Detail: "not probed: " + err.Error()}
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	c := &conn{File: socket, unread: maxAnswer}
	deadline := time.Now().Add(timeout)
	var outcome Outcome
	peer := to
	if check.Type == messages.MonitorSCTP { // A raw socket has no ports.
		peer = netip.AddrPortFrom(to.Addr(), 0)
	}
	if err := c.connect(peer, deadline); err != nil {
		outcome = describe(err)
	} else {
		outcome = ask(c, check, to)
	}
	if outcome.State == messages.ProbeUnanswered && (time.Since(deadline) > stallLimit || c.keptWaiting()) {
		return Outcome{Detail: "not probed: the agent was stalled"}
	}
	return outcome
}

func ask(c *conn, check messages.Check, target netip.AddrPort) Outcome {
	switch check.Type {
	case messages.MonitorTCP:
		return passed("connected")
	case messages.MonitorUDP:
		return askUDP(c)
	case messages.MonitorSCTP:
		return askSCTP(c, target)
	case messages.MonitorPing:
		return ping(c, target.Addr())
	case messages.MonitorTLSHello:
		return sayHello(c)
	case messages.MonitorHTTP:
		return askHTTP(c, check, target)
	case messages.MonitorHTTPS:
		return askHTTPS(c, check, target)
	}
	return Outcome{Detail: "not probed: this agent does not know the monitor's type"}
}

// askUDP takes silence for success, as OVN and the amphora do. Only a closed port has to answer.
func askUDP(c *conn) Outcome {
	_, err := c.Write([]byte{'\n'})
	if err == nil {
		_, err = c.Read(make([]byte, 1))
	}
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, os.ErrDeadlineExceeded) {
		return passed("not refused")
	}
	return describe(err)
}

// ping leaves the identifier and the checksum to the kernel, which passes on only the reply to this socket.
func ping(c *conn, target netip.Addr) Outcome {
	const echoRequest4, echoRequest6 = 8, 128
	message := make([]byte, 16)
	message[0] = echoRequest4
	if target.Is6() {
		message[0] = echoRequest6
	}
	_, err := c.Write(message)
	if err == nil {
		_, err = c.Read(message)
	}
	if err != nil {
		return describe(err)
	}
	return passed("echo reply")
}

// describe uses words of our own, because an error's text can quote what the member sent.
func describe(err error) Outcome {
	errno, fromKernel := errors.AsType[unix.Errno](err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errno == unix.ETIMEDOUT:
		return Outcome{messages.ProbeUnanswered, "timed out"}
	case errno == unix.EHOSTUNREACH:
		return Outcome{messages.ProbeUnanswered, "host unreachable"}
	case errno == unix.ECONNREFUSED, errno == unix.EACCES:
		return failed("connection refused")
	case errno == unix.ECONNRESET, errno == unix.EPIPE, errno == unix.EPROTO, errno == unix.ENOPROTOOPT:
		return failed("connection reset")
	case fromKernel: // The host is short of something, or the port's device is gone.
		return Outcome{Detail: "not probed: " + errno.Error()}
	case errors.Is(err, errTooLong):
		return failed("the answer is too long")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return failed("closed without a whole answer")
	}
	return failed("malformed answer")
}
