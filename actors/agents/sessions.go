package agents

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"ovnlb/host/channel"
	"ovnlb/messages"
)

// maxHandshakes bounds the connections that have not yet shown a certificate.
const maxHandshakes = 256

// session is one connection of one agent.
type session struct {
	host, address string
	close         context.CancelFunc
	// orders holds the newest assignment that has not been sent. A stalled agent so holds up nobody.
	orders chan messages.Assignment
	// receipts holds those that have not been sent, in one batch.
	receipts chan []messages.Receipt
}

// What the fleet receives from the connections.
type (
	reported struct {
		session *session
		report  messages.AgentReport
		// taken is closed to let the connection read on, so an agent cannot fill the mailbox.
		taken chan<- struct{}
	}
	closed struct {
		session *session
		err     error
	}
	// listening is the task that accepts connections.
	listening struct{}
)

// sessions holds the open ones, so that they can be ended when the fleet has crashed and forgotten them.
type sessions struct{ open sync.Map }

func (s *sessions) closeAll() {
	for open := range s.open.Range {
		open.(*session).close()
	}
}

// assign is for the fleet alone.
func (s *session) assign(assignment messages.Assignment) {
	select {
	case <-s.orders:
	default:
	}
	s.orders <- assignment
}

func (s *session) acknowledge(receipts []messages.Receipt) {
	select {
	case unsent := <-s.receipts:
		receipts = append(unsent[max(0, len(unsent)-maxObjects):], receipts...)
	default:
	}
	s.receipts <- receipts
}

// listen keeps trying, because an address that is taken must not stop the load balancers that need no agent.
func (a *Agents) listen(ctx context.Context) {
	var serving sync.WaitGroup
	defer serving.Wait()
	for {
		err := a.accept(ctx, &serving)
		if ctx.Err() != nil {
			return
		}
		err = fmt.Errorf("[ovnlb] agent_listen: %w", err)
		setProblem(&a.listenProblem, err)
		a.fleet.Failed(err)
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

func (a *Agents) accept(ctx context.Context, serving *sync.WaitGroup) error {
	if _, err := channel.Load(a.config.TLSFile); err != nil {
		return err
	}
	// All daemons have the same file, so the proxies' keys stay the same when another takes over.
	identity, err := os.ReadFile(a.config.TLSFile)
	if err != nil {
		return err
	}
	a.seed.Store(new(sha256.Sum256(identity)))
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.config.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	setProblem(&a.listenProblem, nil)
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		handshakes <- struct{}{}
		raw, err := listener.Accept()
		if err != nil {
			return err
		}
		serving.Go(func() {
			conn, err := a.admit(ctx, raw)
			<-handshakes
			if err == nil {
				a.serve(ctx, conn)
			}
		})
	}
}

func (a *Agents) admit(ctx context.Context, raw net.Conn) (conn *channel.Conn, err error) {
	identity, err := channel.Load(a.config.TLSFile)
	if err == nil {
		conn, err = channel.Accept(ctx, raw, identity)
	}
	if err != nil {
		raw.Close()
		// The port is left out, so that an agent that keeps dialling is logged only once.
		peer, _, _ := net.SplitHostPort(raw.RemoteAddr().String())
		if failure, ok := errors.AsType[*net.OpError](err); ok {
			err = failure.Err
		}
		err = fmt.Errorf("refused a connection from %s: %w", peer, err)
		setProblem(&a.refusal, err)
		a.fleet.Failed(err)
	}
	return conn, err
}

func (a *Agents) serve(ctx context.Context, conn *channel.Conn) {
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, conn.Close)
	s := &session{
		host: conn.Peer, address: conn.RemoteAddr(), close: cancel,
		orders: make(chan messages.Assignment, 1), receipts: make(chan []messages.Receipt, 1),
	}
	a.sessions.open.Store(s, nil)
	defer a.sessions.open.Delete(s)
	sending.Go(func() {
		defer cancel()
		s.send(ctx, conn)
	})
	a.fleet.Send(closed{s, a.receive(ctx, s, conn)})
}

// receive passes reports to the fleet, one at a time, and returns why the connection has ended.
func (a *Agents) receive(ctx context.Context, s *session, conn *channel.Conn) error {
	for {
		var report messages.AgentReport
		if err := conn.Receive(&report); err != nil {
			return err
		}
		taken := make(chan struct{})
		a.fleet.Send(reported{s, report, taken})
		select {
		case <-taken:
		case <-ctx.Done():
			return net.ErrClosed
		}
	}
}

func (s *session) send(ctx context.Context, conn *channel.Conn) {
	for order := (channel.Order{}); conn.Send(order) == nil; {
		select {
		case <-ctx.Done():
			return
		case assignment := <-s.orders:
			order = channel.Order{Assignment: &assignment}
		case receipts := <-s.receipts:
			order = channel.Order{Receipts: receipts}
		case <-time.After(messages.HeartbeatInterval):
			order = channel.Order{}
		}
	}
}
