package cloud

import (
	"cmp"
	"fmt"
	"time"

	"ovnlb/messages"
)

// Report is one message on the status socket.
type Report map[messages.Kind][]Record

type Record struct {
	ID string `json:"id"`
	messages.Status
}

// Report gives every object of the load balancer the same status.
func (lb *LoadBalancer) Report(status messages.Status) Report {
	report := Report{}
	for node := range lb.Nodes {
		report[node.Kind] = append(report[node.Kind], Record{node.ID, status})
	}
	return report
}

var mergeOrder = []messages.Kind{
	messages.KindMember, messages.KindMonitor, messages.KindPool, messages.KindRule, messages.KindPolicy,
	messages.KindListener, messages.KindLoadBalancer,
}

// Merge applies a report as the driver agent does: record by record, each waiting for its own row's
// lock and committing alone, with no regard for what the row held. The first failure skips the rest.
func (o *Octavia) Merge(report Report) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, kind := range mergeOrder {
		for _, record := range report[kind] {
			if err := o.merge(kind, record); err != nil {
				return fmt.Errorf("%s %s: %w", kind, record.ID, err)
			}
		}
	}
	return nil
}

func (o *Octavia) merge(kind messages.Kind, record Record) error {
	t, deleted := o.trees[record.ID], record.Provisioning == messages.Deleted
	// A listener is read first, without waiting, and then only what differs from that is written.
	if read, committed := o.node(record.ID); kind == messages.KindListener && !deleted {
		if !committed {
			return ErrNoSuchObject
		}
		if record.Provisioning == read.Provisioning {
			record.Provisioning = ""
		}
		if record.Provisioning == "" && cmp.Or(record.Operating, read.Operating) == read.Operating {
			return nil
		}
	}
	if t != nil {
		if err := o.wait(o.alive, t, func() bool { return !t.locked[record.ID] }); err != nil {
			return err
		}
	}
	node, found := o.node(record.ID)
	switch {
	case !found && deleted && kind == messages.KindLoadBalancer:
		return ErrNoSuchObject
	case !found || node.Kind != kind:
		return nil
	case kind == messages.KindLoadBalancer:
		t.updatedAt = time.Now()
	case deleted:
		t.committed.erase(node)
		if delete(t.nodes, node.ID); kind != messages.KindMember {
			t.reindex()
		}
	}
	if policy, is := node.Value.(*Policy); is {
		policy.updatedAt = time.Now()
	}
	node.Provisioning = cmp.Or(record.Provisioning, node.Provisioning)
	node.Operating = cmp.Or(record.Operating, node.Operating)
	t.notify()
	return nil
}
