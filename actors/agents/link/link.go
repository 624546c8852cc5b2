// Package link is the actor that stands for one host agent in a daemon. It owns the agent's connection, judges
// whether the agent is live, and knows what the agent holds. It sends the agent the difference between that and
// the load balancers' orders, and tells each load balancer what the agent reports about it.
package link

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	"ovnlb/actors/agents/roster"
	"ovnlb/actors/agents/secrets"
	"ovnlb/actors/agents/statistics"
	"ovnlb/actors/supervisor"
	"ovnlb/channel"
	"ovnlb/messages"
	"ovnlb/ovn"
)

// StartGrace is how long a daemon that has just started allows its agents for dialling again.
const StartGrace = 4 * time.Second

// Environment is what all links use. None changes it.
type Environment struct {
	// Started is when the daemon did. LostAfter is how long an agent may be silent before others take over its work.
	Started   time.Time
	LostAfter time.Duration
	// Timeouts stand in for a listener's zeros.
	Timeouts messages.Timeouts
	// Logs is nil unless the proxies are to log requests.
	Logs           *messages.RequestLogs
	CountLostLines func(uint64)

	OVN                       interface{ Read(func(ovn.View)) }
	Roster                    *roster.Roster
	Links, Balancers          *supervisor.Directory
	Secrets, Statistics, Term *supervisor.Ref
	// RevokedUpTo returns the time up to which the certificates that were made for a host are refused.
	RevokedUpTo func(host string) time.Time
	// HostsChanged is called when the roster has changed in a way that matters for placement.
	HostsChanged func()
}

type (
	// Connected hands over a connection that has shown the agent's certificate. The keys with which
	// proxies know their peers derive from the seed.
	Connected struct {
		Conn *channel.Conn
		Seed [sha256.Size]byte
	}
	// TermChanged says that this daemon's may have, or that a host may have been revoked.
	TermChanged struct{}
)

// link never blocks. Each connection is read and written by tasks of its own.
type link struct {
	env   *Environment
	self  *supervisor.Ref
	agent roster.Agent
	// session is nil unless a connection has brought all that the agent knows. open counts it and any others.
	session *session
	open    int

	shares    shares
	idlePorts map[string]bool
	outbox    outbox
	// lacking has the proxies that ask for secrets, and nextRetry is when their requests and the idle ports
	// are next looked at.
	lacking   map[string]bool
	nextRetry time.Time
	// asked is by proxy.
	asked map[string]askers
}

// Producer hands each incarnation the state of the one before, because balancers do not repeat their orders.
func Producer(env *Environment, host string) supervisor.Producer {
	l := &link{env: env, agent: roster.Agent{Host: host}, shares: newShares(), lacking: map[string]bool{}}
	return func(self *supervisor.Ref) supervisor.Actor {
		l.self = self
		return l
	}
}

func (l *link) Receive(message any) {
	switch message := message.(type) {
	case supervisor.Started:
		if l.session != nil { // The crash may have lost a report. The agent dials again, and sends everything.
			l.session.close()
		}
		l.readTerm()
	case Connected:
		l.open++
		startSession(l.self, message)
	case reported:
		close(message.taken)
		l.hear(message.session, message.report)
	case fellSilent:
		message.session.silent = true
	case supervisor.TaskEnded[*reading]:
		l.closed(message.Task)
		rethrow(message.Panic)
	case supervisor.TaskEnded[*writing]:
		rethrow(message.Panic)
	case messages.HostOrders:
		l.takeOrders(message)
	case messages.ProxySecrets:
		l.passOnSecrets(message)
	case statistics.Counted:
		l.outbox.add(messages.AgentOrder{Receipts: message})
	case messages.Announcement:
		l.outbox.add(messages.AgentOrder{Announce: &message})
	case secrets.Recall:
		l.recall(message)
	case Question:
		l.ask(message)
	case TermChanged:
		if l.readTerm(); l.session != nil && l.refuses(l.session) {
			l.setSession(nil)
		}
	case written, supervisor.Tick:
	}
	now := time.Now()
	l.retry(now)
	l.send()
	l.judgePresence(now)
	l.tellBalancers()
	l.rest(now)
}

func rethrow(crash *supervisor.Panic) {
	if crash != nil {
		panic(crash)
	}
}

func (l *link) closed(ended *reading) {
	if l.open--; ended.session != l.session {
		return
	}
	l.setSession(nil)
	l.self.Failed(fmt.Errorf("lost the connection of the host agent on %s: %w", l.agent.Host, ended.err))
}

// refuses closes a connection whose certificate has been revoked.
func (l *link) refuses(s *session) bool {
	if s.issued.After(l.env.RevokedUpTo(l.agent.Host)) {
		return false
	}
	s.close()
	l.self.Failed(fmt.Errorf("refused the host agent on %s, whose certificate has been revoked", l.agent.Host))
	return true
}

// setSession forgets all that the earlier connection has said, and all that was sent through it.
func (l *link) setSession(fresh *session) {
	if l.session != nil {
		l.session.close()
	}
	l.session, l.idlePorts, l.lacking = fresh, map[string]bool{}, map[string]bool{}
	l.shares.forgetReports()
	l.outbox.clear()
}

func (l *link) lostAt() time.Time {
	return cmp.Or(l.agent.LastHeard, l.env.Started).Add(l.env.LostAfter)
}

func (l *link) judgePresence(now time.Time) {
	presence := messages.AgentLost
	if l.session != nil && !l.session.silent {
		presence = messages.AgentLive
	} else if now.Before(l.lostAt()) {
		presence = messages.AgentSilent
	}
	awaited := l.agent.LastHeard.IsZero() && now.Before(l.env.Started.Add(StartGrace))
	if presence != l.agent.Presence || awaited != l.agent.Awaited {
		if !awaited {
			l.self.Did("the host agent on %s is %s", l.agent.Host, presence)
		}
		l.agent.Presence, l.agent.Awaited = presence, awaited
		l.shares.touchAll()
	}
	if l.env.Roster.Set(l.agent) {
		l.env.HostsChanged()
	}
}

func (l *link) tellBalancers() {
	for id, own := range l.shares.takeTouched() {
		report := messages.HostReport{
			Host: l.agent.Host, Presence: l.agent.Presence, Awaited: l.agent.Awaited, Connected: l.session != nil,
			Ordered: own.orders.HasPorts, Holdings: own.holdings, Unsent: own.unsent,
		}
		if l.agent.Presence == messages.AgentLive {
			report.Proxies, report.Results = own.proxies, own.results
		}
		// The last report that a load balancer gets is one that leaves it nothing to remember.
		concerned := report.Ordered || len(report.Holdings) > 0
		if concerned || own.concerned {
			l.env.Balancers.Send(id, report)
		}
		own.concerned = concerned
		if l.session == nil && !report.Ordered {
			l.endTraffic(own, func(messages.TrafficKey) bool { return true })
		}
		l.shares.dropIfEmpty(id)
	}
}

// rest sets the timer, or retires the link of an agent that is lost and has no work.
func (l *link) rest(now time.Time) {
	state := supervisor.Idle
	if l.session != nil {
		state = "connected"
	}
	l.self.Enter(state)
	if l.agent.Presence == messages.AgentLost && l.open+len(l.shares.byID) == 0 {
		l.env.Roster.Delete(l.agent.Host) // If mail keeps the link from retiring, it enters the agent again.
		l.env.Links.Retire(l.agent.Host)
		return
	}
	var next time.Time
	consider := func(due bool, at time.Time) {
		if due && at.After(now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	consider(l.agent.Awaited, l.env.Started.Add(StartGrace))
	consider(l.agent.Presence == messages.AgentSilent, l.lostAt())
	consider(len(l.lacking)+len(l.idlePorts) > 0, l.nextRetry)
	if !next.IsZero() {
		l.self.SetTimer(next)
	}
}
