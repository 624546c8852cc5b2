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

// Empty takes everything out of Octavia's database, until the function that it returns puts it back.
func (o *Octavia) Empty() (refill func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	saved, listed := map[*tree]*LoadBalancer{}, o.listed
	for _, t := range listed {
		saved[t], t.committed, t.nodes = t.committed, nil, nil
	}
	o.listed = nil
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, t := range listed {
			if t.committed = saved[t]; t.committed != nil {
				t.reindex()
			}
			t.notify()
		}
		o.listed = append(listed, o.listed...)
	}
}

// BackupSwitchPorts remembers which ports there are. Restore makes OVN, but not Neutron, have those again.
// Repair brings OVN up to date, as neutron-ovn-db-sync-util does.
func (n *Neutron) BackupSwitchPorts() (restore, repair func()) {
	all := func(Port) bool { return true }
	saved := n.Ports(all)
	replace := func(from, to []Port) {
		n.mu.Lock()
		defer n.mu.Unlock()
		lacks := func(ports []Port, port Port) bool {
			return !slices.ContainsFunc(ports, func(other Port) bool { return other.ID == port.ID })
		}
		for _, port := range from {
			if lacks(to, port) {
				n.ml2.removePort(port)
			}
		}
		for _, port := range to {
			if lacks(from, port) {
				n.ml2.addPorts(port)
			}
		}
	}
	return func() { replace(n.Ports(all), saved) }, func() { replace(saved, n.Ports(all)) }
}
