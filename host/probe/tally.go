package probe

import "ovnlb/messages"

// Tally turns a member's outcomes into a state. The zero value has seen none.
type Tally struct {
	state messages.ProbeState
	// passes and failures count the outcomes in a row.
	passes, failures int
}

// Add returns the tally after one more outcome.
func (t Tally) Add(outcome messages.ProbeState, monitor messages.Monitor) Tally {
	switch outcome {
	case messages.ProbePassing:
		t.passes, t.failures = t.passes+1, 0
		if t.passes >= monitor.Rise {
			t.state = outcome
		}
	case messages.ProbeFailing, messages.ProbeUnanswered:
		t.passes, t.failures = 0, t.failures+1
		if t.failures >= monitor.Fall {
			t.state = outcome
		}
	}
	return t
}

// State is pending until the member has passed or failed often enough. An agent that has just
// started therefore changes no verdict with fewer probes than one that has been running.
func (t Tally) State() messages.ProbeState {
	if t.state == "" {
		return messages.ProbePending
	}
	return t.state
}
