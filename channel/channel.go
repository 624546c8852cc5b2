// Package channel is the connection between a host agent and a daemon: mutual TLS that carries one
// JSON value on each line. The daemon sends messages.AgentOrder, and the agent messages.AgentReport.
package channel

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
)

const (
	// protocolName is agreed on by ALPN, so two versions that cannot work together exchange nothing.
	protocolName = "ovnlb-agent/2"
	// patience bounds a handshake, a write, and the wait for the next line.
	patience = 15 * time.Second
	maxLine  = 64 << 20
)

var errOtherProtocol = errors.New("the agent and the daemon speak different protocols: upgrade both to the same release")

// Conn allows one sender and one receiver at a time.
type Conn struct {
	// Peer is the name in the other side's certificate.
	Peer string
	// Issued is when that certificate was made.
	Issued time.Time

	raw   *watchedConn
	tls   *tls.Conn
	lines *bufio.Scanner
	// release undoes the tie to the context.
	release func() bool
}

// Dial connects an agent to a daemon, until the context ends. A daemon that refuses the agent's certificate
// says so at the first Receive.
func Dial(ctx context.Context, address string, identity *Identity) (*Conn, error) {
	// A short timeout lets the agent find a controller soon after it has come back.
	raw, err := (&net.Dialer{Timeout: 3 * time.Second}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return open(ctx, raw, tls.Client, identity)
}

// Accept completes a connection that an agent has made, which then lasts until the context ends.
// It closes the connection if that fails.
func Accept(ctx context.Context, raw net.Conn, identity *Identity) (*Conn, error) {
	return open(ctx, raw, tls.Server, identity)
}

func open(ctx context.Context, raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, identity *Identity) (*Conn, error) {
	c := &Conn{raw: &watchedConn{Conn: raw}, release: context.AfterFunc(ctx, func() { raw.Close() })}
	c.tls = side(c.raw, identity.config())
	c.lines = bufio.NewScanner(c.tls)
	c.lines.Buffer(nil, maxLine)
	if err := c.shakeHands(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) shakeHands(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := c.tls.HandshakeContext(ctx); err != nil {
		// crypto/tls has no error value for this, on either side.
		if strings.Contains(err.Error(), "application protocol") {
			return errOtherProtocol
		}
		return err
	}
	certificate := c.tls.ConnectionState().PeerCertificates[0]
	c.Peer, c.Issued = certificate.Subject.CommonName, certificate.NotBefore.Add(backdating)
	if !messages.ValidHost(c.Peer) {
		return fmt.Errorf("the name %.80q in its certificate is not a host name", c.Peer)
	}
	return nil
}

func (c *Conn) Send(message any) error {
	line, err := json.Marshal(message, jsontext.AllowInvalidUTF8(true))
	if err := cmp.Or(err, c.tls.SetWriteDeadline(time.Now().Add(patience))); err != nil {
		return err
	}
	_, err = c.tls.Write(append(line, '\n'))
	return err
}

func (c *Conn) Receive(message any) error {
	// After an error the scanner still hands over the part of a line that it has.
	if !c.lines.Scan() || c.lines.Err() != nil {
		return cmp.Or(c.lines.Err(), io.EOF)
	}
	return json.Unmarshal(c.lines.Bytes(), message)
}

// OnSilence has Receive call notice whenever it has waited for messages.SilenceLimit without a byte.
// Call it before the first Receive.
func (c *Conn) OnSilence(notice func()) { c.raw.silent = notice }

// Close never waits, because it sends no TLS alert to a peer that may have stopped reading.
func (c *Conn) Close() {
	c.release()
	c.raw.Close()
}

func (c *Conn) RemoteAddr() string { return c.tls.RemoteAddr().String() }
