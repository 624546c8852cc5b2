package life

import (
	"slices"

	"ovnlb/messages"
)

// Two proxies that cannot reach each other do not know which of their hosts is cut off. The router answers on
// every host, so it cannot tell them. Members can, since the daemon knows where each runs.

// maxWitnesses bounds the connections that a round adds.
const maxWitnesses = 8

// chooseWitnesses takes the same members in every proxy, each at another address.
func chooseWitnesses(proxy *messages.Proxy) (chosen []messages.Member) {
	for _, pool := range proxy.Pools {
		for _, member := range pool.Members {
			if len(chosen) < maxWitnesses && !pool.Disabled && !member.Disabled &&
				!slices.ContainsFunc(chosen, func(other messages.Member) bool { return other.Address == member.Address }) {
				chosen = append(chosen, member)
			}
		}
	}
	return chosen
}

// hearWitnesses returns the other replies, and the members that have answered. A refusal is an answer too.
func (m *Machine) hearWitnesses(replies []Reply) (others []Reply, answered []string) {
	witnesses := m.reachability.witnesses
	others = replies[:len(replies)-len(witnesses)]
	for i, reply := range replies[len(others):] {
		if reply.State == messages.ProbePassing || reply.State == messages.ProbeFailing {
			answered = append(answered, witnesses[i].ID)
		}
	}
	return others, answered
}
