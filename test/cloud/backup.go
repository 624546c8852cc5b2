package cloud

import "slices"

// Backup copies Octavia's database. The function that it returns puts that copy back.
func (o *Octavia) Backup() (restore func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	saved := map[*tree]*LoadBalancer{}
	for _, t := range o.listed {
		saved[t] = t.committed.clone()
	}
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, t := range o.listed {
			t.committed, t.nodes = saved[t], nil
			if t.committed != nil {
				t.reindex()
			}
			t.notify()
		}
		o.listed = slices.DeleteFunc(o.listed, func(t *tree) bool { return t.committed == nil })
	}
}
