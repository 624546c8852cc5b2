// Package listener is the actor that accepts the connections of host agents, and hands each to its agent's link.
package listener

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"ovnlb/actors/agents/link"
	"ovnlb/actors/supervisor"
	"ovnlb/channel"
)

const (
	// maxHandshakes bounds the connections that have not yet shown a certificate.
	maxHandshakes = 256
	retryDelay    = time.Second
)

// Links is their directory.
type Links interface {
	Send(host string, message any)
}

// Environment is what the listener uses.
type Environment struct {
	Address, TLSFile string
	Links            Links
	// Publish is called with each new status.
	Publish func(Status)
}

// Status holds why the daemon does not listen, and why it last refused a connection. Either may be nil.
type Status struct{ Problem, LastRefusal error }

type listener struct {
	env    Environment
	self   *supervisor.Ref
	status Status
}

type (
	// accepting is the task that owns the socket.
	accepting struct{ err error }
	listening struct{}
	refused   struct{ err error }
)

func (e Environment) Produce(self *supervisor.Ref) supervisor.Actor {
	return &listener{env: e, self: self}
}

// Receive keeps trying, because an address that is taken must not stop the load balancers that need no agent.
func (l *listener) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started, supervisor.Tick:
		task, env, self := &accepting{}, l.env, l.self
		supervisor.Go(self, task, func(ctx context.Context) { task.err = env.accept(ctx, self) })
	case listening:
		l.status.Problem = nil
		l.self.Enter("listening")
	case refused:
		l.status.LastRefusal = message.err
		l.self.Failed(message.err)
	case supervisor.TaskEnded[*accepting]:
		if message.Panic != nil {
			panic(message.Panic) // The next incarnation listens again.
		}
		l.status.Problem = fmt.Errorf("[ovnlb] agent_listen: %w", message.Task.err)
		l.self.Rest(l.status.Problem)
		l.self.SetTimer(time.Now().Add(retryDelay))
	}
	l.env.Publish(l.status)
}

// accept returns why it has stopped listening. It panics if a handshake does, once it has closed the socket.
func (e Environment) accept(ctx context.Context, self *supervisor.Ref) error {
	if _, err := channel.Load(e.TLSFile); err != nil {
		return err
	}
	// All daemons have the same file, so the proxies' keys stay the same when another takes over.
	identity, err := os.ReadFile(e.TLSFile)
	if err != nil {
		return err
	}
	seed := sha256.Sum256(identity)
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", e.Address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	self.Send(listening{})
	var crash *supervisor.Panic
	var crashed sync.Once
	var running sync.WaitGroup
	handshakes := make(chan struct{}, maxHandshakes)
	for err == nil {
		handshakes <- struct{}{}
		var raw net.Conn
		if raw, err = socket.Accept(); err != nil {
			break
		}
		running.Go(func() {
			defer func() { <-handshakes }()
			if own := supervisor.Try(func() { e.admit(self, raw, seed) }); own != nil {
				crashed.Do(func() { crash = own })
				raw.Close()
				socket.Close()
			}
		})
	}
	socket.Close()
	if running.Wait(); crash != nil {
		panic(crash)
	}
	return err
}

func (e Environment) admit(self *supervisor.Ref, raw net.Conn, seed [sha256.Size]byte) {
	var conn *channel.Conn
	identity, err := channel.Load(e.TLSFile)
	if err == nil {
		conn, err = channel.Accept(self.Context(), raw, identity)
	}
	if err == nil {
		e.Links.Send(conn.Peer, link.Connected{Conn: conn, Seed: seed})
		return
	}
	raw.Close()
	// The port is left out, so that an agent that keeps dialling is logged only once.
	peer, _, _ := net.SplitHostPort(raw.RemoteAddr().String())
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	}
	self.Send(refused{fmt.Errorf("refused a connection from %s: %w", peer, err)})
}
