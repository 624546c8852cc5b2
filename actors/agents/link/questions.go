package link

import (
	"maps"
	"math"
	"time"

	"ovnlb/messages"
)

// questionLifetime is how long the asker of an unanswered question is remembered.
const questionLifetime = 10 * time.Second

// Question asks what a proxy has recently sent to its members. Every daemon may ask, whether or not it holds a lock.
type Question struct {
	ProxyID string
	// Answer must have room. It gets nothing if the agent falls silent.
	Answer chan<- messages.ProxyActivity
}

// askers are those who wait for one proxy's answer.
type askers struct {
	answers []chan<- messages.ProxyActivity
	since   time.Time
}

func (l *link) ask(question Question) {
	maps.DeleteFunc(l.asked, func(_ string, waiting askers) bool { return time.Since(waiting.since) > questionLifetime })
	if s := l.session; s != nil && !s.silent && len(s.questions) < cap(s.questions) {
		waiting, asked := l.asked[question.ProxyID]
		if !asked {
			waiting.since = time.Now()
		}
		waiting.answers = append(waiting.answers, question.Answer)
		put(&l.asked, question.ProxyID, waiting)
		s.questions <- question.ProxyID
		return
	}
	question.Answer <- messages.ProxyActivity{ProxyID: question.ProxyID, Unknown: true}
}

// hearAnswer drops the answers to the questions of other daemons.
func (l *link) hearAnswer(answer messages.ProxyActivity) {
	maps.DeleteFunc(answer.Members, func(_ string, own messages.Activity) bool {
		return own.Errors > own.Requests || own.Milliseconds < 0 || own.Milliseconds > math.MaxInt32
	})
	for _, waiting := range l.asked[answer.ProxyID].answers {
		waiting <- answer
	}
	delete(l.asked, answer.ProxyID)
}

// hearLogs counts the lines that the agent has lost since its last report. Those before its first were
// counted by an earlier run of this daemon.
func (l *link) hearLogs(state messages.LogState) {
	before := l.agent.Logs.Lost
	if state.Lost < before { // The agent has been restarted.
		before = 0
	}
	if !l.agent.LastHeard.IsZero() {
		l.env.CountLostLines(state.Lost - before)
	}
	l.agent.Logs = messages.LogState{Lost: state.Lost, Problem: clip(state.Problem)}
}
