package cloud

import "slices"

// Backup copies Octavia's database, or only what it has of the load balancers that are named. The
// function that it returns puts that copy back.
func (o *Octavia) Backup(ids ...string) (restore func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	saved := map[*tree]*LoadBalancer{}
	for _, t := range o.listed {
		if ids == nil || t.committed != nil && slices.Contains(ids, t.committed.ID) {
			saved[t] = t.committed.clone()
		}
	}
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, t := range o.listed {
			if ids != nil && saved[t] == nil {
				continue
			}
			t.committed, t.nodes = saved[t], nil
			if t.committed != nil {
				t.reindex()
			}
			t.notify()
		}
		o.listed = slices.DeleteFunc(o.listed, func(t *tree) bool { return t.committed == nil })
	}
}
