package host

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"ovnlb/actors/supervisor"
	"ovnlb/channel"
	"ovnlb/host/proxy"
	"ovnlb/host/reports"
	"ovnlb/messages"
)

const (
	kindUplink = "uplink"
	// redialDelay is short and does not grow, because a daemon that has just started waits for its agents.
	redialDelay = 500 * time.Millisecond
)

// uplink keeps the agent connected to one daemon.
type uplink struct {
	self, dispatcher       *supervisor.Ref
	address, host, tlsFile string
	hello                  messages.Hello
	reports                *reports.Reports
	meters                 *supervisor.Directory
	connected              prometheus.Gauge
}

// session is one attempt to connect, and the connection that it led to.
type session struct{ err error }

// opened says that the daemon has accepted the agent.
type opened struct{}

func (u uplink) produce(self *supervisor.Ref) supervisor.Actor {
	u.self = self
	return u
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
	identity, err := channel.Load(u.tlsFile)
	if err != nil {
		return err
	}
	if identity.Name != u.host {
		return fmt.Errorf("%s now names the host %q: restart the agent", u.tlsFile, identity.Name)
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := channel.Dial(ctx, u.address, identity)
	if err != nil {
		return err
	}
	// The daemon speaks first. If it refuses the certificate, that reason is then the error.
	if err := u.receive(conn); err != nil {
		return err
	}
	u.self.Send(opened{})
	u.connected.Inc()
	defer u.connected.Dec()
	sending.Go(func() {
		defer cancel()
		u.reports.Stream(ctx, u.hello, func(report messages.AgentReport) error { return conn.Send(report) })
	})
	for err == nil {
		err = u.receive(conn)
	}
	return err
}

func (u uplink) receive(conn *channel.Conn) error {
	var order messages.AgentOrder
	err := conn.Receive(&order)
	if meter := u.meters.Find(order.Ask); meter != nil {
		meter.Nudge(proxy.Asked{})
	} else if messages.ValidID(order.Ask) {
		u.reports.Answer(messages.ProxyActivity{ProxyID: order.Ask, Unknown: true})
	}
	if err == nil && order.Position.Term != 0 {
		u.dispatcher.Send(order)
	}
	return err
}
