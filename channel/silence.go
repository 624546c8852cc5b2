package channel

import (
	"errors"
	"net"
	"os"
	"time"

	"ovnlb/messages"
)

// secondLook is the last part of the wait before a peer counts as silent.
const secondLook = 250 * time.Millisecond

// watchedConn measures silence where the bytes arrive. Time that this process spends on other work, or
// is not running at all, therefore never counts against the peer.
type watchedConn struct {
	net.Conn
	silent func()
}

func (c *watchedConn) Read(buffer []byte) (int, error) {
	if c.silent != nil {
		// A deadline that passes while this process is paused fails the read even if bytes have come.
		// The second read finds them.
		for _, wait := range []time.Duration{messages.SilenceLimit - secondLook, secondLook} {
			if n, err := c.readWithin(wait, buffer); !errors.Is(err, os.ErrDeadlineExceeded) {
				return n, err
			}
		}
		c.silent()
	}
	return c.readWithin(patience, buffer)
}

func (c *watchedConn) readWithin(wait time.Duration, buffer []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return 0, err
	}
	return c.Conn.Read(buffer)
}
