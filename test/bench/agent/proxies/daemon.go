package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"ovnlb/channel"
	"ovnlb/messages"
	"ovnlb/test/bench/agent/sandbox"
)

type daemon struct {
	listener net.Listener
	identity *channel.Identity
}

func newDaemon() (*daemon, error) {
	_, issueErr := channel.Issue(sandbox.Directory, []string{hostName})
	identity, loadErr := channel.Load(filepath.Join(sandbox.Directory, channel.DaemonFile))
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	return &daemon{listener, identity}, cmp.Or(issueErr, loadErr, listenErr)
}

// talk orders every proxy from the next agent that connects, and passes on its reports until the connection ends.
func (d *daemon) talk(ctx context.Context, s *session) error {
	raw, err := d.listener.Accept()
	if err != nil {
		return err
	}
	conn, err := channel.Accept(ctx, raw, d.identity)
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		term := time.Now().UnixMilli()
		for i, proxy := range proxies() {
			position := messages.Position{Term: term, Sequence: uint64(i + 1)}
			_ = conn.Send(messages.AgentOrder{Position: position, Work: &messages.Work{Proxy: &proxy}}) // A failure ends the reading too.
		}
		for conn.Send(messages.AgentOrder{}) == nil {
			time.Sleep(messages.HeartbeatInterval)
		}
	}()
	for {
		var report messages.AgentReport
		if err := conn.Receive(&report); err != nil {
			return err
		}
		for _, state := range report.Proxies {
			s.hear(state)
		}
	}
}

// session is what one run of the agent has reported.
type session struct {
	isUp map[string]bool
	// up counts the proxies that are up now, and downs the reports that one is not.
	up, downs atomic.Int64
	allUp     chan struct{}
	once      sync.Once
}

func newSession() *session { return &session{isUp: map[string]bool{}, allUp: make(chan struct{})} }

func (s *session) hear(state messages.ProxyState) {
	if !state.Up {
		s.downs.Add(1)
		delete(s.isUp, state.ID)
	} else {
		s.isUp[state.ID] = true
	}
	if s.up.Store(int64(len(s.isUp))); len(s.isUp) == *count {
		s.once.Do(func() { close(s.allUp) })
	}
}

// proxies have one HTTP listener, two members that are checked every 5 s, and a peer. All are in one subnet.
func proxies() (all []messages.Proxy) {
	for number := range *count {
		pool := messages.Pool{
			ID: "pool", Protocol: messages.TCP, Algorithm: messages.RoundRobin,
			Settings: messages.PoolSettings{Application: messages.HTTP},
			Monitor: &messages.Monitor{
				ID: "monitor", Interval: 5, Timeout: 5, Rise: 1, Fall: 3, Check: messages.Check{Type: messages.MonitorHTTP},
			},
		}
		for i := range 2 {
			pool.Members = append(pool.Members,
				messages.Member{ID: fmt.Sprint("member-", i), Address: gateway(number), Port: sitePort, Weight: 1})
		}
		all = append(all, messages.Proxy{
			ID: fmt.Sprint("proxy-", number), Revision: messages.Revision{Digest: "first"},
			Ports: []messages.ProxyPort{{
				ID: fmt.Sprint(number), MAC: "fa:16:3e:00:00:01", Address: address(number, 2),
				Gateway: gateway(number), VIP: address(number, 3).Addr(),
			}},
			Peers:      []messages.Peer{{ID: "peer", Address: gateway(number)}},
			HealthPort: sitePort, PeerPort: sitePort + 1, PeerKey: "00ff", Pools: []messages.Pool{pool},
			Listeners: []messages.Listener{{ID: "web", Port: 80, PoolID: pool.ID, Settings: messages.ListenerSettings{
				Application: messages.HTTP, Timeouts: messages.DefaultTimeouts,
			}}},
		})
	}
	return all
}
