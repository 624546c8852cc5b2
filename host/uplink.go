package host

import (
	"context"
	"fmt"
	"sync"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/host/channel"
	"ovnlb/messages"
)

const (
	kindUplink = "uplink"
	// redialDelay is short and does not grow, because a daemon that has just started waits for its agents.
	redialDelay = 500 * time.Millisecond
	// reportGap gathers the results of a burst into one report.
	reportGap = 20 * time.Millisecond
)

// uplink keeps the agent connected to one daemon.
type uplink struct {
	agent   *Agent
	self    *supervisor.Ref
	address string
}

// session is one attempt to connect, and the connection that it led to.
type session struct{ err error }

// opened says that the daemon has accepted the agent.
type opened struct{}

func (a *Agent) newUplink(address string) supervisor.Producer {
	return func(self *supervisor.Ref) supervisor.Actor { return uplink{a, self, address} }
}

func (u uplink) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started, supervisor.Tick:
		s := &session{}
		supervisor.Go(u.self, s, func(ctx context.Context) { s.err = u.serve(ctx) })
	case opened:
		u.self.Did("connected")
		u.self.Enter("connected")
	case supervisor.TaskEnded[*session]:
		if message.Panic != nil {
			panic(message.Panic)
		}
		u.self.Rest(fmt.Errorf("not connected to the daemon: %w", message.Task.err))
		u.self.SetTimer(time.Now().Add(redialDelay))
	}
}

// serve returns why the connection has ended.
func (u uplink) serve(ctx context.Context) error {
	identity, err := channel.Load(u.agent.config.TLSFile)
	if err != nil {
		return err
	}
	if identity.Name != u.agent.host {
		return fmt.Errorf("%s now names the host %q: restart the agent", u.agent.config.TLSFile, identity.Name)
	}
	conn, err := channel.Dial(ctx, u.address, identity)
	if err != nil {
		return err
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, conn.Close)
	// The daemon speaks first. If it refuses the certificate, that reason is then the error.
	if err := u.receive(conn); err != nil {
		return err
	}
	u.self.Send(opened{})
	u.agent.connected.Add(1)
	defer u.agent.connected.Add(-1)
	sending.Go(func() {
		defer cancel()
		u.send(ctx, conn)
	})
	for err == nil {
		err = u.receive(conn)
	}
	return err
}

func (u uplink) receive(conn *channel.Conn) error {
	var order channel.Order
	err := conn.Receive(&order)
	if err == nil && order.Assignment != nil {
		u.agent.assignment.Store(order.Assignment)
		u.agent.changed()
	}
	if err == nil && len(order.Receipts) > 0 {
		u.agent.dispatcher.Send(order.Receipts)
	}
	return err
}

func (u uplink) send(ctx context.Context, conn *channel.Conn) {
	reader := u.agent.results.subscribe()
	defer u.agent.results.unsubscribe(reader)
	report := u.agent.results.take(reader)
	report.Version, report.HAProxy = u.agent.config.Version, u.agent.proxyHost.Version()
	for conn.Send(report) == nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(messages.HeartbeatInterval):
		case <-reader.changed:
			time.Sleep(reportGap)
		}
		report = u.agent.results.take(reader)
	}
}
