package chaos

import (
	"sync"

	"ovnlb/messages"
	"ovnlb/test/chaos/model"
	"ovnlb/test/cloud"
)

// ledger is what users have been told. Octavia's database cannot stand in for it, because a wrong
// status can erase an object there, or revive one.
type ledger struct {
	mu      sync.Mutex
	parents map[string]string // of each object whose creation was accepted; "" for a load balancer
	owners  map[string]string // their load balancers
	// removals is true for an accepted deletion, and false for one that failed and so may have happened.
	removals map[string]bool
	// doubtful load balancers have had a request fail, or their rows damaged. They must come right in the
	// end, but their rows may hold a stray change meanwhile.
	doubtful map[string]bool
}

func newLedger() *ledger {
	return &ledger{parents: map[string]string{}, owners: map[string]string{}, removals: map[string]bool{}, doubtful: map[string]bool{}}
}

// enter records the objects that a load balancer holds as a request commits.
func (l *ledger) enter(lb *cloud.LoadBalancer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for node := range lb.Nodes {
		l.owners[node.ID] = lb.ID
		if node.Kind == messages.KindMember || node.Kind == messages.KindMonitor {
			l.parents[node.ID] = node.Pool.ID
		} else if node.ID != lb.ID {
			l.parents[node.ID] = lb.ID
		}
	}
}

func (l *ledger) remove(ids []string, accepted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		l.removals[id] = l.removals[id] || accepted
	}
}

func (l *ledger) failedToRemove(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	accepted, asked := l.removals[id]
	return asked && !accepted
}

func (l *ledger) doubt(loadBalancerID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.doubtful[loadBalancerID] = true
}

func (l *ledger) doubts(loadBalancerID string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.doubtful[loadBalancerID]
}

// audit finds what went although nobody deleted it, and what stayed although someone did.
func (l *ledger) audit(octavia *cloud.Octavia) (findings []model.Finding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, owner := range l.owners {
		mayGo, mustGo := false, false
		for above := id; above != ""; above = l.parents[above] {
			accepted, asked := l.removals[above]
			mayGo, mustGo = mayGo || asked, mustGo || accepted
		}
		switch status := octavia.Status(id).Provisioning; {
		case (status == "" || status == messages.Deleted) && !mayGo:
			findings = append(findings, model.Finding{Kind: lost, Subject: owner, Text: id + " is gone"})
		case status != "" && status != messages.Deleted && mustGo:
			findings = append(findings, model.Finding{Kind: resurrected, Subject: owner, Text: id + " is " + string(status)})
		}
	}
	return findings
}
