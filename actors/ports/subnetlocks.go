package ports

import "sync"

// subnetLocks keeps a probe port from being deleted between the moment that a load balancer finds
// it and the commit that shows it to be in use.
type subnetLocks struct {
	mu      sync.Mutex
	subnets map[string]*subnetLock
}

type subnetLock struct {
	sync.RWMutex
	users int
}

// share locks subnets for use. Every caller must give them in the same order, or two could deadlock.
func (l *subnetLocks) share(subnetIDs []string) (unlock func()) {
	locks := make([]*subnetLock, len(subnetIDs))
	for i, id := range subnetIDs {
		locks[i] = l.get(id)
		locks[i].RLock()
	}
	return func() {
		for i, id := range subnetIDs {
			locks[i].RUnlock()
			l.put(id)
		}
	}
}

// exclude locks a subnet for the deletion of its probe port.
func (l *subnetLocks) exclude(subnetID string) (unlock func()) {
	lock := l.get(subnetID)
	lock.Lock()
	return func() {
		lock.Unlock()
		l.put(subnetID)
	}
}

func (l *subnetLocks) get(id string) *subnetLock {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.subnets == nil {
		l.subnets = map[string]*subnetLock{}
	}
	if l.subnets[id] == nil {
		l.subnets[id] = new(subnetLock)
	}
	l.subnets[id].users++
	return l.subnets[id]
}

func (l *subnetLocks) put(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subnets[id].users--
	if l.subnets[id].users == 0 {
		delete(l.subnets, id)
	}
}
