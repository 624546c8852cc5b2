package proxy

import (
	"context"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/host/activity"
	"ovnlb/host/haproxy/master"
	"ovnlb/messages"
)

const (
	// sampleInterval is how often a proxy that has clients is sampled. An idle one is not.
	sampleInterval = 10 * time.Second
	// answerAge is how old a sample may be and still answer a question.
	answerAge      = 500 * time.Millisecond
	samplePatience = time.Second
)

// What a meter receives. The first is from a daemon, and the others are from the proxy's own actor.
type (
	Asked   struct{}
	audited struct{}
	served  struct{}
	removed struct{}
)

// meter follows what one proxy sends to each member. It is apart from the proxy's actor, because it waits for HAProxy.
type meter struct {
	host    *Host
	self    *supervisor.Ref
	id      string
	retire  func()
	history activity.History
}

// Meter makes a proxy's meter, which calls retire when the proxy is gone.
func (h *Host) Meter(id string, retire func()) supervisor.Producer {
	return func(self *supervisor.Ref) supervisor.Actor {
		return &meter{host: h, self: self, id: id, retire: retire}
	}
}

func (m *meter) Receive(message any) {
	switch age := time.Since(m.history.Last()); message.(type) {
	case audited: // Without a sample from before the first clients, their requests could not be told from old ones.
		if m.history.Last().IsZero() {
			m.sample()
		}
	case served:
		if age < sampleInterval {
			m.self.SetTimer(m.history.Last().Add(sampleInterval))
		} else {
			m.sample()
		}
	case supervisor.Tick:
		m.sample()
	case Asked:
		answer := messages.ProxyActivity{ProxyID: m.id, Unknown: age > answerAge && !m.sample()}
		if !answer.Unknown {
			answer.Members = m.history.Recent()
		}
		m.host.reports.Answer(answer)
	case removed:
		m.retire()
	}
}

// sample fails quietly, since the proxy's actor reports an HAProxy that is missing or does not answer.
func (m *meter) sample() bool {
	d, err := openDirectory(m.host.directoryPath(m.id))
	if d == nil || err != nil {
		m.self.Nudge(removed{})
		return false
	}
	ctx, cancel := context.WithTimeout(m.self.Context(), samplePatience)
	defer cancel()
	sample, err := master.Client{Directory: d.path, UID: d.uid}.Sample(ctx)
	if err == nil {
		sample.At = time.Now()
		m.host.logs.CountDropped(m.history.Add(sample))
	}
	return err == nil
}
