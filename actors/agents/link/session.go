package link

import (
	"context"
	"crypto/sha256"
	"errors"
	"net"
	"sync"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/channel"
	"ovnlb/messages"
)

// queueLength is how many orders wait for one connection. The rest wait in the link, where a newer
// one replaces an older one, so a stalled agent costs little memory and holds up nobody.
const queueLength = 64

// session is one connection of the agent.
type session struct {
	address string
	issued  time.Time
	seed    [sha256.Size]byte
	queue   chan messages.AgentOrder
	// questions has the proxies to ask about. They go past the orders, since they need no position.
	questions chan string
	close     func()

	// Only the link touches these.
	silent bool
	fields map[string]bool
	// term is that of the last order in the queue, and so that of the heartbeats.
	term int64
}

// What a link receives from a session's tasks.
type (
	reported struct {
		session *session
		report  messages.AgentReport
		// taken is closed to let the connection read on, so an agent cannot fill the mailbox.
		taken chan<- struct{}
	}
	fellSilent struct{ session *session }
	// written says that the queue has room again.
	written struct{}

	reading struct {
		session *session
		err     error
	}
	writing struct{}
)

func startSession(link *supervisor.Ref, connected Connected) {
	conn, ended := connected.Conn, make(chan struct{})
	s := &session{
		address: conn.RemoteAddr(), issued: conn.Issued, seed: connected.Seed, queue: make(chan messages.AgentOrder, queueLength),
		questions: make(chan string, maxQuestions),
		close: sync.OnceFunc(func() {
			conn.Close()
			close(ended)
		}),
	}
	conn.OnSilence(func() { link.Send(fellSilent{s}) })
	r := &reading{session: s, err: errors.New("reading it crashed")}
	supervisor.Go(link, r, func(ctx context.Context) {
		defer s.close()
		r.err = s.read(ctx, link, conn)
	})
	supervisor.Go(link, &writing{}, func(context.Context) {
		defer s.close()
		s.write(link, conn, ended)
	})
}

// read passes reports to the link, one at a time, and returns why the connection has ended.
func (s *session) read(ctx context.Context, link *supervisor.Ref, conn *channel.Conn) error {
	report, err := readFirstReport(conn)
	for err == nil {
		taken := make(chan struct{})
		link.Send(reported{s, report, taken})
		select {
		case <-taken:
		case <-ctx.Done():
			return net.ErrClosed
		}
		report = messages.AgentReport{}
		err = conn.Receive(&report)
		report.Hello = nil
	}
	return err
}

// readFirstReport joins the parts in which an agent sends all that it knows. Half of that would
// look as if the agent had lost the other half.
func readFirstReport(conn *channel.Conn) (whole messages.AgentReport, err error) {
	if err := conn.Receive(&whole); err != nil {
		return whole, err
	}
	if whole.Hello == nil {
		return whole, errors.New("it did not begin by saying what it can do")
	}
	for whole.More {
		var part messages.AgentReport
		if err := conn.Receive(&part); err != nil {
			return whole, err
		}
		whole.More, whole.Taken, whole.Problem = part.More, part.Taken, part.Problem
		whole.Holdings, whole.Proxies = append(whole.Holdings, part.Holdings...), append(whole.Proxies, part.Proxies...)
		whole.Results, whole.Traffic = append(whole.Results, part.Results...), append(whole.Traffic, part.Traffic...)
		if len(whole.Proxies) > maxWork || len(whole.Holdings)+len(whole.Results)+len(whole.Traffic) > maxWork+2*maxResults {
			return whole, errors.New("it reports more than any host can have")
		}
	}
	return whole, nil
}

// write sends a heartbeat whenever there is no order, without the link's help. A heartbeat repeats the last
// position, from which an agent learns that it has missed an order.
func (s *session) write(link *supervisor.Ref, conn *channel.Conn, ended <-chan struct{}) {
	for order := (messages.AgentOrder{}); conn.Send(order) == nil; {
		select {
		case <-ended:
			return
		case order = <-s.queue:
			if len(s.queue) == 0 {
				link.Nudge(written{})
			}
		case proxyID := <-s.questions:
			order = messages.AgentOrder{Position: order.Position, Ask: proxyID}
		case <-time.After(messages.HeartbeatInterval):
			order = messages.AgentOrder{Position: order.Position}
		}
	}
}

func (s *session) hasRoom() bool { return len(s.queue) < cap(s.queue) }
