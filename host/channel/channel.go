// Package channel is the connection between a host agent and a daemon: mutual TLS that carries one
// JSON value on each line. Either side ignores the fields that it does not know.
package channel

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
)

const (
	// protocolName is agreed on by ALPN, so a later format can be served beside this one.
	protocolName = "ovnlb-agent/1"
	// patience bounds a handshake, a write, and the wait for the next line.
	patience = 15 * time.Second
	maxLine  = 64 << 20
)

// Order is what a daemon sends. One with nothing in it shows that the daemon is alive.
type Order struct {
	// Assignment comes only from the daemon that holds the Northbound lock.
	Assignment *messages.Assignment `json:"assignment,omitzero"`
	Receipts   []messages.Receipt   `json:"receipts,omitempty"`
}

// Conn allows one sender and one receiver at a time.
type Conn struct {
	// Peer is the name in the other side's certificate.
	Peer string

	tls   *tls.Conn
	lines *bufio.Scanner
}

// Dial connects an agent to a daemon. A daemon that refuses the agent's certificate says so at the first Receive.
func Dial(ctx context.Context, address string, identity *Identity) (*Conn, error) {
	// A short timeout lets the agent find a controller soon after it has come back.
	raw, err := (&net.Dialer{Timeout: 3 * time.Second}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return open(ctx, tls.Client(raw, identity.config()))
}

// Accept completes a connection that an agent has made. It closes the connection if that fails.
func Accept(ctx context.Context, raw net.Conn, identity *Identity) (*Conn, error) {
	return open(ctx, tls.Server(raw, identity.config()))
}

func open(ctx context.Context, secured *tls.Conn) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c := &Conn{tls: secured, lines: bufio.NewScanner(secured)}
	c.lines.Buffer(nil, maxLine)
	if err := secured.HandshakeContext(ctx); err != nil {
		c.Close()
		return nil, err
	}
	c.Peer = secured.ConnectionState().PeerCertificates[0].Subject.CommonName
	if !messages.ValidHost(c.Peer) {
		c.Close()
		return nil, fmt.Errorf("the name %.80q in its certificate is not a host name", c.Peer)
	}
	return c, nil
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
	if err := c.tls.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	// After an error the scanner still hands over the part of a line that it has.
	if !c.lines.Scan() || c.lines.Err() != nil {
		return cmp.Or(c.lines.Err(), io.EOF)
	}
	return json.Unmarshal(c.lines.Bytes(), message)
}

// Close never waits, because it sends no TLS alert to a peer that may have stopped reading.
func (c *Conn) Close() { c.tls.NetConn().Close() }

func (c *Conn) RemoteAddr() string { return c.tls.RemoteAddr().String() }
